package queue

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// root is the body of a queue object. Its first cache line is read by every call and
// seldom written.
type root struct {
	limit      shm.Counter      // the creator's; zero for none
	returns    shm.Counter      // whoever gives a delivery back adds one, afterwards
	aborts     shm.Counter      // a producer adds one after cancelling its own record
	closing    shm.Counter      // CloseSend sets it before it closes the log
	arrivals   isync.EventCount // consumers sleep here
	departures isync.EventCount // producers sleep here
	leases     offptr.Link[leaseTable]
	requests   shm.Word[requests] // anyone sets and clears its flags

	head, tail offptr.Link[chunk] // anyone moves them on, by CAS

	// These are hints, which the first release neither reads nor writes.
	ringTable offptr.Link[leaseTable] // whoever has to scan the leases sets it: see ring.go
	changes   shm.Counter             // while the leases are watched, each change that is noted adds one
	notice    shm.Word[notice]        // a producer that waits for memory posts it by CAS
	recovered shm.Counter             // the count of deaths at which recovery last counted a return
	_         [2]uint64

	// The first chunk is sealed and empty, and lies here so that a queue needs no
	// other memory to exist.
	first     chunk
	firstSeal shm.Word[header]
}

// requests is what others ask of consumers: three flags, and above them the number of times
// that watched has been set. The first release ignores it.
type requests uint64

const (
	watched      requests = 1 << iota // note each claim and ack: see census.go
	leaseWanted                       // keep no spare lease, and wake a receiver
	memoryWanted                      // free retired chunks without delay
	oneWatch                          // the unit of the count
)

// firstAt is where root.first lies in the root.
const firstAt = 2 * shm.CacheLine

// blockKind tells a queue's blocks apart, in their third word.
type blockKind uint64

const (
	chunkBlock blockKind = iota
	leaseBlock
)

// chunk precedes its records. Its maker fills in the first cache line before linking it,
// and of that line only next changes afterwards.
type chunk struct {
	_           offptr.Block
	next        shm.Word[successor] // a producer sets it once, by CAS, after the seal
	kind        shm.Word[blockKind]
	prev        offptr.Link[chunk] // tells an adopter where to look for the link to this chunk
	serial      shm.Counter        // one more than the previous chunk's
	base        shm.Word[sequence] // of its first message
	recordsSize shm.Word[shm.Size]
	// soloSize is zero, unless the chunk was made for one message. That then follows
	// the records, and has this size.
	soloSize shm.Word[shm.Size]

	tailHint shm.Word[cursor] // producers write it: a record at or before the first vacant header
	resting  shm.Counter      // a hint from its maker: 1 if it is small and lies low, as in shrink.go
	_        [6]uint64

	headCursor shm.Word[cursor] // consumers move it by CAS: the next message to take
	_          [7]uint64
}

const (
	chunkHeaderSize = 3 * shm.CacheLine
	// soloRecordsSize is the records of a chunk made for one message: a header and a seal.
	soloRecordsSize = 2 * shm.WordSize

	// maxRecordsSize and maxIndex are what a cursor can address.
	maxRecordsSize = 1 << 17
	maxIndex       = 1<<indexBits - 1
	indexBits      = 14
)

// successor is what follows a chunk: one of the two constants, or the next chunk's offset.
type successor uint64

const (
	noSuccessor successor = 0
	closed      successor = 1 // there will never be one
)

func (s successor) isChunk() bool            { return s > closed }
func (s successor) chunk() offptr.Ptr[chunk] { return offptr.Ptr[chunk](s) }

// sequence numbers a queue's messages, cancelled ones included.
type sequence uint64

// position is a record's distance in bytes from its chunk's first record.
type position uint64

// payload returns where the payload of the record at p begins.
func (p position) payload() position { return p + shm.WordSize }

// after returns where a record ends that lies at p and has a payload of this size.
func (p position) after(size shm.Size) position {
	return p + position(size+2*shm.WordSize-1)&^(shm.WordSize-1)
}

// header begins a record. From the high bits to the low:
//
//	| the payload's size in bytes (33) | the first message's index in the chunk (14) | messages (14) | phase (3) |
type header uint64

const (
	phaseBits  = 3
	firstShift = phaseBits + indexBits
	sizeShift  = firstShift + indexBits

	sizeMask = ^header(1<<sizeShift - 1)
)

type phase uint8

const (
	vacant phase = iota
	reserved
	published
	cancelled
	sealed
)

// A vacant header and a seal have nothing but their phase.
const vacantHeader, sealHeader = header(vacant), header(sealed)

func makeHeader(p phase, first, count int, size shm.Size) header {
	return header(p) | header(count)<<phaseBits | header(first)<<firstShift | header(size)<<sizeShift
}

func (h header) phase() phase      { return phase(h & (1<<phaseBits - 1)) }
func (h header) count() int        { return int(h >> phaseBits & maxIndex) }
func (h header) first() int        { return int(h >> firstShift & maxIndex) }
func (h header) size() shm.Size    { return shm.Size(h >> sizeShift) }
func (h header) in(p phase) header { return h&^(1<<phaseBits-1) | header(p) }

// endIndex returns the index after that of the record's last message.
func (h header) endIndex() int { return h.first() + h.count() }

// cursor is a message's place in its chunk. From the high bits to the low:
//
//	| lease (35) | its record's position in words (15) | its index (14) |
//
// The lease is zero, except in a head cursor that a receiver has moved there.
type cursor uint64

const leaseShift = indexBits + 15

func makeCursor(pos position, index int) cursor {
	return cursor(pos/shm.WordSize)<<indexBits | cursor(index)
}

func (c cursor) index() int               { return int(c & maxIndex) }
func (c cursor) position() position       { return position(c.withoutLease()>>indexBits) * shm.WordSize }
func (c cursor) lease() offptr.Ptr[lease] { return offptr.Ptr[lease](c>>leaseShift) * leaseSize }
func (c cursor) withoutLease() cursor     { return c & (1<<leaseShift - 1) }

func (c cursor) withLease(l offptr.Ptr[lease]) cursor { return c | cursor(l/leaseSize)<<leaseShift }

// pastRecord returns the cursor after the record at c, which has the header h.
func (c cursor) pastRecord(h header) cursor {
	end := c.position().after(h.size())
	if end >= maxRecordsSize || h.endIndex() > maxIndex || h.phase() == vacant || h.phase() > cancelled {
		fault.Corrupt("a record has the impossible header %#x", uint64(h))
	}
	return makeCursor(end, h.endIndex())
}

// pastMessages returns the cursor after n more messages of the record at c, which has the header h.
func (c cursor) pastMessages(h header, n int) cursor {
	if index := c.index() + n; index < h.endIndex() {
		return makeCursor(c.position(), index)
	}
	return makeCursor(c.position().after(h.size()), h.endIndex())
}
