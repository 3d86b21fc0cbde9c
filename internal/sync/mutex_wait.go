package sync

// An owner that unlocks and locks again at once always beats a waiter who must first wake
// up. So a Lock that has waited for starvationTime is starving, and sets the hint in the
// mutex's eventcount. While a hint stands, only those who are starving take the mutex.
//
// The hint decides who tries, never who owns: so exclusion does not depend on it.
//
// Nobody waits for the hint's setter. A Lock defers only until it is starving itself, and
// sleeps no longer than that. When it ends, it clears the hint that it set or that it found
// at its start. So a hint left by a dead or stopped waiter costs starvationTime once, and so
// does one made by a carry from the low half. Hints differ, so that a Lock clears no later
// one, whose setter would have to start again.
//
// Changing the hint can make an unlocker's notifying CAS fail. The sleepers' bit then stays
// set, and no wake-up is lost, since whoever changed the hint does one of these:
//
//   - It looks at the mutex next, and takes it if it is free.
//   - It holds the mutex, and will notify when it unlocks.
//   - It gives up, and notifies.
//
// If it dies first, the sleepers are delayed by one bounded sleep, as by a dead unlocker.

import (
	"context"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// starvationTime is long beside a wake-up, so that the mutex seldom lies idle for one.
const starvationTime = time.Millisecond

// locker is a Lock that has to wait.
type locker struct {
	Waiter
	mutex *Mutex
	began time.Time
	hint  uint32 // the one to clear at the end, or zero
}

// lockSlow waits for m, in which the caller found this hint. unlocked is m's eventcount.
func (l *Local) lockSlow(ctx context.Context, m *Mutex, unlocked *EventCount, hint uint32) (ownerDied bool, err error) {
	const gap = 32 // keeps a spinning waiter off the owner's cache line for about a microsecond
	w := locker{Waiter: Waiter{Queue: l.joinWaitQueue(unlocked)}, mutex: m, began: time.Now(), hint: hint}
	defer l.leaveWaitQueue(unlocked)
	defer w.Done()
	if hint != 0 {
		w.Limit = starvationTime
	}
	for {
		if err := w.Pause(ctx, gap); err != nil {
			l.giveUp(&w)
			return false, l.segment.Wrap(err)
		}
		call, err := l.Calls.Acquire()
		if err != nil {
			return false, l.segment.Wrap(err)
		}
		locked, ownerDied := l.lookAtMutex(&w)
		call.Release()
		if locked {
			return ownerDied, nil
		}
	}
}

// lookAtMutex takes the mutex if it can and may, and otherwise prepares the next pause.
func (l *Local) lookAtMutex(w *locker) (locked, ownerDied bool) {
	m := w.mutex
	untilStarving := starvationTime - w.waited()
	w.Limit = 0
	switch {
	case untilStarving <= 0:
		w.SkipSpin() // beside a busy process, each yield costs a time slice
		w.setHint()
	case m.unlocked.hint() != 0:
		w.standBack(untilStarving)
		return false, false
	}
	w.Arm()
	locked, ownerDied = l.tryLock(m, w.AboutToPark())
	if locked {
		w.clearHint()
	}
	return locked, ownerDied
}

func (w *locker) waited() time.Duration {
	switch {
	case !shm.Simulated:
		return time.Since(w.began)
	case w.sleptAsLead: // the scheduler's runs must not depend on the clock
		return starvationTime
	}
	return 0
}

// standBack leaves the mutex to those who are starving, for at most limit.
func (w *locker) standBack(limit time.Duration) {
	w.SkipSpin()
	w.Limit = limit
	w.Arm()
	if w.sleptAsLead && w.mutex.owner.Load() == 0 {
		sys.FutexWakeOne(w.mutex.unlocked.word.Futex()) // we may have been woken in their place
	}
}

// setHint sets a hint, unless one stands or the mutex is free. The count makes it differ from the last.
func (w *locker) setHint() {
	unlocked := &w.mutex.unlocked
	if w.mutex.owner.Load() == 0 {
		return
	}
	hint := uint32(unlocked.word.Load()) | 1
	if unlocked.changeHint(0, hint) {
		w.hint = hint
	}
}

func (w *locker) clearHint() bool { return w.hint != 0 && w.mutex.unlocked.changeHint(w.hint, 0) }

// giveUp clears the hint of a Lock that has failed, unless the segment is closed.
func (l *Local) giveUp(w *locker) {
	call, err := l.Calls.Acquire()
	if err != nil {
		return
	}
	if w.clearHint() {
		w.mutex.unlocked.NotifyOne()
	}
	call.Release()
}
