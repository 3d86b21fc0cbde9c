package transport

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/sys"
)

const (
	// Polling goes on without a break for this long after any activity: long
	// enough for the largest frame to cross TCP, whose progress cannot be seen.
	busyPollTime = time.Millisecond
	// After that, each sleep is the idle time so far divided by backoffDivisor, which bounds the
	// delay that sleeping adds. At maxBackoff an idle rank costs little.
	backoffDivisor = 8
	minBackoff     = 50 * time.Microsecond
	maxBackoff     = 10 * time.Millisecond

	// Go's monitor thread (sysmon) preempts a goroutine that has run for 10 ms, and
	// then wakes thousands of times a second. A poller avoids that by yielding sooner.
	timeSlice = 8 * time.Millisecond

	// Ranks may outnumber cores, so a poller calls sched_yield once in yieldSeldom polls. If the
	// last call took more than slowYield, another thread must have wanted the core, and the poller
	// then yields once in yieldOften polls.
	yieldSeldom, yieldOften = 64, 4
	slowYield               = 8 * time.Microsecond

	// A yield that takes over lostSlice has given a time slice to a process that computes. After
	// two such yields within lossGap, the poller does not yield for napSpell. Instead it naps,
	// since a sleeper preempts that process, but only once it has waited for longer than the other
	// side's nap.
	lostSlice = 500 * time.Microsecond
	lossGap   = 5 * time.Millisecond
	napSpell  = 100 * time.Millisecond
	napAfter  = 4 * minBackoff

	// A rank whose callers have polled this recently is taken to be in a run of calls.
	callGap = 200 * time.Microsecond

	// The values of a doorbell.
	awake, asleep = 0, 1
)

// polling is what decides who polls, and how often.
type polling struct {
	lastActive    atomic.Int64  // the clock at the last markActive
	lastCall      atomic.Int64  // the clock when a caller last began to poll
	lastLoss      atomic.Int64  // the clock when a sched_yield last lost a time slice
	napUntil      atomic.Int64  // the clock until which naps replace sched_yield
	lastYield     atomic.Int64  // the clock when yieldIfDue last yielded
	wakeUp        chan struct{} // ends a sleep on a Go timer, as the doorbell ends a sleep on the futex
	serving       atomic.Bool   // requests may come at any time
	spinning      atomic.Bool   // a caller is polling
	coreContended atomic.Bool   // the last sched_yield let another thread run
	parked        atomic.Int32  // callers that rely on somebody else to poll
	answering     atomic.Int32  // requests that are being answered by goroutines
}

var clockStart = time.Now()

func clock() time.Duration { return time.Since(clockStart) }

// Serve makes the endpoint look for requests from now on.
func (e *Endpoint) Serve() {
	e.serving.Store(true)
	e.markActive()
}

// markActive notes activity, so that the endpoint polls without a break for a while.
func (e *Endpoint) markActive() {
	e.lastActive.Store(int64(clock()))
	e.wakePoller()
}

// wakePoller ends either kind of sleep. Another rank may have cleared the doorbell during a sleep
// on a timer.
func (e *Endpoint) wakePoller() {
	e.ring(e.Rank)
	select {
	case e.wakeUp <- struct{}{}:
	default:
	}
}

// ring wakes the poller of a rank of this node, if it is asleep.
func (e *Endpoint) ring(rank int) {
	if doorbell := e.Doorbell(rank); doorbell != nil && doorbell.Load() == asleep && doorbell.Swap(awake) == asleep {
		sys.FutexWake(doorbell.Futex())
	}
}

// relax is the step between two polls. It keeps the thread unless a goroutine may need it, since a
// goroutine that computes would not give it back for 10 ms.
func (e *Endpoint) relax(polls int) {
	if e.needsYield.Load() && e.needsYield.Swap(false) || polls%yieldSeldom == 0 && e.answering.Load() > 0 {
		runtime.Gosched()
	} else if polls%yieldSeldom == 0 || polls%yieldOften == 0 && e.coreContended.Load() {
		e.offerCore()
	}
}

// offerCore lets another thread run on this core, if any thread wants to.
func (e *Endpoint) offerCore() {
	before := clock()
	if before < time.Duration(e.napUntil.Load()) {
		if waited := before - time.Duration(max(e.lastActive.Load(), e.lastCall.Load())); waited > napAfter {
			doorbell := e.Doorbell(e.Rank)
			sys.FutexWait(doorbell.Futex(), uint32(doorbell.Load()), minBackoff)
		}
		return
	}
	sys.Yield()
	e.recordYield(before, clock())
}

func (p *polling) recordYield(began, ended time.Duration) {
	took := ended - began
	p.coreContended.Store(slowYield < took && took <= lostSlice)
	if took <= lostSlice {
		return
	}
	previous := time.Duration(p.lastLoss.Swap(int64(ended)))
	if previous != 0 && began-previous < lossGap {
		p.napUntil.Store(int64(ended + napSpell))
	}
}

// yieldIfDue lets other goroutines run, if it is time.
func (e *Endpoint) yieldIfDue(now time.Duration) {
	if now-time.Duration(e.lastYield.Load()) > timeSlice {
		e.lastYield.Store(int64(now))
		runtime.Gosched()
	}
}

// Await takes a token from done. One caller at a time polls for it, briefly; after that, callers
// park and leave the polling to the goroutine in run.
func (e *Endpoint) Await(ctx context.Context, done chan struct{}) error {
	now := clock()
	e.yieldIfDue(now)
	if e.spinning.CompareAndSwap(false, true) {
		e.lastCall.Store(int64(now))
		e.spin(done, now+busyPollTime)
		e.spinning.Store(false)
		if e.parked.Load() > 0 {
			e.markActive()
		}
	}
	select {
	case <-done:
		return nil
	default:
	}
	e.parked.Add(1)
	defer e.parked.Add(-1)
	e.markActive()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.life.Done():
		return context.Cause(e.life)
	}
}

func (e *Endpoint) spin(done chan struct{}, until time.Duration) {
	for polls := 1; ; polls++ {
		e.poll()
		if len(done) > 0 || polls%yieldOften == 0 && clock() > until {
			return
		}
		e.relax(polls)
	}
}

// run polls whenever no caller does.
func (e *Endpoint) run() {
	doorbell := e.Doorbell(e.Rank)
	var lastScan time.Duration
	for polls := 1; e.life.Err() == nil; polls++ {
		now := clock()
		if now-lastScan > maxBackoff && e.parked.Load() > 0 {
			lastScan = now
			e.failCallsToDead()
		}
		switch idle := now - time.Duration(e.lastActive.Load()); {
		case idle < busyPollTime && e.spinning.Load():
			sys.FutexWait(doorbell.Futex(), awake, minBackoff)
		case idle < busyPollTime || idle < 2*maxBackoff && e.sending():
			e.poll()
			e.relax(polls)
			e.yieldIfDue(now)
		default:
			e.backOff()
		}
	}
}

func (e *Endpoint) sending() (unfinished bool) {
	_ = e.WithWire(func() error {
		unfinished = e.Wire.Sending()
		return nil
	})
	return unfinished
}

// backOff sleeps unless there is work. It sets the doorbell and then polls, so each frame is either
// seen or rings the doorbell. If a caller is polling, backOff leaves the poll to that caller. It
// then sleeps only briefly, since the caller stops at its own reply.
func (e *Endpoint) backOff() {
	doorbell := e.Doorbell(e.Rank)
	doorbell.Store(asleep)
	defer doorbell.Store(awake)
	leftToCaller := e.spinning.Load()
	if !leftToCaller && e.pollInTurn() {
		return
	}
	idle := clock() - time.Duration(e.lastActive.Load())
	if idle < busyPollTime || e.life.Err() != nil {
		return
	}
	// After each system call that blocks, sysmon wakes about a hundred times. That would disturb
	// callers that poll, and hundreds of idle ranks would fill a core with it. So such ranks sleep
	// on a Go timer.
	isCalling := leftToCaller || e.spinning.Load() || clock()-time.Duration(e.lastCall.Load()) < callGap
	length := min(idle/backoffDivisor, maxBackoff)
	switch {
	case !e.serving.Load() && e.parked.Load() == 0 && !e.sending():
		e.sleepOnTimer(isync.UntilTick())
	case isCalling:
		e.sleepOnTimer(length)
	case e.OneNode && e.parked.Load() == 0:
		sys.FutexWait(doorbell.Futex(), asleep, isync.MaxSleep)
	default:
		sys.FutexWait(doorbell.Futex(), asleep, length)
	}
}

func (e *Endpoint) sleepOnTimer(length time.Duration) {
	select {
	case <-e.wakeUp:
	case <-time.After(length):
	}
}
