package offptr

import (
	"math/rand/v2"

	"github.com/casement/casement/internal/shm"
)

// Stamp tells a block from the other blocks that have had its offset, for a reader that has not kept the block
// protected. A stamp is odd. Each owner of a guard counts its stamps from a random start, so two stamps agree in n of
// their other bits only by a chance of one in 2^n.
type Stamp uint64

func (e *Env) firstStamp() Stamp {
	if shm.Simulated { // whose runs must repeat
		e.guardsTaken++
		return Stamp((uint64(e.Peers.Self())<<10+e.guardsTaken)*0x9e3779b97f4a7c15) | 1
	}
	return Stamp(rand.Uint64()) | 1
}

// NewStamp returns another stamp.
func (g *Guard) NewStamp() Stamp {
	g.stamp += 2
	return g.stamp
}

// StampBlock gives a new stamp to a block that nobody else can see yet.
func (g *Guard) StampBlock(block Ptr[Block]) {
	block.Deref(g.domain.Mem).nextRetired.StoreRelease(Ptr[Block](g.NewStamp()))
}

// StampOf returns the stamp of a protected block. It reports false if the block has lost its stamp, by being retired.
func StampOf(mem shm.Memory, block Ptr[Block]) (_ Stamp, ok bool) {
	stamp := Stamp(block.Deref(mem).nextRetired.Load())
	return stamp, stamp&1 != 0
}
