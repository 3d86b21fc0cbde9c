package cache

import (
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/hashmap"
	isync "github.com/casement/casement/internal/sync"
)

// root is the body of a cache object. All fields but index, maxBytes, history and resolved are
// hints.
type root struct {
	index hashmap.Root

	maxBytes shm.Counter       // the bound; an opener may raise it, and SetMaxBytes may store any other
	rows     shm.Counter       // how many rows of the history are in use; whoever adds pages raises it, and whoever frees them lowers it first
	history  hashmap.PageTable // pages of rows
	_        [8]uint64

	// Whoever inserts a key on probation adds to these two fields.
	ringTail shm.Counter
	inserted shm.Word[byteCount]
	_        [6]uint64

	// Whoever evicts or sweeps moves these fields on, by CAS.
	ringHead shm.Counter
	hand     shm.Counter           // the order at which the clock hand stands
	sweep    shm.Counter           // the order at which the sweep goes on
	sweptAt  shm.Word[shm.Instant] // when a tick last swept
	// overdrawn is 1 if a call has left evictions to the ticks. That call sets it, and a tick
	// clears it before it evicts.
	overdrawn shm.Counter
	_         [3]uint64

	// due has, for each stretch of orders, a time before which nothing there expires, or zero if nothing will.
	due [stretches]shm.Word[shm.Instant]
	// resolved is notified, for each stretch, when a claim there is replaced or deleted.
	resolved [stretches]isync.EventCount
}

// A stretch is the orders that have the same top bits.
const (
	stretchBits  = 6*shm.Normal + 1*shm.Tiny
	stretches    = 1 << stretchBits
	stretchWidth = 1 << (64 - stretchBits)
)

func stretchOf(order uint64) uint64 { return order / stretchWidth }

// header begins the value of each item. The payload follows.
type header struct {
	usage  shm.Word[usage]  // a hint: anyone who protects the item writes it
	expiry shm.Word[expiry] // the item's maker writes it, before linking the item
}

const headerSize = 16

// expiry is the shm.Instant at which an entry expires, or never. With claimFlag the item is a
// claim, and the other bits are the claim's deadline.
type expiry uint64

const (
	never     expiry = 0
	claimFlag expiry = 1 << 63
)

func (e expiry) isClaim() bool        { return e&claimFlag != 0 }
func (e expiry) instant() shm.Instant { return shm.Instant(e &^ claimFlag) }

// passedBy reports whether an expiry or a deadline has come.
func (e expiry) passedBy(now shm.Instant) bool { return e != never && e.instant() <= now }

// byteCount counts the bytes that have been inserted on probation, and is the measure of how long a
// probation has lasted. An entry's probationStart is the count just after its own insertion. The
// count wraps, and is a multiple of 4.
type byteCount uint64

// usage is an entry's probationStart, or zero if the entry is not on probation, plus its count of
// uses.
type usage uint64

const maxUses usage = 3

func (u usage) uses() usage               { return u & maxUses }
func (u usage) probationStart() byteCount { return byteCount(u &^ maxUses) }

// row is a slot of the ring and two words of ghosts. Any process may write them. See history.go.
type row struct {
	order          shm.Counter
	probationStart shm.Word[byteCount]
	ghosts         [ghostWordsPerRow]shm.Word[ghosts]
}

// ghosts is four fingerprints of 16 bits, the newest lowest.
type ghosts uint64

const (
	historyPageSize  = (heap.PageSize-shm.CacheLine)*shm.Normal + 80*shm.Tiny
	rowSize          = 32
	rowsPerPage      = (historyPageSize - hashmap.PageHeaderSize) / rowSize
	maxRows          = rowsPerPage << (19*shm.Normal + 1*shm.Tiny)
	ghostWordsPerRow = 2
	ghostsPerWord    = 4
)

// claim is the payload of an item that holds a key's place. It never changes: a new item replaces it. See claim.go.
type claim struct {
	round    ticket // of the computation that found the key missing
	holder   ticket // of the computation that others wait for, or zero if that computation has ended
	running  uint32 // how many computations have joined the round, and have yet to leave it
	failures uint32 // how many computations in a row have stored nothing, up to failuresWaitedFor
}

const claimSize = 40

// ticket names a computation.
type ticket struct {
	peer   peer.ID
	serial uint64 // the peer never uses a serial number twice
}

// event is an index into the Events of a guard's tally.
type event int

const (
	hit event = iota
	miss
	eviction
	expiration
)
