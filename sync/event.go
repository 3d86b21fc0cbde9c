// Package sync provides a memory barrier, and an event and a mutex that work
// between processes and survive their deaths.
//
// An Event or a Mutex must lie in the segment that is passed to its methods, in
// something from offptr.Named or offptr.New. Its zero value is ready, and it must
// not be copied.
//
// Its methods report a closed segment without touching it. But the expression
// state.mu.Lock reads from state first, so a goroutine that may outlive Close
// should take mu := &state.mu beforehand.
package sync

import (
	"context"
	"fmt"
	"io/fs"
	"unsafe"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/wait"
	"github.com/casement/casement/segment"
)

// Fence is a full memory barrier: no load or store, plain or atomic, crosses it.
func Fence() { shm.Fence() }

// Event lets goroutines in any process sleep until a condition holds. The
// condition is the caller's own, kept in shared atomics or under a Mutex.
type Event struct {
	signal wait.Signal
}

// enter returns a pin on a segment in which off lies: the one given, if any.
func enter(c *core.Segment, pin *core.Pin, off shm.Offset) (_ *core.Pin, err error) {
	if pin == nil {
		if pin, err = c.Enter(); err != nil {
			return nil, c.Wrap(err)
		}
	}
	if off >= c.Mem().Size() {
		pin.Release()
		return nil, c.Wrap(fmt.Errorf("%w: the event or mutex does not lie in this mapping", fs.ErrInvalid))
	}
	return pin, nil
}

// Notify makes all waiters look at their conditions; call it after making one
// true. It does not wait, and is nearly free when nobody does. It does nothing if
// s is closed or does not hold e.
func (e *Event) Notify(s *segment.Segment) {
	c := (*core.Segment)(s)
	off := c.Mem().OffsetOf(unsafe.Pointer(e))
	if pin, err := enter(c, c.TryEnter(), off); err == nil { // the pin's CAS orders plain stores before the look
		shm.RaceRelease(off)
		e.signal.Notify()
		pin.Release()
	}
}

// Wait waits until ready returns true, ctx ends or s is closed. It calls ready
// at once, after each Notify, and now and then besides: if a process dies between
// making it true and calling Notify, Wait returns about 100 ms late.
func (e *Event) Wait(ctx context.Context, s *segment.Segment, ready func() bool) error {
	c := (*core.Segment)(s)
	w := wait.Waiter{Own: true}
	for {
		if done, err := e.look(c, &w, ready); done || err != nil {
			return err
		}
		if w.Gate == nil {
			signal := (*wait.Signal)(unsafe.Pointer(e)) // &e.signal would touch e, which is not pinned
			w.Gate = c.OpenGate(signal)
			defer c.CloseGate(signal)
			defer w.Done()
		}
		if err := w.Pause(ctx, 1); err != nil {
			return c.Wrap(err)
		}
	}
}

func (e *Event) look(c *core.Segment, w *wait.Waiter, ready func() bool) (bool, error) {
	off := c.Mem().OffsetOf(unsafe.Pointer(e))
	pin, err := enter(c, nil, off)
	if err != nil {
		return false, err
	}
	defer pin.Release()
	w.Arm()
	shm.RaceAcquire(off)
	defer shm.RaceAcquire(off) // ready may see what is notified while it runs
	return ready(), nil
}
