//go:build !sim

package crash_test

// The ledger lies in a segment of its own, and outlives the actors. Each notes
// what it is about to do, and then that it has done it. So whatever a kill cuts
// short has two allowed outcomes, and everything else has one.

import (
	"sync/atomic"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/sync"
)

const (
	soakWorkers   = 3
	actorsEach    = 2
	soakActors    = soakWorkers*actorsEach + 1 // the last is the test's own
	keysEach      = 256
	listKeysEach  = 12
	tideKeys      = 16 // the keys that an actor stores, or deletes, in one step
	blocksEach    = 8
	roundMessages = 1 << 21
)

type ledger struct {
	accounts [soakActors]account
	// Increments of the key that all actors update, in the list, the map and the skip list.
	begun, done [3]atomic.Uint64
	issued      atomic.Uint64 // message IDs, from 1 in each round
	orphaned    atomic.Uint64 // locks that were told of a death
	fates       [roundMessages]atomic.Uint32
}

// The bits of a message's fate.
const (
	pushed    = 1 << iota // its push has returned
	leased                // it went to the queue that is read by Receive
	acking                // an Ack has begun
	consumed              // an Ack or a Pop has returned
	forwarded             // it has been received as a dead letter
	buried                // and its Ack there has returned
	postdated             // it is pushed with a delay, and so comes in no order
)

// account is written by one actor at a time.
type account struct {
	steps   atomic.Uint64
	posted  atomic.Uint64    // calls of Publish that have returned
	popping atomic.Uint64    // the most messages that the Pops which never returned can have taken
	loose   atomic.Uint64    // calls of MakeSlice and FreeSlice that never returned
	tides   [3]atomic.Uint64 // how many keys the tide has changed in each structure
	keys    [3][keysEach]struct{ was, want atomic.Uint64 }
	cached  [cachedEach]struct{ was, want atomic.Uint64 }
	blocks  [blocksEach]struct {
		seed  atomic.Uint64 // of its contents, or zero for no block
		slice offptr.Slice[byte]
	}
}

// guarded has two words that differ only while the mutex is held.
type guarded struct {
	mutex         sync.Mutex
	first, second atomic.Uint64
}

// tick is a pointer-free message, and job is not.
type tick struct{ ID, Producer, Sum uint64 }

type job struct {
	Tick tick
	Body []byte
}

func newTick(id uint64, producer int) tick {
	return tick{id, uint64(producer), ^(id*soakActors + uint64(producer))}
}

// sizeFor is mostly small, and now and then larger than a chunk or a page.
func sizeFor(seed uint64) int {
	h := seed * 0x9e3779b97f4a7c15 >> 32
	if h%64 == 0 {
		return int(h / 64 % 20_000)
	}
	return int(h / 64 % 200)
}
