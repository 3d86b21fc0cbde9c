package lease

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// Root lies in a structure's root, and begins a cache line.
type Root struct {
	// Announced is how often consumers have been told to look for messages outside the log. Whoever has returned a lease
	// increments it.
	Announced    shm.Counter
	tables       offptr.Link[tableHeader]
	isWanted     shm.Counter // a hint: a receiver that has no lease sets it, and whoever frees a lease clears it
	recovered    shm.Counter // the count of deaths at which recovery last repeated the announcements
	lastReturned shm.Counter // a hint, and a countAndLease: an announcement, and the one lease that it was for
	_            [3]uint64

	// These leases let a segment that has no memory left be drained. The first receiver links their table.
	firstTable  tableHeader
	firstLeases [3]Lease
}

// tableHeader precedes count leases, and is as large as a lease. Its maker fills the table in, and then links it at the
// front of the root's list. Tables stay until the structure is removed.
type tableHeader struct {
	_       offptr.Block
	next    offptr.Link[tableHeader]
	kind    shm.Word[chunklog.BlockKind]
	count   shm.Counter
	total   shm.Counter // the leases of this table and of all later in the list
	returns shm.Counter // whoever has returned one of its leases increments it, before the announcement
	_       [2]uint64
}

// tableBlock is the kind of a table of leases.
const tableBlock = chunklog.ChunkBlock + 1

// Lease records a message that has been delivered and not acknowledged.
type Lease struct {
	owner     shm.Word[peer.ID] // zero, a peer, or Returned
	state     shm.Word[state]
	block     offptr.Link[offptr.Block] // a chunk, or another block of the structure's
	message   shm.Word[Extent]          // within that block
	History   shm.Word[History]
	errorText shm.Word[textRef]        // the last error, if the history says so
	due       shm.Word[shm.Instant]    // zero, or when the delay ends; while a delivery is out, about when the delivery began
	table     offptr.Link[tableHeader] // the table that has this lease; never changes
}

// Ref is a lease, with its place.
type Ref struct {
	*Lease
	At offptr.Ptr[Lease]
}

const (
	// Size is the size of a lease.
	Size = shm.CacheLine
	// Returned is the owner of a lease whose message is waiting to be delivered again.
	Returned peer.ID = 1
)

// MessageSize returns the size of the message on a held lease that is ours.
func (l *Lease) MessageSize() shm.Size { return l.message.Load().size() }

// Record notes a history, and when the message is due. That time counts only once the history is stored.
func (l *Lease) Record(h History, due shm.Instant) {
	l.due.StoreRelease(due)
	l.History.StoreRelease(h)
}

// RecordDeliveryTime notes when a delivery began. The lease must be ours, and its history must say that a delivery is out.
func (l *Lease) RecordDeliveryTime(now shm.Instant) { l.due.StoreRelease(now) }

// RecordDeath notes in the history of a lease that is now ours that its last holder has died.
func (l *Lease) RecordDeath() {
	if h := l.History.Load(); h&IsDelivered != 0 {
		l.Record(h.AfterDeath(), 0)
	}
}

// state is zero for a free lease, or else from the high bits to the low:
//
//	| offptr.Staged (1) | fromLog (1) | the message's number (60) | held (1) | pending (1) |
//
// The number is a sequence number of the log's, or another number that the queue uses only once.
type state uint64

const (
	pending state = 1 << iota
	held
	numberShift = iota

	fromLog state = 1 << 62
)

func logState(phase state, s chunklog.Sequence) state { return fromLog | state(s)<<numberShift | phase }

// Extent has a message's size in its high bits, and in its low bits the message's distance from the start of its block.
type Extent uint64

const distanceBits = 18

// MakeExtent packs a distance and a size.
func MakeExtent(distance, size shm.Size) Extent { return Extent(size<<distanceBits | distance) }

func (e Extent) distance() shm.Size { return shm.Size(e & (1<<distanceBits - 1)) }
func (e Extent) size() shm.Size     { return shm.Size(e >> distanceBits) }

// textRef is zero, or says where an error's text lies:
//
//	| its block's offset (40) | its distance from the start of that (13) | its size (11) |
type textRef uint64

const (
	textSizeBits   = 11
	textBlockShift = textSizeBits + 13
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

// Of returns the lease by which a receiver has moved a head cursor to c, or zero.
func Of(c chunklog.Cursor) offptr.Ptr[Lease] { return offptr.Ptr[Lease](c.Tag()) * Size }

// Tag returns a cursor that names the lease.
func (l Ref) Tag(c chunklog.Cursor) chunklog.Cursor { return c.WithTag(uint64(l.At / Size)) }

// A countAndLease is a count, which wraps, together with a lease or zero:
//
//	| offptr.Staged (1) | the count (29) | the lease's offset / 64 (34) |
type countAndLease = uint64

const (
	leaseBits = 34
	countMask = offptr.Staged - 1<<leaseBits
)

func pack(count int64, l offptr.Ptr[Lease]) countAndLease {
	return uint64(count)<<leaseBits&countMask | uint64(l/Size)
}

func countIn(w countAndLease) int64             { return int64(w<<1) >> (leaseBits + 1) }
func leaseIn(w countAndLease) offptr.Ptr[Lease] { return offptr.Ptr[Lease](w&(1<<leaseBits-1)) * Size }
