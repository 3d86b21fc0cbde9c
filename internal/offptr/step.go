package offptr

// A step is one CAS that links and unlinks blocks. An object knows how many bytes it has linked,
// exactly, whoever has died: each guard has a Tally, which only its owner writes. A block is added
// by the guard that links it, and subtracted by the guard that retires it.
//
// Invariant: while no guard is in a step or a commit, the tallies add up to the linked blocks.
//
// The owner copies its totals aside, opens the step, and only then announces its blocks. After the
// CAS it sets the totals to the copy plus the step's effect, closes the step, and clears the intents.
// An adopter that finds the step open asks the structure about each block, reads the effect from
// the blocks' states, and sets the totals likewise. Setting, unlike adding, can be repeated.
// An adopter that finds the step closed knows that the intents have been carried out.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
)

// activity is odd while a step is open. It rises whenever the guard has linked, unlinked or freed a
// block, before the intent is cleared, so that an audit can tell that nothing has moved.
type activity uint64

func (a activity) isInStep() bool { return a&1 != 0 }

func (g *Guard) noteActivity() { g.activity.StoreRelease(g.activity.Load() + 2) }

// Blocks is the blocks that one step links, or unlinks. A zero stands for no block.
type Blocks [blocksPerStep]Ptr[Block]

// Link makes the CAS by which the allocated block joins the structure.
func (g *Guard) Link(cas func() bool) bool {
	return g.Exchange(Blocks{g.allocated[0].block}, Blocks{}, cas)
}

// Unlink makes the CAS by which a protected block leaves the structure for
// good, and retires the block.
func (g *Guard) Unlink(block Ptr[Block], cas func() bool) bool {
	return g.Exchange(Blocks{}, Blocks{block}, cas)
}

// Exchange is Link and Unlink in one CAS.
func (g *Guard) Exchange(linked, unlinked Blocks, cas func() bool) bool {
	var leaving [blocksPerStep]heap.InUse
	for i, block := range unlinked {
		if block == 0 {
			continue
		}
		block.Deref(g.domain.Mem).nextRetired.PrefetchToWrite()
		leaving[i] = g.domain.Heap.Find(block.Offset())
		if leaving[i].Size == 0 || leaving[i].State.Load().Status() != heap.Live {
			return requireFailure(block, cas)
		}
	}
	var totals Totals
	if g.Tally != nil {
		totals = g.Tally.copyAside()
	}
	closed := g.activity.Load()
	g.activity.StoreRelease(closed + 1)
	g.announce(linked, unlinked)
	if !cas() {
		g.withdraw(linked, unlinked)
		g.activity.StoreRelease(closed)
		return false
	}
	for i := range linked {
		if block := linked[i]; block != 0 {
			totals = totals.Plus(g.domain.weigh(block, g.allocated[g.indexOf(block)].size))
		}
		if block := unlinked[i]; block != 0 && g.retire(block, leaving[i]) {
			totals = totals.minus(g.domain.weigh(block, leaving[i].Size))
		}
	}
	if g.Tally != nil {
		g.Tally.set(totals)
	}
	g.activity.StoreRelease(closed + 2)
	g.clearIntents(linked, unlinked)
	return true
}

// requireFailure makes the CAS that would unlink a block which has been retired already. That CAS must fail.
func requireFailure(block Ptr[Block], cas func() bool) bool {
	if cas() {
		fault.Corrupt("the block at %#x was linked but not in use", block)
	}
	return false
}

// findLinked finds the state of a protected block that the structure has led to.
func (g *Guard) findLinked(block Ptr[Block]) heap.InUse {
	found := g.domain.Heap.Find(block.Offset())
	if found.Size == 0 {
		fault.Corrupt("the block at %#x was linked but not in use", block)
	}
	return found
}

func (g *Guard) announce(linked, unlinked Blocks) {
	for i := range linked {
		if block := linked[i]; block != 0 {
			g.allocating[g.indexOf(block)].StoreRelease(heap.Intent(block) | linking)
		}
		if block := unlinked[i]; block != 0 {
			g.unlinking[i].StoreRelease(heap.Intent(block))
		}
	}
}

// withdraw undoes announce.
func (g *Guard) withdraw(linked, unlinked Blocks) {
	for i := range linked {
		if block := linked[i]; block != 0 {
			g.allocating[g.indexOf(block)].StoreRelease(heap.Intent(block))
		}
		if unlinked[i] != 0 {
			g.unlinking[i].StoreRelease(0)
		}
	}
}

func (g *Guard) clearIntents(linked, unlinked Blocks) {
	for i := range linked {
		if block := linked[i]; block != 0 {
			g.forgetAllocated(g.indexOf(block))
		}
		if unlinked[i] != 0 {
			g.unlinking[i].StoreRelease(0)
		}
	}
}

// retire retires an unlinked block. It may lose to an adopter who has also found the block unlinked.
func (g *Guard) retire(block Ptr[Block], found heap.InUse) (won bool) {
	live := found.State.Load()
	won = live.Status() == heap.Live && found.State.CompareAndSwap(live, g.state(heap.Retired))
	if won {
		g.pushRetired(block)
		g.retiredBytes += max(found.Size, minRetiredSize)
	}
	if won && g.domain.Recycles {
		g.spares.latest = append(g.spares.latest, retiree{block, found})
	}
	return won
}

func (g *Guard) pushRetired(block Ptr[Block]) {
	next := &block.Deref(g.domain.Mem).nextRetired
	next.StoreRelease(g.retired.Load())
	g.retired.StoreRelease(block)
	if g.spares.link == &g.retired {
		g.spares.link = next
	}
}
