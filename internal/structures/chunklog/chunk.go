package chunklog

import (
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// The hazard slots that the log uses. The others are the structure's.
const (
	TailSlot  = 0
	FrontSlot = 2
)

// OpenChunk is a protected chunk, with local copies of what never changes in it. The zero value
// stands for no chunk.
type OpenChunk struct {
	*Chunk
	At       offptr.Ptr[Chunk]
	Records  shm.Memory
	FirstSeq Sequence
	Solo     shm.Size // the chunk's SoloSize
	// FastEnd is the position before which the fast paths may work: the end of the records,
	// or zero in a chunk made for one message.
	FastEnd Position
}

// OpenChunk opens a protected chunk.
func (l *Log) OpenChunk(at offptr.Ptr[Chunk]) OpenChunk {
	c := at.Deref(l.mem)
	size := c.RecordsSize.Load()
	if at == 0 || size > MaxRecordsSize || size < shm.WordSize || size%shm.WordSize != 0 || c.Serial.Load() >= 1<<63 {
		fault.Corrupt("the chunk at %#x has an impossible size or serial number", at)
	}
	o := OpenChunk{
		Chunk: c, At: at, Records: l.mem.Part(at.Offset()+ChunkHeaderSize, size),
		FirstSeq: c.Base.Load(), Solo: c.SoloSize.Load(),
	}
	if o.Solo == 0 {
		o.FastEnd = Position(size)
	}
	return o
}

// Follow makes o the chunk that one of the root's links points to. That chunk must come later in
// the log than o's old chunk.
func (l *Log) Follow(o *OpenChunk, g *offptr.Guard, slot int, link *offptr.Link[Chunk]) {
	var leastSerial uint64
	if o.At != 0 {
		leastSerial = o.Serial.Load() + 1
	}
	*o = OpenChunk{} // the old chunk loses its hazard now, even if the next line meets damage
	*o = l.OpenChunk(offptr.Protect(g, slot, link))
	if o.Serial.Load() < leastSerial {
		fault.Corrupt("the chunk at %#x is out of order", o.At)
	}
}

// Header returns the header word at pos.
func (o *OpenChunk) Header(pos Position) *shm.Word[Header] {
	return shm.At[shm.Word[Header]](o.Records, shm.Offset(pos))
}

// ReadHeader returns the header at pos. The header reads as vacant while an undecided commit has it
// staged.
func (o *OpenChunk) ReadHeader(g *offptr.Guard, pos Position) Header {
	word := o.Header(pos)
	h, ok := word.Load(), true
	if offptr.IsStaged(h) {
		h, ok = offptr.ReadUnlessStaged(g, word)
	}
	if !ok {
		return VacantHeader
	}
	return h
}

// Successor returns what follows the chunk.
func (o *OpenChunk) Successor(g *offptr.Guard) Successor { return offptr.Read(g, &o.Next) }

// Record is a record that lies wholly in its chunk, with its header as last seen.
type Record struct {
	Word   *shm.Word[Header]
	Header Header
}

// Payload returns the payload, in place.
func (r Record) Payload() shm.Memory {
	return shm.MemoryAt(unsafe.Add(unsafe.Pointer(r.Word), shm.WordSize), r.Header.Size())
}

// HeaderOf is Header for a whole record of this length, which must lie in the chunk.
func (o *OpenChunk) HeaderOf(pos, length Position) *shm.Word[Header] {
	return (*shm.Word[Header])(o.part(pos, shm.Size(length)).Base())
}

func (o *OpenChunk) part(pos Position, size shm.Size) shm.Memory {
	return o.Records.Part(shm.Offset(pos), size)
}

// Sequence returns the sequence number of the message at c.
func (o *OpenChunk) Sequence(c Cursor) Sequence { return o.FirstSeq + Sequence(c.Index()) }

// Size returns how many bytes of its block the chunk uses.
func (o *OpenChunk) Size() shm.Size { return ChunkHeaderSize + o.Records.Size() + o.Solo }

// soloMessage returns the place of the message for which a chunk was made.
func (l *Log) soloMessage(at offptr.Ptr[Chunk], recordsSize, size shm.Size) shm.Memory {
	return l.mem.Part(at.Offset().Plus(ChunkHeaderSize+recordsSize), size)
}

// Messages returns, in place, n messages from c on, of the record with the header h.
func (l *Log) Messages(o *OpenChunk, c Cursor, h Header, n int) shm.Memory {
	payload := o.part(c.Position().Payload(), h.Size())
	if o.Solo != 0 {
		payload = l.soloMessage(o.At, o.Records.Size(), o.Solo)
		l.heap.RequireSize(o.At.Offset(), o.Size())
	}
	skipped := c.Index() - h.First()
	if skipped < 0 || n < 1 || skipped+n > h.Count() || !l.Holds(payload.Size(), h.Count()) {
		fault.Corrupt("the record at %#x does not hold what its header says", o.At.Offset()+ChunkHeaderSize+shm.Offset(c.Position()))
	}
	if l.Width < 0 {
		return payload
	}
	return payload.Part(shm.Offset(skipped*l.Width), shm.Size(n*l.Width))
}

// Holds reports whether a payload of this size can be count of the log's messages.
func (l *Log) Holds(size shm.Size, count int) bool {
	if l.Width < 0 {
		return count == 1
	}
	return size == shm.Size(count*l.Width)
}
