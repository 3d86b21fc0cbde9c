package offptr

// What a call does when it meets a staged word. commit.go has the argument. Any guard will do, even a read-only guard:
// each has a hazard for a commit's record, besides its slots.

import (
	"runtime"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// A writer waits at least firstPatience for a commit's decision. In all, one call waits for about longestPatience.
const (
	firstPatience   = 20 * time.Microsecond
	longestPatience = 5 * time.Millisecond
)

func asCounter[T ~uint64](word *shm.Word[T]) *shm.Counter {
	return (*shm.Counter)(unsafe.Pointer(word))
}

// Read returns the value of a word that commits change. It never waits.
func Read[T ~uint64](g *Guard, word *shm.Word[T]) T {
	value := uint64(word.Load())
	if value > Staged {
		value, _ = g.readThrough(asCounter(word), value)
	}
	return T(value)
}

// ReadUnlessStaged is Read for a word that StageForGood changes. It reports false while such a commit is undecided.
func ReadUnlessStaged[T ~uint64](g *Guard, word *shm.Word[T]) (_ T, ok bool) {
	value, isUndecided := g.readThrough(asCounter(word), uint64(word.Load()))
	return T(value), !isUndecided
}

// readThrough returns the value that a staged word stands for. It repeats only when a commit has been decided.
func (g *Guard) readThrough(word *shm.Counter, seen uint64) (value uint64, isUndecided bool) {
	for ; IsStaged(seen); seen = word.Load() {
		v := g.meet(word, seen)
		if v == nil {
			continue
		}
		old, outcome := v.placeOf(seen).old.Load(), v.outcome()
		if outcome == undecided {
			g.commitHazard.StoreRelease(0)
			return old, true
		}
		g.resolveMet(word, seen, outcome)
	}
	return seen, false
}

// meet protects the record that a word names, and returns the record. It returns nil if the word has changed.
func (g *Guard) meet(word *shm.Counter, seen uint64) *commitView {
	return g.meetRecord(recordOf(seen), word, seen)
}

// meetRecord is meet for any word that names a record. The hazard keeps the record from being freed, which makes it
// safe to mark. The mark keeps the record's owner from using it for another commit.
func (g *Guard) meetRecord(at Ptr[commitRecord], word *shm.Counter, seen uint64) *commitView {
	g.commitHazard.Store(at.Block())
	if word.Load() == seen {
		at.Deref(g.domain.Mem).isMet.Store(1)
		if word.Load() == seen {
			g.met = g.domain.viewCommit(at)
			return &g.met
		}
	}
	g.commitHazard.StoreRelease(0)
	return nil
}

// resolveMet resolves a word of the commit that meet has returned, and lets go of the record.
func (g *Guard) resolveMet(word *shm.Counter, seen uint64, outcome status) {
	g.met.placeOf(seen)
	g.met.resolve(indexOfPlace(seen), outcome)
	if word.Load() == seen {
		fault.Corrupt("the commit at %#x does not resolve a word that names it", g.met.at)
	}
	g.commitHazard.StoreRelease(0)
}

// Settle is Read for a writer: it returns a value that the word has had, and that is not staged. It returns a staged
// value only if the guard is making a commit that has staged the word itself, or has been aborted.
func Settle[T ~uint64](g *Guard, word *shm.Word[T]) T {
	for {
		seen := word.Load()
		if !IsStaged(seen) || g.commit.names(uint64(seen)) || !g.settleOnce(asCounter(word), uint64(seen)) {
			return seen
		}
	}
}

// settleOnce sees to it that a word no longer has the staged value seen. It gives up if the guard's own commit is
// aborted meanwhile, so that of two commits which wait for each other, one goes on.
func (g *Guard) settleOnce(word *shm.Counter, seen uint64) (settled bool) {
	v := g.meet(word, seen)
	if v == nil {
		return true
	}
	g.awaitDecision(v)
	if g.isAborted() {
		g.commitHazard.StoreRelease(0)
		return false
	}
	g.resolveMet(word, seen, v.abortIfUndecided())
	return true
}

func (g *Guard) isAborted() bool { return g.commit.record != nil && g.commit.IsAborted() }

// RenewPatience begins a call that may wait for commits. Finish renews the patience for the next call.
func (g *Guard) RenewPatience() { g.waited = 0 }

// awaitDecision waits for as long as the commit's owner has asked, or the call's patience lasts.
func (g *Guard) awaitDecision(v *commitView) {
	asked := time.Duration(min(v.record.patience.Load(), nanoseconds(longestPatience)))
	patience := max(min(asked, longestPatience-g.waited), firstPatience)
	g.waited += waitUntil(patience, func() bool { return v.outcome() != undecided || g.isAborted() })
}

// waitUntil polls a condition for some time at most, and returns how long that took.
func waitUntil(patience time.Duration, isDone func() bool) (waited time.Duration) {
	const nap = 50 * time.Microsecond // the commit's owner may need this core
	if shm.Simulated {
		return 0
	}
	for watch := shm.StartStopwatch(); waited < patience && !isDone(); waited = watch.Elapsed() {
		switch {
		case waited < firstPatience:
			shm.Spin(4)
		case waited < 2*nap:
			runtime.Gosched()
		default:
			watch.Sleep(nap)
		}
	}
	return waited
}
