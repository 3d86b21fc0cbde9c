package queue

import (
	"math"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/skiplist"
	isync "github.com/casement/casement/internal/sync"
)

// root is the body of a queue object. Its first cache line is read by every call and seldom written.
type root struct {
	news       shm.Counter           // whoever has returned a lease, or staged a lower earliest, adds one
	revision   shm.Counter           // whoever takes room under the limit, other than in the log, adds one afterwards
	earliest   shm.Word[shm.Instant] // nothing in the map is due before this; a commit that stages entered writes it
	closing    shm.Counter           // CloseSend sets it before it closes the log
	arrivals   isync.EventCount      // consumers sleep here
	departures isync.EventCount      // producers sleep here
	leases     offptr.Link[leaseTable]
	requests   shm.Word[requests] // anyone sets and clears its flags

	chunklog.Ends
	limit, maxBytes shm.Counter       // any opener may set them; zero for none
	aborts          shm.Counter       // a producer adds one after cancelling its own record
	holdOff         shm.Word[holdOff] // a hint from whoever is short of memory
	recovered       shm.Counter       // the count of deaths at which recovery last made good the hints
	creator         shm.Word[peer.ID] // zero, unless the queue ends with the handle that made it

	chunklog.First

	entered, left shm.Counter                 // the messages ever put into the map, and taken out; commits write them
	serial        shm.Counter                 // makes the map's keys distinct; each key's maker adds one
	pushedToMap   shm.Counter                 // a hint: those of entered that were new to the queue
	turn          shm.Word[chunklog.Sequence] // a hint: the front of the log when a delayed message was last taken
	tree          skiplist.Root
}

// never is the earliest time of an empty map.
const never shm.Instant = math.MaxInt64

// requests is what others ask of consumers.
type requests uint64

const (
	leaseWanted  requests = 1 << iota // keep no spare lease, and wake a receiver
	memoryWanted                      // free retired chunks without delay
)

// leaseTable precedes count leases, and takes the room of one. Its maker writes all but the summary
// before linking it first in the root's list. Tables stay until the queue is removed.
type leaseTable struct {
	_       offptr.Block
	next    offptr.Link[leaseTable]
	kind    shm.Word[chunklog.BlockKind]
	count   shm.Counter
	total   shm.Counter       // the leases of this table and of all later in the list
	summary shm.Word[summary] // anyone writes it: see lease_table.go
	scans   shm.Counter       // whoever begins a summary adds one
}

// leaseBlock is the kind of a table of leases.
const leaseBlock = chunklog.ChunkBlock + 1

// lease records a message that has been delivered and not acknowledged.
type lease struct {
	owner     shm.Word[peer.ID] // zero, a peer, or returned
	state     shm.Word[leaseState]
	block     offptr.Link[offptr.Block] // a chunk, or a block of the map's
	message   shm.Word[extent]          // within that block
	history   shm.Word[packedHistory]
	errorText shm.Word[textRef]       // the last error, if the history says so
	due       shm.Word[shm.Instant]   // of a returned lease: zero, or when its delay ends
	table     offptr.Link[leaseTable] // its own, or zero if that keeps no summary; never changes
}

const (
	leaseSize = shm.CacheLine

	// returned is the owner of a lease whose message is waiting to be delivered again.
	returned peer.ID = 1
)

// leaseState is zero for a free lease, or else from the high bits to the low:
//
//	| offptr.Staged (1) | fromLog (1) | the message's number (60) | held (1) | pending (1) |
//
// The number is a sequence number of the log's, or how many messages had left the map before.
type leaseState uint64

const (
	pending leaseState = 1 << iota
	held
	numberShift = iota

	fromLog leaseState = 1 << 62
)

func logState(phase leaseState, s chunklog.Sequence) leaseState {
	return fromLog | leaseState(s)<<numberShift | phase
}

func mapState(left uint64) leaseState { return leaseState(left)<<numberShift | held }

func (s leaseState) isStaged() bool { return s&offptr.Staged != 0 }

// isHeldBefore is false for a message that was still in the log when that had this front.
func (s leaseState) isHeldBefore(front chunklog.Sequence) bool {
	return s&held != 0 && s < logState(0, front)
}

// anyFront is beyond every message.
const anyFront chunklog.Sequence = 1<<60 - 1

// extent is a message's size, above its distance from the start of its block.
type extent uint64

const distanceBits = 18

func makeExtent(distance shm.Size, size shm.Size) extent {
	return extent(size<<distanceBits | distance)
}

func (e extent) distance() shm.Size { return shm.Size(e & (1<<distanceBits - 1)) }
func (e extent) size() shm.Size     { return shm.Size(e >> distanceBits) }

// textRef is zero, or says where an error's text lies:
//
//	| its block's offset (40) | its distance from the start of that (13) | its size (11) |
type textRef uint64

const (
	textSizeBits   = 11
	textBlockShift = textSizeBits + 13

	// maxErrorText is how much of an error's text is kept.
	maxErrorText = 1 << 10
)

func makeTextRef(block offptr.Ptr[offptr.Block], distance shm.Size, size int) textRef {
	return textRef(block)<<textBlockShift | textRef(distance)<<textSizeBits | textRef(size)
}

func (t textRef) block() offptr.Ptr[offptr.Block] {
	return offptr.Ptr[offptr.Block](t >> textBlockShift)
}

func (t textRef) in(mem shm.Memory) []byte {
	distance := shm.Size(t&(1<<textBlockShift-1)) >> textSizeBits
	return mem.Bytes(t.block().Offset().Plus(distance), shm.Size(t&(1<<textSizeBits-1)))
}

// leaseOf returns the lease by which a receiver has moved a head cursor there, or zero.
func leaseOf(c chunklog.Cursor) offptr.Ptr[lease] { return offptr.Ptr[lease](c.Tag()) * leaseSize }

func withLease(c chunklog.Cursor, l offptr.Ptr[lease]) chunklog.Cursor {
	return c.WithTag(uint64(l / leaseSize))
}
