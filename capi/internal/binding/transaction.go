package binding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/txn"
)

type transaction struct {
	life    context.Context // ends when it is closed
	endLife context.CancelFunc
	room    watch

	mu            sync.Mutex
	tx            *txn.Tx         // nil once it has ended
	wait          *roomWait       // nil unless the last run has found no room
	subscriptions []*subscription // that any run has acked, in the order of their turns
}

// roomWait is a transaction's wait for room, which a call or the watch may make.
type roomWait struct {
	wait    txn.Wait
	outcome atomic.Pointer[error] // nil until it has ended
}

func (w *roomWait) await(ctx context.Context) error {
	err := w.wait(ctx)
	if err == nil || ctx.Err() == nil {
		w.outcome.Store(&err)
	}
	return err
}

// Begin begins a transaction.
func Begin(in Handle) (Handle, error) {
	s, err := find[*openedSegment](in, "a segment")
	if err != nil {
		return 0, err
	}
	t := &transaction{tx: txn.Begin(s.attachment)}
	t.life, t.endLife = context.WithCancel(context.Background())
	return addChild(in, t)
}

func (t *transaction) close() error {
	t.endLife()
	t.room.close()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tx != nil {
		defer t.takeTurns()()
		t.tx.End(false)
		t.tx = nil
	}
	return nil
}

func (*transaction) noun() string { return "transaction" }

func (t *transaction) descriptor() (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.wait == nil {
		return t.room.open(0, func(context.Context) error { return nil })
	}
	return t.room.open(0, t.wait.await)
}

func (t *transaction) noteSubscription(s *subscription) {
	if !slices.Contains(t.subscriptions, s) {
		t.subscriptions = append(t.subscriptions, s)
		slices.SortFunc(t.subscriptions, func(a, b *subscription) int { return cmp.Compare(a.number, b.number) })
	}
}

// takeTurns keeps other threads from the subscriptions, which the end of a run changes.
func (t *transaction) takeTurns() (end func()) {
	for _, s := range t.subscriptions {
		s.takeTurn()
	}
	return t.endTurns
}

func (t *transaction) endTurns() {
	for _, s := range t.subscriptions {
		s.endTurn()
	}
}

var (
	errEnded       = fmt.Errorf("%w: the transaction has ended", fs.ErrInvalid)
	errBetweenRuns = fmt.Errorf("%w: the transaction is waiting for room, and only a commit can go on with it", fs.ErrInvalid)
)

// inRun makes one call of a run.
func inRun(h Handle, call func(*transaction) error) error {
	t, err := find[*transaction](h, "a transaction")
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.tx == nil:
		return errEnded
	case t.wait != nil:
		return errBetweenRuns
	}
	err = call(t)
	if err != nil && !errors.Is(err, ErrNoKey) && !errors.Is(err, ErrTooSmall) { // a caller in C may overlook it
		return t.tx.Fail(err)
	}
	return err
}

// onKeyIn is inRun for a call on a key of a map.
func onKeyIn(tx, h Handle, given []byte, call func(tx *txn.Tx, m *openedMap, raw *rawMap, key string) error) error {
	return inRun(tx, func(t *transaction) error {
		m, key, err := findKey(h, given)
		if err != nil {
			return err
		}
		raw, isMap := m.hashed.(*rawMap)
		if !isMap {
			return m.Wrap(fmt.Errorf("%w: a cache cannot be part of a transaction", fs.ErrInvalid))
		}
		return call(t.tx, m, raw, string(key))
	})
}

// LoadIn is LoadInto in a transaction.
func LoadIn(tx, h Handle, key, buffer []byte) (size int, err error) {
	err = onKeyIn(tx, h, key, func(tx *txn.Tx, m *openedMap, raw *rawMap, key string) error {
		l := loading{buffer: buffer}
		stored, found, err := raw.typed.LoadIn(tx, key)
		if found {
			l.fill(m, stored)
		}
		size, err = l.result(m, found, err)
		return err
	})
	return size, err
}

// StoreIn is Store in a transaction.
func StoreIn(tx, h Handle, key, given []byte) error {
	return onKeyIn(tx, h, key, func(tx *txn.Tx, m *openedMap, raw *rawMap, key string) error {
		value, err := m.encodeValue(given)
		if err != nil {
			return err
		}
		return raw.typed.StoreIn(tx, key, value)
	})
}

// DeleteIn is Delete in a transaction.
func DeleteIn(tx, h Handle, key []byte) error {
	return onKeyIn(tx, h, key, func(tx *txn.Tx, _ *openedMap, raw *rawMap, key string) error { return raw.typed.DeleteIn(tx, key) })
}

// PushIn is Push in a transaction.
func PushIn(tx, h Handle, given []byte, delay Milliseconds) error {
	return inRun(tx, func(t *transaction) error {
		s, message, err := findSink(h, given)
		if err != nil {
			return err
		}
		return s.pushIn(t.tx, message, delay)
	})
}

// AckIn is Ack in a transaction.
func AckIn(tx, h Handle) error {
	return inRun(tx, func(t *transaction) error {
		a, err := find[acker](h, anyAcker)
		if err != nil {
			return err
		}
		return a.ackIn(t)
	})
}

// Commit ends a run, or goes on waiting for room. It fails with txn.ErrRunAgain if another run is to follow.
func Commit(h Handle, timeout Milliseconds) error {
	t, err := find[*transaction](h, "a transaction")
	if err = cmp.Or(err, timeout.validTimeout()); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tx == nil {
		return errEnded
	}
	if t.wait == nil {
		err = t.endRun()
	}
	if t.wait != nil {
		err = t.awaitRoom(timeout)
	}
	if isTimeout(err) || errors.Is(err, txn.ErrRunAgain) {
		return err
	}
	defer t.takeTurns()()
	t.tx.End(err == nil)
	t.tx = nil
	return err
}

func (t *transaction) endRun() error {
	defer t.takeTurns()()
	err := t.tx.Commit()
	if wait, mustWait := errors.AsType[txn.Wait](err); mustWait {
		t.wait = &roomWait{wait: wait}
		t.room.restart(t.wait.await)
	}
	return err
}

func (t *transaction) awaitRoom(timeout Milliseconds) error {
	err := within(t.life, timeout, &t.room, func(ctx context.Context, wait bool) error {
		switch outcome := t.wait.outcome.Load(); {
		case outcome != nil:
			return *outcome
		case wait:
			return t.wait.await(ctx)
		}
		return fault.ErrFull
	})
	if isTimeout(err) {
		return err
	}
	t.wait = nil
	return cmp.Or(err, txn.ErrRunAgain)
}
