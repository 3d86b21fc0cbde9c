// Package fifo is the queue, on bytes: a linked list of chunks, each an
// append-only log of records.
//
// A record is a header word and the payload of one message, or of several of
// fixed width. A chunk starts out zeroed and each of its words is used once. A
// header goes from vacant to reserved and then to published or cancelled, or from
// vacant to sealed, which ends the chunk. Each change is a CAS.
//
// Invariant: the queue holds the messages of the published records from the
// first chunk's head cursor on, in that order, and before them those of the held
// leases that have no owner (lease.go).
//
//	Push       takes effect at the CAS to published.
//	Pop        takes effect at the CAS that moves the head cursor.
//	CloseSend  takes effect at the CAS that marks the last chunk's link.
//
// What survivors find if the writer dies or stops after a write:
//
//	reserved     Producers pass the record, since its header gives its length. A
//	             consumer takes the queue for empty while nothing follows it, and
//	             otherwise waits briefly and cancels it. A producer that resumes
//	             tries again, in the end by linking a chunk that already holds its
//	             message, which nobody can cancel.
//	published    Sleepers are not woken, and find the message when their sleep ends.
//	sealed       The next producer links a chunk.
//	linked       Anyone moves the tail on. A chunk that was not linked is fresh in
//	             its maker's guard.
//	head moved   The message is gone: at most once.
//
// Consumers move the tail past a chunk before they unlink it, so neither end ever
// points to a retired one. A worker keeps its two chunks protected between calls.
package fifo

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/wait"
)

// root is the body of a queue object. Its first line is read by every call and
// seldom written.
type root struct {
	limit      shm.Counter // fixed; zero for none
	returns    shm.Counter // bumped after a lease has lost its owner
	aborts     shm.Counter // bumped after a producer has cancelled its own record
	closing    shm.Counter // set before the queue is closed
	arrivals   wait.Signal // consumers sleep here
	departures wait.Signal // and producers here
	leases     hazard.Link
	_          uint64

	head, tail hazard.Link
	_          [6]uint64

	first chunk // sealed and empty, so that the list needs no memory to exist
	seal  shm.Word[header]
}

const firstAt = 2 * shm.CacheLine

// blockKind tells a queue's blocks apart, in their third word.
type blockKind uint64

const (
	chunkBlock blockKind = iota
	leaseBlock
)

// chunk precedes its records. Its maker fills in the first line before linking it.
type chunk struct {
	_      hazard.Link
	next   hazard.Link // zero, the next chunk, or closed
	kind   shm.Word[blockKind]
	prev   hazard.Link          // for recovery only
	serial shm.Counter          // one more than the previous chunk's
	base   shm.Word[sequence]   // of its first message
	size   shm.Word[shm.Offset] // of the space for records
	solo   shm.Word[shm.Offset] // if not zero, the size of its one record's payload, which follows that space

	hint shm.Word[cursor] // producers': at or before the first vacant header
	_    [7]uint64

	head shm.Word[cursor] // consumers': the next message
	_    [7]uint64
}

const (
	chunkHeader = 3 * shm.CacheLine
	wordSize    = 8
	soloRecords = 2 * wordSize // a header and a seal

	closed shm.Offset = 1

	// maxRecords and maxIndex are what a cursor can address.
	maxRecords = 1 << 17
	maxIndex   = 1<<indexBits - 1
	indexBits  = 14
)

// sequence numbers a queue's messages, cancelled ones included.
type sequence uint64

// header is a phase (3 bits), the number of messages (14), the index in the chunk
// of the first (14), and the payload's size in bytes.
type header uint64

const sizeMask = ^header(1<<(3+2*indexBits) - 1)

type phase uint8

const (
	vacant phase = iota
	reserved
	published
	cancelled
	sealed
)

func makeHeader(p phase, first, count int, size shm.Offset) header {
	return header(p) | header(count)<<3 | header(first)<<(3+indexBits) | header(size)<<(3+2*indexBits)
}

func (h header) phase() phase      { return phase(h & 7) }
func (h header) count() int        { return int(h >> 3 & maxIndex) }
func (h header) first() int        { return int(h >> (3 + indexBits) & maxIndex) }
func (h header) size() shm.Offset  { return shm.Offset(h >> (3 + 2*indexBits)) }
func (h header) as(p phase) header { return h&^7 | header(p) }

// at returns the header of a record like h, but at c.
func (h header) at(c cursor) header { return h | header(c.index())<<(3+indexBits) }

// cursor is the index of a message in its chunk (14 bits), the position of its
// record in words (15), and in a head cursor the lease that moved it there (35).
type cursor uint64

const leaseShift = indexBits + 15

func makeCursor(pos shm.Offset, index int) cursor {
	return cursor(pos/wordSize)<<indexBits | cursor(index)
}

func (c cursor) index() int        { return int(c & maxIndex) }
func (c cursor) pos() shm.Offset   { return shm.Offset(c.bare()>>indexBits) * wordSize }
func (c cursor) lease() shm.Offset { return shm.Offset(c>>leaseShift) * leaseSize }

func (c cursor) bare() cursor               { return c & (1<<leaseShift - 1) }
func (c cursor) by(lease shm.Offset) cursor { return c | cursor(lease/leaseSize)<<leaseShift }

// end returns where the record with this header at c ends.
func (c cursor) end(h header) shm.Offset {
	return c.pos() + wordSize + (h.size()+wordSize-1)&^(wordSize-1)
}

// past returns the cursor after the record with this header at c.
func (c cursor) past(h header) cursor {
	if c.end(h) >= maxRecords || h.first()+h.count() > maxIndex || h.phase() == vacant || h.phase() > cancelled {
		fault.Corrupt("a record has the impossible header %#x", uint64(h))
	}
	return makeCursor(c.end(h), h.first()+h.count())
}

// take returns the cursor after n more messages of the record with this header at c.
func (c cursor) take(h header, n int) cursor {
	if index := c.index() + n; index < h.first()+h.count() {
		return makeCursor(c.pos(), index)
	}
	return makeCursor(c.end(h), h.first()+h.count())
}
