package sync

import (
	"context"
	"unsafe"

	"github.com/casement/casement/internal/shm"
)

// Notify implements the public Event.Notify.
func (l *Local) Notify(e *EventCount) {
	call, err := l.enter(l.Calls.TryAcquire(), unsafe.Pointer(e)) // TryAcquire's CAS orders the caller's plain stores before Notify's load
	if err != nil {
		return
	}
	shm.RaceRelease(l.mem.OffsetOf(unsafe.Pointer(e)))
	e.Notify()
	call.Release()
}

// Wait implements the public Event.Wait.
func (l *Local) Wait(ctx context.Context, e *EventCount, ready func() bool) error {
	w := Waiter{OwnCondition: true}
	if done, err := l.look(e, &w, ready); done || err != nil {
		return err
	}
	w.Queue = l.joinWaitQueue(e)
	defer l.leaveWaitQueue(e)
	defer w.Done()
	for {
		if err := w.Wait(ctx, 1); err != nil {
			return l.segment.Wrap(err)
		}
		if done, err := l.look(e, &w, ready); done || err != nil {
			return err
		}
	}
}

func (l *Local) look(e *EventCount, w *Waiter, ready func() bool) (bool, error) {
	call, err := l.enter(nil, unsafe.Pointer(e))
	if err != nil {
		return false, err
	}
	defer call.Release()
	w.Arm()
	off := l.mem.OffsetOf(unsafe.Pointer(e))
	shm.RaceAcquire(off)
	defer shm.RaceAcquire(off) // ready may see what is notified while it runs
	return ready(), nil
}
