package link

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/wait"
)

const (
	// Polling goes on without a break for this long after a sign of life: long
	// enough for the largest frame to cross TCP, whose progress cannot be seen.
	hot = time.Millisecond
	// After that each nap is this share of the silence so far, which bounds the
	// delay that it adds, up to a length at which an idle rank costs little.
	napShare = 8
	minNap   = 50 * time.Microsecond
	maxNap   = 10 * time.Millisecond

	// Go's monitor thread takes a goroutine that has run for 10 ms off its thread,
	// and then wakes thousands of times a second. Yielding sooner keeps it calm.
	stint = 4 * time.Millisecond

	// Ranks may outnumber cores, so a poller offers its core now and then: seldom,
	// unless the last offer took so long that somebody must have accepted it.
	seldom, often = 64, 4
	accepted      = 8 * time.Microsecond

	awake, asleep = 0, 1
)

// pace is what decides who polls, and how often.
type pace struct {
	stirred  atomic.Int64  // the clock at the last sign of life
	yielded  atomic.Int64  // the clock at the end of the last stint
	roused   chan struct{} // does for Go's timers what the bell does for the kernel's
	serving  atomic.Bool   // requests may come at any time
	spinning atomic.Bool   // a caller is polling
	crowded  atomic.Bool   // the core was wanted when last offered
	parked   atomic.Int32  // callers that rely on somebody else to poll
	waiting  atomic.Int32  // requests that are being answered by goroutines
}

var epoch = time.Now()

func clock() time.Duration { return time.Since(epoch) }

// Serve makes the endpoint look for requests from now on.
func (e *Endpoint) Serve() {
	e.serving.Store(true)
	e.stir()
}

// stir notes a sign of life.
func (e *Endpoint) stir() {
	e.stirred.Store(int64(clock()))
	e.ring(e.Rank)
}

func (e *Endpoint) ring(rank int) {
	if bell := e.Bell(rank); bell != nil && bell.Load() == asleep && bell.Swap(awake) == asleep {
		sys.FutexWake(bell.Futex())
		if rank == e.Rank {
			select {
			case e.roused <- struct{}{}:
			default:
			}
		}
	}
}

// relax is the step between two polls. It keeps the thread unless a goroutine may
// need it, since one that computes would not give it back for 10 ms.
func (e *Endpoint) relax(polls int) {
	if e.handed.Load() && e.handed.Swap(false) || polls%seldom == 0 && e.waiting.Load() > 0 {
		runtime.Gosched()
	} else if polls%seldom == 0 || polls%often == 0 && e.crowded.Load() {
		before := clock()
		sys.Yield()
		e.crowded.Store(clock()-before > accepted)
	}
}

// checkStint lets other goroutines run, if it is time.
func (e *Endpoint) checkStint(now time.Duration) {
	if now-time.Duration(e.yielded.Load()) > stint {
		e.yielded.Store(int64(now))
		runtime.Gosched()
	}
}

// await takes a token from done.
func (e *Endpoint) await(ctx context.Context, done chan struct{}) error {
	now := clock()
	e.checkStint(now)
	if e.spinning.CompareAndSwap(false, true) {
		e.spin(done, now+hot)
		e.spinning.Store(false)
		if e.parked.Load() > 0 {
			e.stir()
		}
	}
	select {
	case <-done:
		return nil
	default:
	}
	e.parked.Add(1)
	defer e.parked.Add(-1)
	e.stir()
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
		if len(done) > 0 || polls%often == 0 && clock() > until {
			return
		}
		e.relax(polls)
	}
}

// run polls whenever no caller does.
func (e *Endpoint) run() {
	bell := e.Bell(e.Rank)
	var mourned time.Duration
	for polls := 1; e.life.Err() == nil; polls++ {
		now := clock()
		if now-mourned > maxNap && e.parked.Load() > 0 {
			mourned = now
			e.mourn()
		}
		switch silence := now - time.Duration(e.stirred.Load()); {
		case silence < hot && e.spinning.Load():
			sys.FutexWait(bell.Futex(), awake, minNap)
		case silence < hot || silence < 2*maxNap && e.sending():
			e.poll()
			e.relax(polls)
			e.checkStint(now)
		default:
			e.nap()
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

// nap sleeps unless there is work. The bell is set first, so no ring is missed.
func (e *Endpoint) nap() {
	bell := e.Bell(e.Rank)
	bell.Store(asleep)
	defer bell.Store(awake)
	// A transport may need one poll to take a frame in and another to hand it over.
	for i := 0; i < 2 && !e.spinning.Load(); i++ {
		if e.poll() {
			return
		}
	}
	silence := clock() - time.Duration(e.stirred.Load())
	if silence < hot || e.life.Err() != nil {
		return
	}
	length := min(silence/napShare, maxNap)
	expecting := e.serving.Load() || e.parked.Load() > 0 || e.sending()
	if !expecting || e.OneNode && !e.spinning.Load() && e.parked.Load() == 0 {
		length = wait.MaxSleep
	}
	if !e.spinning.Load() {
		sys.FutexWait(bell.Futex(), asleep, length)
		return
	}
	// A thread asleep in the kernel, too, would agitate the monitor while a caller polls.
	select {
	case <-e.roused:
	case <-time.After(length):
	}
}
