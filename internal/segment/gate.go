package segment

// A Gate stops one attachment's writes to the segment, for a backup. pause.go says when.
//
// The library writes only while it has a per-call context or a GatedMutex, or is in a section, which lasts from Enter
// to Leave. The exceptions are the peer's own slot and the words of usage.go and pause.go, which a restore sets anew.
//
// Invariant: while the gate is sealed no section is open, and no call that has a context can write.
//
//	open --shut--> shut: calls drain --trySeal--> sealed --open--> open
//
// Sealing begins with one CAS that finds no open section, and keeps new sections out. Then the gate
// freezes each context by a CAS, so that no call can take it. If a call has a context, the gate undoes
// the seal, and tries again later.
//
// Calls nest: a call that has a context may need a second context, or a section. So Enter waits only at a sealed gate,
// where no call is in progress. Calls drain because new calls first give way at a gate that is shut. Giving way is only
// a courtesy, and lasts for a bounded time, since a nested call made by a user's codec looks like a new call.

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/shm"
)

// Lender is a pool of per-call contexts, or a lock that acts like a pool. None of its methods waits.
type Lender interface {
	// Bar sends each later call to the gate, and reports whether any context was not barred before.
	Bar() (isNew bool)
	// Freeze keeps the contexts from being taken. It reports false if a context is not barred, or its call may write.
	Freeze() bool
	// Thaw undoes Freeze, even a Freeze that has failed.
	Thaw()
	// Unbar undoes Bar.
	Unbar()
}

// Gate is open at first. One goroutine at a time shuts, seals and opens it.
type Gate struct {
	state atomic.Int64 // the number of open sections, above two flags

	mu       sync.Mutex // held while the flags change, and guards the rest
	lenders  map[Lender]struct{}
	opened   chan struct{} // closed when the gate opens
	shutAt   time.Time
	timeShut time.Duration // in all, before shutAt
}

const (
	isShut = 1 << iota
	isSealed
	oneSection
)

// Add puts a lender behind the gate. The caller must be in a section, unless nobody else can see the segment.
func (g *Gate) Add(l Lender) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lenders == nil {
		g.lenders = map[Lender]struct{}{}
	}
	g.lenders[l] = struct{}{}
}

// Remove undoes Add.
func (g *Gate) Remove(l Lender) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.lenders, l)
}

// Enter begins a section, and waits while the gate is sealed.
func (g *Gate) Enter() {
	for g.state.Add(oneSection)&isSealed != 0 {
		g.Leave()
		g.await(isSealed, nil)
	}
}

// Leave ends a section.
func (g *Gate) Leave() { g.state.Add(-oneSection) }

// GiveWay waits a while if the gate is shut. It precedes the Enter of a call that is not known
// to be inside another call.
func (g *Gate) GiveWay() {
	if g.state.Load()&isShut != 0 {
		g.await(isShut, time.After(g.untilNextRound()))
	}
}

// untilNextRound returns for how long calls give way. The waiting calls go on together, in rounds that are
// ever further apart. So between two rounds there comes an instant with no call, however many calls there
// are and however long they take.
func (g *Gate) untilNextRound() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	round, shutFor := 10*time.Millisecond, time.Since(g.shutAt)
	for round <= shutFor {
		round *= 2
	}
	return round - shutFor
}

// await waits until the gate opens or the time is up, if a flag is set.
func (g *Gate) await(flag int64, timeUp <-chan time.Time) {
	g.mu.Lock() // waits out a seal that trySeal is about to undo
	isSet, opened := g.state.Load()&flag != 0, g.opened
	g.mu.Unlock()
	switch {
	case !isSet:
	case shm.Simulated:
		nap(0)
	default:
		select {
		case <-opened:
		case <-timeUp:
		}
	}
}

// TimeShut returns for how long the gate has been shut, in all.
func (g *Gate) TimeShut() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state.Load()&isShut == 0 || shm.Simulated {
		return g.timeShut
	}
	return g.timeShut + time.Since(g.shutAt)
}

func (g *Gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opened, g.shutAt = make(chan struct{}), time.Now()
	g.state.Or(isShut)
}

// trySeal seals a gate that is shut, unless a call is in progress.
func (g *Gate) trySeal() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	hasBarred := false
	for l := range g.lenders {
		hasBarred = l.Bar() || hasBarred
	}
	if hasBarred && !shm.Simulated {
		fenceAllThreads()
	}
	if !g.state.CompareAndSwap(isShut, isShut|isSealed) {
		return false
	}
	for l := range g.lenders {
		if !l.Freeze() {
			g.unseal()
			return false
		}
	}
	return true
}

// fenceAllThreads is a full barrier in each goroutine, so that the fast paths need no barrier. It works because reading
// the memory statistics stops the world.
func fenceAllThreads() { runtime.ReadMemStats(new(runtime.MemStats)) }

func (g *Gate) unseal() {
	for l := range g.lenders {
		l.Thaw()
	}
	g.state.And(^isSealed)
}

func (g *Gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unseal()
	for l := range g.lenders {
		l.Unbar()
	}
	if !shm.Simulated {
		g.timeShut += time.Since(g.shutAt)
	}
	g.state.And(^isShut)
	close(g.opened)
}
