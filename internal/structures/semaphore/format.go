package semaphore

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// MaxPermits is the largest n. It bounds a search, which may read every slot, to a fraction of a millisecond.
const MaxPermits = 1 << 16

// root is the body of a semaphore object. The slots of its first table follow it.
type root struct {
	limit    shm.Word[limit]  // changed by CAS: by an opener, and by whoever finds that the span can shrink
	releases shm.Counter      // a releaser adds one after it has cleared its slot
	likely   shm.Counter      // a hint: the index at which to begin a search; anyone writes it
	released isync.EventCount // acquirers sleep here
	first    table
}

// table is a part of the row, and its slots follow it. Each table but the first is a block.
type table struct {
	_    offptr.Block
	next offptr.Link[table] // set once, by CAS
	size shm.Counter        // the number of its slots; its maker writes it
}

// slot is zero, or the ID of a peer. Anyone may take it by CAS from zero or from a dead peer's ID,
// and only its holder clears it.
type slot = shm.Word[peer.ID]

// limit is, from the low bits up, the number of permits, the span, and how often the number of
// permits has changed.
type limit uint64

const (
	countBits = 17
	countMask = 1<<countBits - 1
)

func makeLimit(permits, span int, generation uint64) limit {
	return limit(uint64(permits) | uint64(span)<<countBits | generation<<(2*countBits))
}

func (l limit) permits() int       { return int(l & countMask) }
func (l limit) span() int          { return int(l >> countBits & countMask) }
func (l limit) generation() uint64 { return uint64(l >> (2 * countBits)) }
