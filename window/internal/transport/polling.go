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
	// After that each sleep is the idle time so far divided by this, which bounds
	// the delay that it adds. At maxBackoff an idle rank costs little.
	backoffDivisor = 8
	minBackoff     = 50 * time.Microsecond
	maxBackoff     = 10 * time.Millisecond

	// Go's monitor thread (sysmon) preempts a goroutine that has run for 10 ms, and
	// then wakes thousands of times a second. A poller avoids that by yielding sooner.
	timeSlice = 4 * time.Millisecond

	// Ranks may outnumber cores, so a poller calls sched_yield once in yieldSeldom
	// polls. If the last call took more than slowYield, another thread must have
	// wanted the core, and it does so once in yieldOften.
	yieldSeldom, yieldOften = 64, 4
	slowYield               = 8 * time.Microsecond

	// The values of a doorbell.
	awake, asleep = 0, 1
)

// polling is what decides who polls, and how often.
type polling struct {
	lastActive    atomic.Int64  // the clock at the last markActive
	lastYield     atomic.Int64  // the clock when yieldIfDue last yielded
	wakeUp        chan struct{} // ends a sleep on a Go timer, as the doorbell ends one on the futex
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
	e.ring(e.Rank)
}

// ring wakes the poller of a rank of this node, if it is asleep.
func (e *Endpoint) ring(rank int) {
	if doorbell := e.Doorbell(rank); doorbell != nil && doorbell.Load() == asleep && doorbell.Swap(awake) == asleep {
		sys.FutexWake(doorbell.Futex())
		if rank == e.Rank {
			select {
			case e.wakeUp <- struct{}{}:
			default:
			}
		}
	}
}

// relax is the step between two polls. It keeps the thread unless a goroutine may
// need it, since one that computes would not give it back for 10 ms.
func (e *Endpoint) relax(polls int) {
	if e.needsYield.Load() && e.needsYield.Swap(false) || polls%yieldSeldom == 0 && e.answering.Load() > 0 {
		runtime.Gosched()
	} else if polls%yieldSeldom == 0 || polls%yieldOften == 0 && e.coreContended.Load() {
		before := clock()
		sys.Yield()
		e.coreContended.Store(clock()-before > slowYield)
	}
}

// yieldIfDue lets other goroutines run, if it is time.
func (e *Endpoint) yieldIfDue(now time.Duration) {
	if now-time.Duration(e.lastYield.Load()) > timeSlice {
		e.lastYield.Store(int64(now))
		runtime.Gosched()
	}
}

// Await takes a token from done. One caller at a time polls for it, briefly;
// after that, callers park and leave the polling to run.
func (e *Endpoint) Await(ctx context.Context, done chan struct{}) error {
	now := clock()
	e.yieldIfDue(now)
	if e.spinning.CompareAndSwap(false, true) {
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

// backOff sleeps unless there is work. The doorbell is set first, so no ring is missed.
func (e *Endpoint) backOff() {
	doorbell := e.Doorbell(e.Rank)
	doorbell.Store(asleep)
	defer doorbell.Store(awake)
	// A transport may need one poll to take a frame in and another to hand it over.
	for i := 0; i < 2 && !e.spinning.Load(); i++ {
		if e.poll() {
			return
		}
	}
	idle := clock() - time.Duration(e.lastActive.Load())
	if idle < busyPollTime || e.life.Err() != nil {
		return
	}
	length := min(idle/backoffDivisor, maxBackoff)
	expecting := e.serving.Load() || e.parked.Load() > 0 || e.sending()
	if !expecting || e.OneNode && !e.spinning.Load() && e.parked.Load() == 0 {
		length = isync.MaxSleep
	}
	if !e.spinning.Load() {
		sys.FutexWait(doorbell.Futex(), asleep, length)
		return
	}
	// While a caller polls, a thread blocked in a system call would also make sysmon
	// wake often. So sleep on a Go timer.
	select {
	case <-e.wakeUp:
	case <-time.After(length):
	}
}
