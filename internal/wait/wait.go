// Package wait lets goroutines wait for something that another process does.
//
// A Signal is a sequence number whose low bit says that somebody may be asleep.
// A waiter sets the bit, looks at its condition once more, and sleeps only while
// the word is unchanged. A notifier makes the condition true, and then, if the
// bit is set, adds one and wakes all sleepers. One of the two sees the other.
//
// A sleeper that dies leaves the bit set, which costs one needless wake-up. A
// notifier that dies, at any step, wakes nobody; so no sleep outlasts MaxSleep.
package wait

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Signal is the shared word on which waiters sleep. The zero value is ready.
type Signal struct{ word shm.Counter }

const sleepers = 1

// Notify wakes the waiters. The condition must have been made true by a
// sequentially consistent write, or be followed by one.
func (s *Signal) Notify() {
	if s.word.Load()&sleepers != 0 {
		s.wake(true)
	}
}

// NotifyOne wakes one process, for when waking hundreds would be in vain. The
// others sleep on with the bit clear, until the one woken arms it again. If that
// one leaves while the condition still holds, it must call NotifyOne in turn.
func (s *Signal) NotifyOne() {
	if s.word.Load()&sleepers != 0 {
		s.wake(false)
	}
}

func (s *Signal) wake(all bool) {
	if v := s.word.Load(); v&sleepers == 0 || !s.word.CompareAndSwap(v, v+1) {
		return
	}
	if all {
		sys.FutexWake(s.word.Futex())
	} else {
		sys.FutexWakeOne(s.word.Futex())
	}
}

const (
	// MaxSleep is how long a lost wake-up can delay a waiter. It is no shorter because
	// waking an idle Go process can cost a quarter of a millisecond.
	MaxSleep = 75 * time.Millisecond

	maxSpins = 64 // polls: a few microseconds, enough for a reply from another core
	yields   = 24 // then some tens of microseconds, or the other side's turn on this core

	// Go aborts at 10,000 threads, and each sleeper takes one. The rest look once a beat.
	maxThreads = 1000
)

var threads atomic.Int32

var start = time.Now()

// UntilBeat returns the time to the process's next multiple of MaxSleep. All that
// recurs in an idle process keeps this beat, so that it wakes once for all of it.
func UntilBeat() time.Duration { return MaxSleep - time.Since(start)%MaxSleep }

// Host is the segment in which a Signal lies.
type Host interface {
	Retain() bool // keeps it mapped, so that a sleeper can be woken
	Release()
	Deaths() uint64
}

// Gate is where the goroutines of a process wait for one Signal. Only the one
// whose turn it is sleeps in the kernel.
type Gate struct {
	signal *Signal
	life   context.Context // ends when the owner is closed
	host   Host
	inLine atomic.Int32 // waiting for the turn
	turn   chan struct{}
	misses atomic.Uint32 // waits in a row that spinning did not end

	mu    sync.Mutex
	round *round
}

// NewGate returns a gate whose waits fail with fault.ErrClosed once life ends.
func NewGate(life context.Context, host Host, s *Signal) *Gate {
	return &Gate{signal: s, life: life, host: host, turn: make(chan struct{}, 1)}
}

// spins returns how many polls are worth making. Spinning is in vain when the other
// side needs this core, or is slow: then stop, but try again now and then.
func (g *Gate) spins() int {
	if misses := g.misses.Load(); misses%64 != 0 {
		return maxSpins >> min(misses/2, 8)
	}
	return maxSpins
}

func (g *Gate) learn(hit bool) {
	if !hit {
		g.misses.Add(1)
	} else if g.misses.Load() != 0 {
		g.misses.Store(0)
	}
}

// Spin is the first stage of a wait by itself, for a condition that is cheap to look at.
func (g *Gate) Spin(ready func() bool) (hit bool) {
	if len(g.turn) != 0 || shm.Simulated {
		return false
	}
	for n := 2 * g.spins(); n > 0 && !hit; n-- {
		shm.Pause(1)
		hit = ready()
	}
	g.learn(hit)
	return hit
}

// Waiter is one call's progress from spinning to sleeping. It is used so:
//
//	defer w.Done()
//	for {
//		w.Arm(); look at the condition; return if it holds
//		w.Pause(ctx)
//	}
type Waiter struct {
	Gate *Gate
	// Own says that the waiters want different things, so each must look for
	// itself. Otherwise they wait in line, and only the first looks.
	Own bool
	// Spun says that the caller has been through Gate.Spin.
	Spun bool

	polls, spins int
	leading      bool
	drowsy       bool // the next pause is a sleep
	armed        uint64
	idle         bool // the last sleep timed out
	slept        bool // since taking the turn
	proxy        *proxy
}

// Arm must precede each look at the condition, while the Signal's memory is held.
func (w *Waiter) Arm() {
	if w.drowsy {
		w.arm()
	}
}

func (w *Waiter) arm() {
	word := &w.Gate.signal.word
	for {
		v := word.Load()
		if w.armed = v | sleepers; v == w.armed || word.CompareAndSwap(v, w.armed) {
			return
		}
	}
}

// Begun reports whether Pause has been called.
func (w *Waiter) Begun() bool { return w.polls != 0 }

// Drowsy reports whether the next Pause sleeps.
func (w *Waiter) Drowsy() bool { return w.drowsy }

// SkipSpin makes the next look the last before sleeping, when looks are costly.
func (w *Waiter) SkipSpin() { w.polls = maxSpins + yields }

// Pause waits until the condition is worth another look. While it spins, it
// leaves gap units of shm.Pause between looks.
func (w *Waiter) Pause(ctx context.Context, gap int) error {
	g := w.Gate
	if w.polls == 0 {
		if w.spins = g.spins(); w.Spun {
			w.spins = 0
		}
		if len(g.turn) != 0 || shm.Simulated {
			w.SkipSpin()
		}
	}
	w.polls++
	switch {
	case w.drowsy:
		return w.sleep(ctx)
	case w.polls <= w.spins:
		shm.Pause(gap)
		return nil
	case w.polls <= w.spins+yields:
		if (w.polls-w.spins)%4 == 3 && runtime.GOMAXPROCS(0) == 1 { // the other side may be a goroutine
			runtime.Gosched()
		}
		sys.Yield()
	default:
		w.drowsy = true
		if !w.Own {
			g.inLine.Add(1)
			select {
			case g.turn <- struct{}{}:
				w.leading = true
			case <-ctx.Done():
			case <-g.life.Done():
			}
			g.inLine.Add(-1)
		}
	}
	return g.ended(ctx)
}

// Done ends the wait.
func (w *Waiter) Done() {
	if w.polls != 0 && !w.Spun {
		w.Gate.learn(w.polls <= w.spins)
	}
	w.resign()
}

func (w *Waiter) resign() {
	if w.dismiss(); w.leading {
		w.leading, w.slept = false, false
		<-w.Gate.turn
	}
}

// StepAside lets others look, before a waiter that has what it wanted runs a
// user's callback. The Signal's memory must be held.
func (w *Waiter) StepAside() {
	if w.leading {
		w.resign()
		w.Gate.signal.NotifyOne()
	}
}

// Requeue sends a waiter that has slept in vain to the back of the line, if there is one.
func (w *Waiter) Requeue() {
	if w.slept && w.Gate.inLine.Load() > 0 {
		w.resign()
		w.drowsy = false
	}
}

func (g *Gate) ended(ctx context.Context) error {
	if g.life.Err() != nil {
		return fault.ErrClosed
	}
	return ctx.Err()
}
