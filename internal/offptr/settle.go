package offptr

// What a call does that meets a staged word. commit.go has the argument.

import (
	"runtime"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// A staged value is, from the high bits to the low:
//
//	| Staged (1) | the index of its place (27) | the record's offset / 16 (36) |
const (
	// Staged is the flag of a staged value. A word that commits change has it in no other value,
	// but for the flag alone, which names no record.
	Staged = 1 << 63

	recordBits = 36
	blockUnit  = 16
)

func stagedValue(record Ptr[commitRecord], index int) uint64 {
	return Staged | uint64(index)<<recordBits | uint64(record/blockUnit)
}

// Settle sees to it that a word no longer has the staged value in which it was seen. It protects
// the commit's record in a slot. Any guard will do, a read-only one too.
func Settle[T ~uint64](g *Guard, slot int, word *shm.Word[T], seen T) {
	at := Ptr[commitRecord](seen&(1<<recordBits-1)) * blockUnit
	index := int((seen &^ Staged) >> recordBits)
	g.SetHazard(slot, at.Block())
	if word.Load() != seen {
		return
	}
	v := g.domain.viewCommit(at)
	if index >= len(v.places) {
		fault.Corrupt("a word names place %d of the commit at %#x, which has %d", index, at, len(v.places))
	}
	v.awaitDecision()
	v.resolve(g.domain.Mem, index, v.abortIfUndecided())
	if now := word.Load(); now != Staged && now&Staged != 0 && now&(1<<recordBits-1) == seen&(1<<recordBits-1) {
		fault.Corrupt("the commit at %#x does not resolve a word that names it", at)
	}
}

// awaitDecision waits for as long as the commit's owner has asked, or until it has decided.
func (v *commitView) awaitDecision() {
	if shm.Simulated {
		return
	}
	patience := time.Duration(min(v.record.patience.Load(), nanoseconds(longestPatience)))
	for start := time.Now(); v.record.status.Load() == undecided; {
		switch waited := time.Since(start); {
		case waited >= patience:
			return
		case waited > firstPatience:
			runtime.Gosched()
		default:
			shm.Pause(1)
		}
	}
}
