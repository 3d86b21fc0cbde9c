package queue

import (
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// The hazard slots of a per-call context. A walk uses the last two.
const (
	tailSlot = iota
	headSlot
	walkSlot
	frontSlot
)

// openChunk is a protected chunk, with local copies of what never changes in it. The
// zero value stands for none.
type openChunk struct {
	*chunk
	at       offptr.Ptr[chunk]
	records  shm.Memory
	firstSeq sequence
	solo     shm.Size // the chunk's soloSize
	// fastEnd is the position before which the fast paths may work: the end of the records,
	// or zero in a chunk made for one message.
	fastEnd position
}

func (v *view) open(at offptr.Ptr[chunk]) openChunk {
	c := at.Deref(v.mem)
	size := c.recordsSize.Load()
	if at == 0 || size > maxRecordsSize || size < shm.WordSize || size%shm.WordSize != 0 || c.serial.Load() >= 1<<63 {
		fault.Corrupt("the chunk at %#x has an impossible size or serial number", at)
	}
	o := openChunk{
		chunk: c, at: at, records: v.mem.Part(at.Offset()+chunkHeaderSize, size),
		firstSeq: c.base.Load(), solo: c.soloSize.Load(),
	}
	if o.solo == 0 {
		o.fastEnd = position(size)
	}
	return o
}

// follow makes o the chunk that one of the root's links points to, which must be a later one.
func (v *view) follow(o *openChunk, g *offptr.Guard, slot int, link *offptr.Link[chunk]) {
	var leastSerial uint64
	if o.at != 0 {
		leastSerial = o.serial.Load() + 1
	}
	*o = openChunk{} // it loses its hazard now, whatever comes of the rest
	*o = v.open(offptr.Protect(g, slot, link))
	if o.serial.Load() < leastSerial {
		fault.Corrupt("the chunk at %#x is out of order", o.at)
	}
}

func (o *openChunk) header(pos position) *shm.Word[header] {
	return shm.At[shm.Word[header]](o.records, shm.Offset(pos))
}

// record is a record that lies wholly in its chunk, with its header as last seen.
type record struct {
	word   *shm.Word[header]
	header header
}

func (r record) payload() shm.Memory {
	return shm.MemoryAt(unsafe.Add(unsafe.Pointer(r.word), shm.WordSize), r.header.size())
}

// headerOf is header for a whole record of this length, which must lie in the chunk.
func (o *openChunk) headerOf(pos, length position) *shm.Word[header] {
	return (*shm.Word[header])(o.part(pos, shm.Size(length)).Base())
}

func (o *openChunk) part(pos position, size shm.Size) shm.Memory {
	return o.records.Part(shm.Offset(pos), size)
}

func (o *openChunk) sequence(c cursor) sequence { return o.firstSeq + sequence(c.index()) }

// size returns how many bytes of its block the chunk uses.
func (o *openChunk) size() shm.Size { return chunkHeaderSize + o.records.Size() + o.solo }

// soloMessage returns the place of the message for which a chunk was made.
func (v *view) soloMessage(at offptr.Ptr[chunk], size shm.Size) shm.Memory {
	return v.mem.Part(at.Offset()+chunkHeaderSize+soloRecordsSize, size)
}

// messages returns, in place, n messages from c on, of the record with the header h.
func (v *view) messages(o *openChunk, c cursor, h header, n int) shm.Memory {
	payload := o.part(c.position().payload(), h.size())
	if o.solo != 0 {
		payload = v.soloMessage(o.at, o.solo)
		v.heap.RequireSize(o.at.Offset(), chunkHeaderSize+soloRecordsSize+o.solo)
	}
	skipped := c.index() - h.first()
	if skipped < 0 || n < 1 || skipped+n > h.count() || !v.holds(payload.Size(), h.count()) {
		fault.Corrupt("the record at %#x does not hold what its header says", o.at.Offset()+chunkHeaderSize+shm.Offset(c.position()))
	}
	if v.width < 0 {
		return payload
	}
	return payload.Part(shm.Offset(skipped*v.width), shm.Size(n*v.width))
}

// holds reports whether a payload of this size can be count of the queue's messages.
func (v *view) holds(size shm.Size, count int) bool {
	if v.width < 0 {
		return count == 1
	}
	return size == shm.Size(count*v.width)
}
