package chunklog

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Ends lies in a structure's root.
type Ends struct {
	Head, Tail offptr.Link[Chunk] // anyone moves them on, by CAS
}

// First is a log's first chunk. It is sealed and empty, and lies in the root so that a log
// needs no other memory to exist.
type First struct {
	chunk Chunk
	seal  shm.Word[Header]
}

// BlockKind tells a structure's blocks apart, in their third word.
type BlockKind uint64

// ChunkBlock is the kind of a chunk.
const ChunkBlock BlockKind = 0

// Chunk precedes its records. Its maker fills in the first cache line before linking it, and of
// that line only Next changes afterwards.
type Chunk struct {
	_           offptr.Block
	prev        offptr.Link[Chunk] // tells an adopter where to look for the link to this chunk
	Kind        shm.Word[BlockKind]
	Next        shm.Word[Successor] // an appender sets it once, after the seal, by CAS or in a commit
	Serial      shm.Counter         // one more than the previous chunk's
	Base        shm.Word[Sequence]  // of its first message
	RecordsSize shm.Word[shm.Size]
	// SoloSize is zero, unless the chunk was made for one message. That message then follows the
	// records, and has this size.
	SoloSize shm.Word[shm.Size]

	TailHint shm.Word[Cursor] // appenders write it: a record at or before the first vacant header
	Resting  shm.Counter      // in a queue, a hint from the chunk's maker: 1 if the chunk is small and lies in the heap's low zone
	// In a topic, the chunk's maker writes the totals of the published records of all earlier
	// chunks.
	MessagesBefore, BytesBefore shm.Counter
	_                           [4]uint64

	HeadCursor shm.Word[Cursor] // in a queue, consumers move it by CAS: the next message to take
	_          [7]uint64
}

const (
	// ChunkHeaderSize is where the records begin.
	ChunkHeaderSize = 3 * shm.CacheLine
	// SoloRecordsSize is the size of the records in a chunk made for one message: a header and a
	// seal, and padding that aligns the message. Readers go by the size that the chunk records.
	SoloRecordsSize = shm.CacheLine*shm.Normal + 2*shm.WordSize*shm.Tiny

	// MaxRecordsSize is the most that a cursor can address.
	MaxRecordsSize = 1 << 17
	// MaxIndex is the highest index that a cursor or a header can hold.
	MaxIndex  = 1<<indexBits - 1
	indexBits = 14
)

// Successor is what follows a chunk: one of the two constants, or the next chunk's offset.
type Successor uint64

// The successors that are no chunk.
const (
	NoSuccessor Successor = 0
	Closed      Successor = 1 // there will never be a successor
)

// IsChunk reports whether s is a chunk.
func (s Successor) IsChunk() bool { return s > Closed && s < offptr.Staged }

// Chunk returns the chunk that s is.
func (s Successor) Chunk() offptr.Ptr[Chunk] { return offptr.Ptr[Chunk](s) }

// Sequence numbers a log's messages, including cancelled messages.
type Sequence uint64

// Position is a record's distance in bytes from its chunk's first record.
type Position uint64

// Payload returns where the payload of the record at p begins.
func (p Position) Payload() Position { return p + shm.WordSize }

// After returns where a record ends that lies at p and has a payload of this size.
func (p Position) After(size shm.Size) Position {
	return p + Position(size+2*shm.WordSize-1)&^(shm.WordSize-1)
}

// Header begins a record. From the high bits to the low:
//
//	| the payload's size in bytes (33) | the first message's index in the chunk (14) | messages (14) | phase (3) |
//
// A commit may stage a header (batch.go). A fast path then sees a size that fits no chunk.
type Header uint64

const (
	phaseBits  = 3
	firstShift = phaseBits + indexBits
	sizeShift  = firstShift + indexBits

	// SizeMask selects the size.
	SizeMask = ^Header(1<<sizeShift - 1)
)

// Phase is the stage that a record has reached.
type Phase uint8

// The phases.
const (
	Vacant Phase = iota
	Reserved
	Published
	Cancelled
	Sealed
)

// A vacant header and a seal have nothing but their phase.
const (
	VacantHeader = Header(Vacant)
	SealHeader   = Header(Sealed)
)

// MakeHeader packs a header's fields.
func MakeHeader(p Phase, first, count int, size shm.Size) Header {
	return Header(p) | Header(count)<<phaseBits | Header(first)<<firstShift | Header(size)<<sizeShift
}

// Phase returns the record's phase.
func (h Header) Phase() Phase { return Phase(h & (1<<phaseBits - 1)) }

// Count returns the number of the record's messages.
func (h Header) Count() int { return int(h >> phaseBits & MaxIndex) }

// First returns the index of the record's first message.
func (h Header) First() int { return int(h >> firstShift & MaxIndex) }

// Size returns the payload's size.
func (h Header) Size() shm.Size { return shm.Size(h >> sizeShift) }

// In returns h in another phase.
func (h Header) In(p Phase) Header { return h&^(1<<phaseBits-1) | Header(p) }

// EndIndex returns one more than the index of the record's last message.
func (h Header) EndIndex() int { return h.First() + h.Count() }

// Cursor is a message's place in its chunk. From the high bits to the low:
//
//	| tag (35) | its record's position in words (15) | its index (14) |
//
// The tag is the structure's to use, and is otherwise zero.
type Cursor uint64

// TagShift is the number of bits below the tag.
const TagShift = indexBits + 15

// MakeCursor returns a cursor with no tag.
func MakeCursor(pos Position, index int) Cursor {
	return Cursor(pos/shm.WordSize)<<indexBits | Cursor(index)
}

// Index returns the message's index in the chunk.
func (c Cursor) Index() int { return int(c & MaxIndex) }

// Position returns its record's position.
func (c Cursor) Position() Position { return Position(c.Untagged()>>indexBits) * shm.WordSize }

// Tag returns the tag.
func (c Cursor) Tag() uint64 { return uint64(c >> TagShift) }

// Untagged returns c without its tag.
func (c Cursor) Untagged() Cursor { return c & (1<<TagShift - 1) }

// WithTag tags a cursor that has no tag.
func (c Cursor) WithTag(tag uint64) Cursor { return c | Cursor(tag)<<TagShift }

// PastRecord returns the cursor after the record at c, which has the header h.
func (c Cursor) PastRecord(h Header) Cursor {
	end := c.Position().After(h.Size())
	if end >= MaxRecordsSize || h.EndIndex() > MaxIndex || h.Phase() == Vacant || h.Phase() > Cancelled {
		fault.Corrupt("a record has the impossible header %#x", uint64(h))
	}
	return MakeCursor(end, h.EndIndex())
}

// PastMessages returns the cursor after n more messages of the record at c, which has the header h.
func (c Cursor) PastMessages(h Header, n int) Cursor {
	if index := c.Index() + n; index < h.EndIndex() {
		return MakeCursor(c.Position(), index)
	}
	return MakeCursor(c.Position().After(h.Size()), h.EndIndex())
}
