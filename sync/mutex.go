package sync

// The owner word is the truth: zero, or the ID of the attachment that holds the
// mutex. Lock and Unlock each take effect at one CAS on it. An owner that dies
// leaves its ID there; since IDs are never reused, a waiter that finds it dead
// takes over by a CAS from that ID, and reports so. If that waiter dies in turn,
// the next is told the same. An owner that dies after unlocking, before waking
// anyone, delays the sleepers by one bounded sleep.

import (
	"context"
	"errors"
	"unsafe"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/wait"
	"github.com/casement/casement/segment"
)

// ErrNotOwner is returned by Unlock if the mutex was not locked through that Segment.
var ErrNotOwner = errors.New("the mutex is not held by this attachment")

// Mutex excludes goroutines and processes alike. Its recorded owner is the
// attachment, so one goroutine may lock it and another unlock it. It is neither
// recursive nor fair.
type Mutex struct {
	owner    shm.Word[peer.ID]
	unlocked wait.Signal
}

// Lock waits for the mutex, which is held if and only if err is nil. ownerDied
// says that the last owner died or closed its segment while holding it, so that
// what it guards may be half changed. A stopped owner keeps the mutex.
func (m *Mutex) Lock(ctx context.Context, s *segment.Segment) (ownerDied bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	c := (*core.Segment)(s)
	pin, off := c.TryEnter(), c.Mem().OffsetOf(unsafe.Pointer(m))
	if pin == nil || off >= c.Mem().Size() {
		if pin, err = enter(c, pin, off); err != nil {
			return false, err
		}
	}
	locked, unlocked := m.owner.CompareAndSwap(0, c.Self()), &m.unlocked // even taking an address touches m
	pin.Release()
	if !locked {
		ownerDied, err = m.lockSlow(ctx, c, unlocked)
	}
	shm.RaceAcquire(off)
	return ownerDied, err
}

// gap keeps a spinning waiter off the owner's cache line for about a microsecond.
const gap = 32

func (m *Mutex) lockSlow(ctx context.Context, c *core.Segment, unlocked *wait.Signal) (ownerDied bool, err error) {
	w := wait.Waiter{Gate: c.OpenGate(unlocked)}
	defer c.CloseGate(unlocked)
	defer w.Done()
	for {
		if err := w.Pause(ctx, gap); err != nil {
			return false, c.Wrap(err)
		}
		pin, err := c.Enter()
		if err != nil {
			return false, c.Wrap(err)
		}
		w.Arm()
		locked, ownerDied := m.try(c, w.Drowsy())
		pin.Release()
		if locked {
			return ownerDied, nil
		}
	}
}

// try asks the kernel about the owner only if the caller would otherwise sleep.
func (m *Mutex) try(c *core.Segment, probe bool) (locked, ownerDied bool) {
	for {
		owner := m.owner.Load()
		if owner != 0 && !c.Env().Peers.Gone(owner) && (!probe || c.Alive(owner)) {
			return false, false
		}
		if m.owner.CompareAndSwap(owner, c.Self()) {
			return true, owner != 0
		}
	}
}

// Unlock releases the mutex, or fails with ErrNotOwner. It does not wait.
func (m *Mutex) Unlock(s *segment.Segment) (err error) {
	c := (*core.Segment)(s)
	pin, off := c.TryEnter(), c.Mem().OffsetOf(unsafe.Pointer(m))
	if pin == nil || off >= c.Mem().Size() {
		if pin, err = enter(c, pin, off); err != nil {
			return err
		}
	}
	shm.RaceRelease(off)
	if m.owner.CompareAndSwap(c.Self(), 0) {
		m.unlocked.NotifyOne()
	} else {
		err = c.Wrap(ErrNotOwner)
	}
	pin.Release()
	return err
}
