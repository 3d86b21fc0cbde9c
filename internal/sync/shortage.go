package sync

// How a call waits when its pool has no context to lend, and the segment has no room for another.
//
// Release notifies nobody, so that it stays a single store. A waiting call therefore polls the pool. It waits only
// for other calls of this process, and gives up once no context has changed hands for ContextPatience.

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// ContextPatience bounds the wait for a context when no more can be made and no context changes hands. The calls
// that have the contexts may be the caller's own callers.
const ContextPatience = 5 * time.Second

// IsShortage reports whether an error of Acquire means that no context can be added now.
func IsShortage(err error) bool {
	return errors.Is(err, fault.ErrNoSpace) || errors.Is(err, fault.ErrBusy)
}

// shortage is what the calls that search one pool for a context share.
type shortage struct {
	handovers atomic.Uint64                 // how many searches have ended with a context
	waiters   atomic.Int64                  // how many searches are between two looks
	closing   atomic.Pointer[chan struct{}] // made by the first search that sleeps; wakeWaiters takes it away and closes it
	failure   atomic.Pointer[growthFailure] // nil, unless the last attempt to add a context has failed
}

// growthFailure is a failed attempt to add a context. An attempt is slow, since it looks everywhere for memory,
// so its failure stands for a while.
type growthFailure struct {
	err   error
	until time.Time
}

// standingError returns nil unless a failure still stands.
func (s *shortage) standingError() error {
	if last := s.failure.Load(); last != nil && time.Now().Before(last.until) && !shm.Simulated {
		return last.err
	}
	return nil
}

// beginAttempt precedes an attempt to add a context. It makes a recent failure stand during the attempt, so that
// the other searches do not wait for the attempt, and go on looking for idle contexts.
func (s *shortage) beginAttempt() (start time.Time) {
	const longestAttempt = time.Second
	start = time.Now()
	if last := s.failure.Load(); last != nil && start.Sub(last.until) < longestAttempt {
		s.failure.Store(&growthFailure{last.err, start.Add(longestAttempt)})
	}
	return start
}

// endAttempt records the result of an attempt. A failure stands for several times as long as the attempt took.
func (s *shortage) endAttempt(start time.Time, err error) {
	const standsAtLeast, standsPerTaken = 10 * time.Millisecond, 4
	if !IsShortage(err) {
		s.failure.Store(nil)
		return
	}
	s.failure.Store(&growthFailure{err, time.Now().Add(max(standsAtLeast, standsPerTaken*time.Since(start)))})
}

// awaitMaintenance waits for maintenance to give a context back. It only yields, unless many calls are waiting:
// a crowd that yielded would keep maintenance from its turn.
func (s *shortage) awaitMaintenance(isClosed *atomic.Bool) {
	const few = 8
	start, isCrowd := time.Now(), s.waiters.Add(1) > few
	runtime.Gosched()
	s.waiters.Add(-1)
	// On a fake clock a sleep would never end, if another goroutine wanted a lock that the caller holds.
	if isCrowd && time.Since(start) > 0 {
		s.awaitNextLook(isClosed)
	}
}

// awaitNextLook sleeps until the next look, unless the pool is closed. The more calls are waiting, the longer
// each sleeps, since their looks must not take the cores from the calls that have the contexts.
func (s *shortage) awaitNextLook(isClosed *atomic.Bool) {
	const betweenLooks = 100 * time.Microsecond // of all the waiters together
	waiters := s.waiters.Add(1)
	defer s.waiters.Add(-1)
	if s.closing.Load() == nil {
		s.closing.CompareAndSwap(nil, new(make(chan struct{})))
	}
	closing := s.closing.Load()
	if isClosed.Load() { // or else wakeWaiters will find that channel
		return
	}
	select {
	case <-time.After(time.Duration(waiters) * betweenLooks):
	case <-*closing: // Close may be waiting for us on a lock, and a fake clock stands still meanwhile
	}
}

// wakeWaiters ends every sleep, after the pool has been marked as closed.
func (s *shortage) wakeWaiters() {
	if closing := s.closing.Swap(nil); closing != nil {
		close(*closing)
	}
}
