package sync

// How waiters for a lock are kept from starving. A lock is a mutex, or any permit of a semaphore.
//
// A holder that releases the lock and takes it again at once always beats a waiter who must first wake up. So a
// contender that has waited for StarvationTime is starving, and sets the hint in the lock's eventcount. While a hint
// stands, only starving contenders take the lock.
//
// The hint decides who tries, never who holds: so exclusion does not depend on it.
//
// Nobody waits for the hint's setter. A contender defers only until it is starving itself, and sleeps no longer than
// that. When its wait ends, it clears the hint that it set or that it found at its start. So a hint left by a dead or
// stopped waiter costs StarvationTime once, and so does a hint made by a carry from the eventcount's low half. Each
// hint has its own value, so that a contender clears no later hint, whose setter would have to start again.
//
// Changing the hint can make a releaser's notifying CAS fail. The sleepers' bit then stays
// set, and no wake-up is lost, since whoever changed the hint does one of these:
//
//   - It looks at the lock next, and takes it if it is free.
//   - It holds the lock, and will notify when it releases. If a semaphore has another permit free, it notifies now.
//   - It gives up, and notifies.
//
// If whoever changed the hint dies first, the sleepers are delayed by one bounded sleep, as
// they are by a dead releaser.

import (
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// StarvationTime is much longer than a wake-up, so that a lock seldom lies idle while a starving waiter wakes.
const StarvationTime = time.Millisecond

// ContenderGap is the gap that a contender passes to Wait. It keeps a spinning waiter off the holder's cache
// line for about a microsecond.
const ContenderGap = 32

// Contender is a call that has to wait for a lock. Its own methods need the lock's memory mapped.
//
//	defer c.Done()
//	for {
//		if c.Wait(ctx, ContenderGap) fails { c.GiveUp(); return }
//		if c.MayTry(isFree) and the try succeeds { c.Won(); return }
//	}
type Contender struct {
	Waiter
	began time.Time
	hint  Hint // the hint to clear at the end, or zero
}

// NewContender begins the wait of a call that has found this hint in the queue's eventcount.
func NewContender(queue *WaitQueue, found Hint) Contender {
	c := Contender{Waiter: Waiter{Queue: queue}, began: time.Now(), hint: found}
	if found != 0 {
		c.Limit = StarvationTime
	}
	return c
}

// MayTry prepares the next Wait, and reports whether the caller may first try to take the lock.
func (c *Contender) MayTry(isFree func() bool) bool {
	untilStarving := StarvationTime - c.waited()
	c.Limit = 0
	switch {
	case untilStarving <= 0:
		c.SkipSpin() // beside a busy process, each yield costs a time slice
		c.setHint(isFree)
	case c.Queue.count.Hint() != 0:
		c.standBack(untilStarving, isFree)
		return false
	}
	c.Arm()
	return true
}

func (c *Contender) waited() time.Duration {
	switch {
	case !shm.Simulated:
		return time.Since(c.began)
	case c.sleptAsLead: // the scheduler's runs must not depend on the clock
		return StarvationTime
	}
	return 0
}

// standBack leaves the lock to the starving contenders, for at most limit.
func (c *Contender) standBack(limit time.Duration, isFree func() bool) {
	c.SkipSpin()
	c.Limit = limit
	c.Arm()
	if c.sleptAsLead && isFree() {
		sys.FutexWakeOne(c.Queue.count.word.Futex()) // we may have been woken in place of a starving contender
	}
}

// setHint sets a hint, unless a hint stands or the lock is free. The eventcount's count makes the hint
// differ from the last hint.
func (c *Contender) setHint(isFree func() bool) {
	count := c.Queue.count
	if isFree() {
		return
	}
	hint := Hint(count.word.Load()) | 1
	if count.changeHint(0, hint) {
		c.hint = hint
	}
}

// Won clears the hint of a contender that has taken the lock.
func (c *Contender) Won() {
	if c.hint != 0 {
		c.Queue.count.changeHint(c.hint, 0)
	}
}

// GiveUp clears the hint of a contender that has failed.
func (c *Contender) GiveUp() { c.Queue.count.DropHint(c.hint) }
