package keyed

// The calls that a map or an ordered map offers in a transaction.

import (
	"cmp"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/txn"
)

// part is one object's share of a transaction. It implements txn.Reader, and is its batch's
// leaves.Observer. A per-call context keeps its part between transactions, to reuse the buffers.
type part struct {
	*leaves.Batch
	handle *Handle
	lent   *isync.Call[Call]
	tx     *txn.Tx
}

// partIn returns the object's part in a transaction, which another handle may have added. Its
// errors name the segment and the object.
func (h *Handle) partIn(tx *txn.Tx) (*part, error) {
	if err := tx.Check(h.handle.Attachment()); err != nil {
		return nil, h.Wrap(err)
	}
	if p, isFound := tx.Find(h.handle.Entry()).(*part); isFound {
		if p.handle != h && h.handle.IsClosed() {
			return nil, tx.Fail(h.Wrap(fault.ErrClosed))
		}
		return p, nil
	}
	lent, err := txn.Acquire(tx, &h.handle.Calls)
	if err != nil {
		return nil, tx.Fail(h.Wrap(err))
	}
	p := lent.State.Local.part
	if p == nil || p.Guard() != lent.State.Guard {
		p = &part{Batch: h.Table.NewBatch(lent.State.Guard), handle: h, lent: lent}
		p.Observer = p
		lent.State.Local.part = p
	}
	p.tx = tx
	return p, h.Wrap(tx.Join(h.handle.Entry(), p))
}

func (p *part) CountKey() error                     { return p.tx.CountChange() }
func (p *part) BeforeRead() (*offptr.Commit, error) { return p.tx.BeforeRead(p) }
func (p *part) AfterRead() error                    { return p.tx.AfterRead() }

func (p *part) Prepare() error                    { return p.handle.Wrap(p.Batch.Prepare()) }
func (p *part) Build(commit *offptr.Commit) error { return p.handle.Wrap(p.Batch.Build(commit)) }

func (p *part) Stage(commit *offptr.Commit) error {
	shm.RaceRelease(p.handle.Root)
	return p.handle.Wrap(p.Batch.Stage(commit))
}

func (p *part) Release() {
	defer p.lent.Release()
	p.tx = nil
	_ = fault.Try(func() { // the next call that meets the damage reports it
		p.Reset()
		p.Guard().Finish()
	})
}

// inTx runs a call of a transaction. Damage makes the whole transaction fail.
func (h *Handle) inTx(tx *txn.Tx, call func(*part) error) (err error) {
	tx.BeginCall()
	defer tx.EndCall()
	defer func() {
		if recovered := recover(); recovered != nil {
			err = tx.Fail(h.Wrap(fault.Caught(recovered)))
		}
	}()
	p, err := h.partIn(tx)
	if err != nil {
		return err
	}
	err = call(p)
	if err == offptr.ErrChanged { //nolint:errorlint // it comes bare
		err = tx.Fail(err)
	}
	return h.Wrap(err)
}

func (t *Typed[K, V]) withKeyIn(tx *txn.Tx, k *K, call func(p *part, key []byte) error) error {
	return t.Untyped.inTx(tx, func(p *part) error {
		key, err := t.Keys.Encode(k, &p.lent.State.Local.key)
		if err != nil {
			return err
		}
		return call(p, key.Bytes)
	})
}

// decode returns an error only if a codec or a marshaler refuses the value. Any other failure is
// damage.
func (t *Typed[K, V]) decode(value []byte, v *V) error {
	shm.RaceAcquire(t.Untyped.Root)
	err := t.Values.Decode(value, v)
	if err != nil {
		RequireNoDamage(err)
	}
	return err
}

// LoadIn is Load in a transaction.
func (t *Typed[K, V]) LoadIn(tx *txn.Tx, k K) (v V, ok bool, err error) {
	err = t.withKeyIn(tx, &k, func(p *part, key []byte) error {
		value, found, err := p.Load(key)
		ok = found
		if !found {
			return err
		}
		return t.decode(value, &v)
	})
	return v, ok && err == nil, err
}

// StoreIn is Store in a transaction.
func (t *Typed[K, V]) StoreIn(tx *txn.Tx, k K, v V) error {
	value, buffer, err := t.Values.Encode(&v)
	if err != nil {
		return t.Untyped.Wrap(err)
	}
	defer buffer.Recycle()
	return t.withKeyIn(tx, &k, func(p *part, key []byte) error { return p.Store(key, value) })
}

// DeleteIn is Delete in a transaction.
func (t *Typed[K, V]) DeleteIn(tx *txn.Tx, k K) error {
	return t.withKeyIn(tx, &k, func(p *part, key []byte) error { return p.Delete(key) })
}

// RangeIn is Range or ReverseRange of an ordered map, in a transaction.
func (t *Typed[K, V]) RangeIn(tx *txn.Tx, from *K, isReverse bool, f func(K, V) bool) error {
	r := newRanger(from, isReverse)
	return t.Untyped.inTx(tx, func(p *part) error {
		bound, err := r.bound(t.Keys, &p.lent.State.Local.key)
		if err != nil {
			return err
		}
		var stopped error // a call that f made may have failed the transaction, though f returned true
		err = p.Walk(bound, func(key, value []byte) bool {
			var v V
			if refusal := t.decode(value, &v); refusal != nil {
				r.refusal = cmp.Or(r.refusal, refusal)
				return true
			}
			goOn := callOutside(tx, f, t.Keys.MustDecode(Key{Bytes: key}), v)
			stopped = tx.Check(t.Untyped.handle.Attachment())
			return goOn && stopped == nil
		})
		return cmp.Or(err, stopped, r.refusal)
	})
}

// callOutside runs a user's callback in the middle of a transaction's call.
func callOutside[K, V any](tx *txn.Tx, f func(K, V) bool, k K, v V) bool {
	tx.EndCall()
	defer tx.BeginCall()
	return f(k, v)
}
