package sync

// A waiter spins, then yields, and then sleeps. It looks at its condition after each step.
// yield.go says when it yields, and when it goes straight to sleep.
//
//	spinning --> yielding --> about to park <-----------------------------.
//	                            |  the eventcount is armed before         |
//	                            |  each look from now on                  |
//	                            |                                         |
//	        no leader, or we    +--> leader: in a futex wait of its own, -+  notified, or
//	        are the leader      |    or on a watch (watch.go)             |  timed out
//	                            |          ^                              |
//	                            |          | the leader has resigned      |
//	        another leads       '--> follower: on its batch's channel ----'  the leader has
//	                                                                         ended the batch
//
// Of the waiters that an attachment has on one eventcount, only the leader sleeps on the word. What the other waiters
// do depends on what they wait for:
//
//   - If they want the same thing (a message, the mutex), they stand in line for the
//     lead before their first armed look. Only the leader looks, and when it leaves
//     the next in line leads, arms and looks.
//   - If each has a condition of its own, each arms and looks for itself, and then follows.
//     Followers wait in batches. The leader ends all batches when the word has moved on or a
//     peer has died, and the oldest batch after each of its own sleeps.
//
// Invariant: while any waiter on the eventcount is parked, one of the waiters leads or is about to lead.
//
// No wake-up is lost, then, unless a notifier dies or stops. Such a loss delays a waiter by MaxSleep. Among more than
// looksPerTick idle leaders or followers, it delays a waiter until the death is noticed, or the waiter's turn comes.
//
//   - A leader sleeps only at the value that it armed before its last look.
//   - A follower rereads the word as it joins a batch. So either it sees the change,
//     or the leader, who checks the batches before and after each sleep, sees the batch.
//   - A follower waits for the lead as well as for its batch, so the lead is never left vacant.
//   - A waiter that NotifyOne may have woken, and that leaves without looking, wakes another waiter.
//
// The only shared write is the arming, for which see eventcount.go. So the death of a
// waiter harms nobody, except that it may take with it a wake-up from NotifyOne.

import (
	"context"
	"time"

	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
)

const (
	// MaxSleep is how long a lost wake-up can delay a waiter. It is no shorter because
	// waking an idle Go process can cost a quarter of a millisecond.
	MaxSleep = segment.TickPeriod

	maxSpins = 64 // polls: a few microseconds, enough for a reply from another core
	yields   = 24 // then some tens of microseconds, or the other side's chance to run on this core
	// In a process that is short of threads a sleep holds up other goroutines, so a waiter yields for longer.
	maxExtraYields = 256
)

// uptime is the time since the process started.
type uptime = time.Duration

var processStart = time.Now()

func now() uptime { return time.Since(processStart) }

// UntilTick returns the time to the process's next multiple of MaxSleep. All periodic work in an idle process happens
// on these ticks, so that the process wakes once for all of it.
func UntilTick() time.Duration { return MaxSleep - now()%MaxSleep }

// TickNumber returns how many ticks the process has had.
func TickNumber() int { return int(now() / MaxSleep) }

// Waiter is one call's progress from spinning to sleeping. It is used so:
//
//	defer w.Done()
//	for {
//		w.Arm()
//		if the condition holds { return }
//		w.Wait(ctx, gap)
//	}
type Waiter struct {
	Queue *WaitQueue
	// OwnCondition says that the queue's waiters want different things, so that each waiter must look for itself.
	// Otherwise they stand in line, and only the leader looks.
	OwnCondition bool
	// Spun says that the caller has been through WaitQueue.Spin, and need not spin again.
	Spun bool
	// Limit, unless zero, bounds the next Wait, be it a sleep or a wait in line. A waiter whose condition comes true at
	// a set time must set Limit. A waiter with its own condition must not.
	Limit time.Duration

	steps int // how many calls of Wait there have been
	spins int // how many of the steps are to be spins

	wasShortOfThreads bool  // when the usual yields ran out
	extraYields       int   // how many more yields the waiter then allowed itself
	turns             int64 // how many yields of the thread the process has made during this waiter's yields
	skippedYields     bool  // the waiter has found the machine busy, and has not slept since

	aboutToPark bool   // the next Wait is a sleep
	armed       uint64 // the eventcount's value before the last look
	leading     bool
	sleptAsLead bool   // it has slept since it became the leader
	timedOut    bool   // its last sleep has timed out
	wasWoken    bool   // its last sleep has ended with a wake-up
	watch       *watch // nil, or what stands in for its futex wait

	nextLook <-chan struct{} // for a segment in memory: Pace.NextLook, from before the last look
}

// Arm must precede each look at the condition, while the eventcount's memory is mapped.
func (w *Waiter) Arm() {
	if w.aboutToPark {
		w.arm()
	}
}

func (w *Waiter) arm() {
	w.armed = w.Queue.count.arm()
	if w.Queue.pace != nil {
		w.nextLook = w.Queue.pace.NextLook()
	}
}

// Begun reports whether Wait has been called.
func (w *Waiter) Begun() bool { return w.steps != 0 }

// AboutToPark reports whether the next Wait sleeps. If so, the waiter may have taken the wake-up of a NotifyOne.
func (w *Waiter) AboutToPark() bool { return w.aboutToPark }

// IsIdle reports whether the last sleep has ended with no notification, and no limit is near.
func (w *Waiter) IsIdle() bool { return w.timedOut && (w.Limit == 0 || w.Limit > MaxSleep) }

// SkipSpin makes the next look the last before sleeping, when looks are costly.
func (w *Waiter) SkipSpin() { w.steps, w.extraYields = maxSpins+yields, 0 }

// Wait waits until the condition is worth another look. While it spins, it leaves gap units of shm.Spin between looks.
func (w *Waiter) Wait(ctx context.Context, gap int) error {
	if w.steps == 0 {
		w.begin()
	}
	w.steps++
	switch {
	case w.aboutToPark:
		return w.park(ctx)
	case w.steps <= w.spins:
		shm.Spin(gap)
		return nil
	}
	nth := w.steps - w.spins
	w.aboutToPark = nth > yields+w.extraYields || !w.yield(nth)
	if w.aboutToPark && !w.OwnCondition {
		w.standInLine(ctx)
	}
	return w.Queue.ended(ctx)
}

func (w *Waiter) standInLine(ctx context.Context) {
	if w.Limit == 0 || shm.Simulated {
		w.leading = w.Queue.awaitLead(ctx)
		return
	}
	limited, cancel := context.WithTimeout(ctx, w.Limit)
	defer cancel()
	w.leading = w.Queue.awaitLead(limited)
	w.aboutToPark = w.leading // otherwise the next Wait stands in line again
}

func (w *Waiter) begin() {
	if !w.Spun {
		w.spins = w.Queue.spinning.worth(maxSpins)
	}
	if w.Queue.hasLeader() || shm.Simulated { // the leader has spun in vain
		w.SkipSpin()
	}
}

// Done ends the wait.
func (w *Waiter) Done() {
	if w.steps != 0 && !w.Spun {
		w.Queue.spinning.record(w.steps <= w.spins)
	}
	if w.wasShortOfThreads {
		w.Queue.yielding.record(!w.aboutToPark)
	}
	if w.nextLook != nil {
		w.Queue.pace.NoteWaitOver()
	}
	w.resign()
}

func (w *Waiter) resign() {
	w.withdrawWatch()
	if w.leading {
		w.leading, w.sleptAsLead = false, false
		<-w.Queue.lead
	}
}

// StepAside lets other waiters look, before a waiter that has what it wanted runs a user's callback. The
// eventcount's memory must be mapped.
func (w *Waiter) StepAside() {
	if w.leading {
		w.resign()
		w.Queue.count.NotifyOne()
	}
}

// Requeue sends a leader that has slept in vain to the back of the line, if other waiters are in line.
func (w *Waiter) Requeue() {
	if w.sleptAsLead && w.Queue.inLine.Load() > 0 {
		w.resign()
		w.aboutToPark = false
	}
}
