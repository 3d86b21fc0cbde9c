package txn

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// idle has the Tx values that no transaction is using. finish resets each before it comes back.
var idle = sync.Pool{New: func() any { return new(Tx) }}

func newTx(ctx context.Context, a *object.Attachment) (tx *Tx) {
	if shm.Simulated { // the scheduler's runs must not depend on earlier runs
		tx = new(Tx)
	} else {
		tx = idle.Get().(*Tx)
	}
	tx.ctx, tx.attachment = ctx, a
	return tx
}

// Do implements the public txn.Do.
func Do(ctx context.Context, a *object.Attachment, f func(*Ref) error) (err error) {
	tx := newTx(ctx, a)
	isCommitted := false
	defer func() { tx.finish(isCommitted) }()
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if a.Segment.Closed() {
			return a.Segment.Wrap(fault.ErrClosed)
		}
		err := tx.call(f)
		if err == nil {
			err = tx.failure
		}
		if err != nil && !tx.isDoomed {
			return err
		}
		if !tx.isDoomed {
			err = tx.commit()
			isCommitted = err == nil
		}
		if isCommitted {
			return nil
		}
		if err := tx.prepareToRunAgain(err); err != nil {
			return err
		}
	}
}

// call runs the function. If the run is doomed, a panic in the function is swallowed.
func (tx *Tx) call(f func(*Ref) error) error {
	ref := tx.newRef()
	defer func() {
		ref.tx = nil
		if tx.isDoomed {
			_ = recover()
		}
	}()
	return f(ref)
}

// prepareToRunAgain follows a run that was doomed, or whose commit has failed. It returns nil if the function is to run
// again, and otherwise the error for Do.
func (tx *Tx) prepareToRunAgain(err error) error {
	const lossesBeforeHolding = 3
	if tx.isDoomed || errors.Is(err, offptr.ErrChanged) {
		tx.holdsFirst = tx.holdsFirst || tx.reads > mostVerified || tx.failures >= lossesBeforeHolding
		tx.rememberRooms()
		tx.release()
		tx.backOff()
		return nil
	}
	wait, mustWait := errors.AsType[Wait](err)
	if !mustWait {
		return err
	}
	tx.release()
	tx.retriedAt = time.Time{}
	return wait(tx.ctx)
}

// backOff waits for a random time, in proportion to the length of the attempt that has failed. So among transactions
// that keep aborting each other, one transaction soon has that much time to itself.
func (tx *Tx) backOff() {
	const least, most, longestSpin = 200 * time.Nanosecond, 10 * time.Millisecond, 50 * time.Microsecond
	tx.failures++
	if shm.Simulated {
		return
	}
	watch, took := shm.StartStopwatch(), least
	if !tx.retriedAt.IsZero() {
		took = cmp.Or(time.Since(tx.retriedAt), least<<min(tx.failures, 16)) // on a fake clock no time has passed
	}
	delay := rand.N(min(max(took, least), most) * time.Duration(min(tx.failures, 4)))
	switch {
	case delay <= longestSpin:
	case tx.shortSince.IsZero():
		watch.Sleep(delay)
	default: // the calls that have the per-call contexts may be waiting for the clock
		time.Sleep(delay)
	}
	for watch.Elapsed() < delay {
		shm.Spin(4)
	}
	tx.retriedAt = time.Now()
}

// release ends a run.
func (tx *Tx) release() {
	tx.stepIn()
	tx.endCommit(false)
	for i := range tx.members {
		m := &tx.members[i]
		m.part.Release()
		m.part, m.reader = nil, nil // for the collector
	}
	tx.members, tx.run = tx.members[:0], run{}
}

func (tx *Tx) finish(isCommitted bool) {
	tx.release()
	for i, undo := range tx.onFailure {
		if !isCommitted {
			undo()
		}
		tx.onFailure[i] = nil
	}
	tx.ctx, tx.attachment, tx.LastWait, tx.onFailure = nil, nil, nil, tx.onFailure[:0]
	if tx.failures > 0 {
		tx.failures, tx.retriedAt, tx.holdsFirst, tx.rooms = 0, time.Time{}, false, nil
	}
	tx.shortSince = time.Time{} // a run that is aborted after a shortage has counted no failure
	if !shm.Simulated {
		idle.Put(tx)
	}
}
