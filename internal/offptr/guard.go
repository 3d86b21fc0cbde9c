package offptr

// Guards are hazard pointers (Michael) that survive their owner.
//
// Each structure is a Domain with a list of guard records. A guard has one owner at a time, and only that owner writes
// the guard, or moves a block into a state that names the guard. So no state needs a generation: a stopped owner finds
// its blocks' states as it left them, and a dead owner never acts again.
//
//	        Alloc             Link            Unlink            Scan
//	Free ---------> Live ----------> Live ----------> Retired --------> Free
//	              (private)        (linked)
//	intent: |<----- allocating ----->|   |<- unlinking ->|   |<- freeing ->|
//
// Invariant: each block of a domain is linked into the structure, or is on the retired list of the guard that
// its state names, or is an orphan, or is named by an intent word or the commit of some guard. An intent is
// written before the step that it announces, and cleared after the last step. Survivors adopt a dead owner's
// guard by CAS, and read the intents:
//
//	allocating  If the block is not Live in this guard's name, it was never allocated
//	            or has been dealt with. Without the linking flag it was never linked,
//	            and is freed. With the flag, ask the structure.
//	unlinking   Ask the structure whether the unlinking CAS happened.
//	any         If the block is Retired in this guard's name, put it on the retired
//	            list unless it is there. If it is an orphan, set its hint.
//
// One CAS may link two blocks and unlink two. The adopter asks about each block separately. A block that the structure
// does not lead to is retired, never freed, since other calls may have seen it. Each of these steps can be repeated by
// the next adopter. Hazards are cleared last, so the blocks in question cannot be reused meanwhile.
//
// step.go has the CAS and its tally, and commit.go the change of several words. spare.go has the way from Retired
// straight to Live, and orphan.go the way by which other peers free what a guard has retired.

import (
	"time"

	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Guard is a Record that we own. One goroutine uses it at a time.
type Guard struct {
	*Record
	// IsThorough asks Finalize to do all of its work at once.
	IsThorough   bool
	Tally        *Tally        // nil in a pool's guard
	ofObject     *objectRecord // likewise
	at           Ptr[Record]
	domain       *Domain
	allocated    [blocksPerStep]allocation // what the allocating intents name
	commit       Commit
	met          commitView    // another guard's commit, while commitHazard protects it
	waited       time.Duration // for other guards' commits, in this call
	spending     Spending      // of this call
	stamp        Stamp         // the last stamp that it has given out
	spares       spares
	retiredBytes shm.Size     // since the last scan, counting each block as at least minRetiredSize
	scanAfter    shm.Size     // how many retired bytes make a scan due, if that is more than scanBytes
	orphans      []Ptr[Block] // the orphans that it has made, until a scan finds them unprotected
	hazardous    []Ptr[Block] // what the last scan found protected, in order
}

// Env returns the segment's memory, heap and peers.
func (g *Guard) Env() *Env { return g.domain.Env }

func (g *Guard) state(status heap.Status) heap.State { return heap.GuardedState(status, g.at.Offset()) }

// CountOwnedGuards returns how many guards of g's domain have an owner.
func (g *Guard) CountOwnedGuards() (n int) {
	for _, r := range g.domain.Guards.All(g.domain.Mem) {
		if r.owner.Load() != 0 {
			n++
		}
	}
	return n
}

// CopyHazard protects, in a higher slot, a block that is protected already.
func (g *Guard) CopyHazard(slot int, block Ptr[Block]) { g.hazards[slot].StoreRelease(block) }

// Protects reports whether any slot holds block. It is false for zero.
func (g *Guard) Protects(block Ptr[Block]) bool {
	for slot := range g.hazards {
		if block != 0 && g.Hazard(slot) == block {
			return true
		}
	}
	return false
}

// Protect returns the block that link points to, protected in a slot. The link
// must lie in a root, and point only to linked blocks. Protect repeats only when the link has changed.
func Protect[T any](g *Guard, slot int, link *Link[T]) Ptr[T] {
	for {
		p := link.Load()
		g.SetHazard(slot, p.Block())
		if link.Load() == p {
			return p
		}
	}
}

// Finish ends an operation: it clears the hazards, discards the blocks that were not
// linked, and frees retired blocks if enough have gathered.
func (g *Guard) Finish() {
	if g.commit.record != nil {
		g.commit.End()
	}
	if g.allocated[0].block|g.allocated[1].block != 0 {
		g.Discard()
	}
	g.ClearHazard(0)
	g.ClearHazard(1)
	g.ClearHazard(2)
	g.ClearHazard(Slots - 1)
	g.RenewPatience()
	g.RenewBudget()
	g.ScanIfDue()
}

// KeepOnly prepares for a long callback. It protects just one block, in the last slot, and scans if a scan is due,
// since maintenance cannot use the guard during the callback. The block is zero, or is protected already.
func (g *Guard) KeepOnly(block Ptr[Block]) {
	g.CopyHazard(Slots-1, block)
	for slot := range Slots - 1 {
		g.ClearHazard(slot)
	}
	g.ScanIfDue()
}

// Release gives the guard up, with nothing on its retired list. It is the caller's last access to the domain.
func (g *Guard) Release() {
	g.commitHazard.StoreRelease(0) // which a death or damage may have left
	g.Finish()
	g.OrphanProtected()
	g.owner.Store(0)
}
