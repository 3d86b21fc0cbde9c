package sync

// A mutex's owner word is the truth: zero, or the ID of the attachment that holds the mutex. Lock, TryLock and
// Unlock each take effect at one CAS on that word. A TryLock that fails takes effect at its load of an owner
// whom it then finds alive.
//
// An owner that dies leaves its ID in the word. IDs are never reused, so a waiter that finds the owner dead takes over
// by a CAS from that ID, and reports ownerDied. If that waiter dies in turn, the next waiter reports the same. An owner
// that dies after unlocking, before waking anyone, delays the sleepers by one bounded sleep.
//
// The mutex is never handed to a waiter, who may be stopped. contender.go says how
// waiters are kept from starving all the same.

import (
	"context"
	"errors"
	"unsafe"

	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// ErrNotOwner is exported and documented by the public package.
var ErrNotOwner = errors.New("the mutex is not held by this attachment")

// Mutex is the memory of the public Mutex.
type Mutex struct {
	owner    shm.Word[peer.ID] // changed only by CAS
	unlocked EventCount        // Unlock notifies it
}

// Lock implements the public Mutex.Lock.
func (l *Local) Lock(ctx context.Context, m *Mutex) (ownerDied bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	call, off := l.Calls.TryAcquire(), l.mem.OffsetOf(unsafe.Pointer(m))
	if call == nil || off >= l.mem.End() {
		call, err = l.enter(call, unsafe.Pointer(m))
		if err != nil {
			return false, err
		}
	}
	hint := m.unlocked.Hint()
	locked := hint == 0 && m.owner.CompareAndSwap(0, l.self)
	unlocked := &m.unlocked // while m is mapped: even taking this address reads from it
	call.Release()
	if !locked {
		ownerDied, err = l.lockSlow(ctx, m, unlocked, hint)
	}
	shm.RaceAcquire(off)
	return ownerDied, err
}

// lockSlow waits for m, in which the caller found this hint. unlocked is m's eventcount.
func (l *Local) lockSlow(ctx context.Context, m *Mutex, unlocked *EventCount, hint Hint) (ownerDied bool, err error) {
	c := NewContender(l.joinWaitQueue(unlocked), hint)
	defer l.leaveWaitQueue(unlocked)
	defer c.Done()
	for {
		if err := c.Wait(ctx, ContenderGap); err != nil {
			l.giveUp(&c)
			return false, l.segment.Wrap(err)
		}
		call, err := l.Calls.Acquire()
		if err != nil {
			return false, l.segment.Wrap(err)
		}
		locked, ownerDied := l.contend(&c, m)
		call.Release()
		if locked {
			return ownerDied, nil
		}
	}
}

// contend takes the mutex if it can and may, and otherwise prepares the next Wait.
func (l *Local) contend(c *Contender, m *Mutex) (locked, ownerDied bool) {
	if !c.MayTry(func() bool { return m.owner.Load() == 0 }) {
		return false, false
	}
	locked, ownerDied = l.tryLock(m, c.AboutToPark())
	if locked {
		c.Won()
	}
	return locked, ownerDied
}

// giveUp clears the hint of a Lock that has failed, unless the segment is closed.
func (l *Local) giveUp(c *Contender) {
	call, err := l.Calls.Acquire()
	if err != nil {
		return
	}
	c.GiveUp()
	call.Release()
}

// TryLock implements the public Mutex.TryLock.
func (l *Local) TryLock(m *Mutex) (locked, ownerDied bool, err error) {
	call, err := l.enter(nil, unsafe.Pointer(m))
	if err != nil {
		return false, false, err
	}
	locked, ownerDied = l.tryLock(m, true)
	call.Release()
	if locked {
		shm.RaceAcquire(l.mem.OffsetOf(unsafe.Pointer(m)))
	}
	return locked, ownerDied, nil
}

// tryLock takes a mutex that is free or whose owner is dead. Asking the kernel about the owner is a system call, so
// tryLock asks only if askKernel is set.
func (l *Local) tryLock(m *Mutex, askKernel bool) (locked, ownerDied bool) {
	peers := l.segment.Peers
	for {
		owner := m.owner.Load()
		if owner != 0 && !peers.Gone(owner) && (!askKernel || peers.Alive(owner)) {
			return false, false
		}
		if m.owner.CompareAndSwap(owner, l.self) {
			return true, owner != 0
		}
	}
}

// Unlock implements the public Mutex.Unlock.
func (l *Local) Unlock(m *Mutex) (err error) {
	call, off := l.Calls.TryAcquire(), l.mem.OffsetOf(unsafe.Pointer(m))
	if call == nil || off >= l.mem.End() {
		call, err = l.enter(call, unsafe.Pointer(m))
		if err != nil {
			return err
		}
	}
	shm.RaceRelease(off)
	if m.owner.CompareAndSwap(l.self, 0) {
		m.unlocked.NotifyOne()
	} else {
		err = l.segment.Wrap(ErrNotOwner)
	}
	call.Release()
	return err
}
