package cache

import (
	"context"
	"time"

	"github.com/casement/casement/internal/fault"
)

// LoadOrCompute returns the value of a key, which one caller at a time computes if there is none.
func (t *Typed[K, V]) LoadOrCompute(ctx context.Context, k K, compute func(context.Context) (V, time.Duration, error)) (V, error) {
	v, ok, err := t.Load(k)
	if ok || err != nil {
		return v, err
	}
	var zero V
	job, err := t.Compute(k)
	if err != nil {
		return zero, err
	}
	defer job.End() // also after a panic
	v, hasJoined, err := job.Await(ctx, true)
	if !hasJoined {
		return v, err
	}
	v, ttl, err := compute(ctx)
	if err != nil {
		return zero, err
	}
	return v, job.Supply(v, ttl)
}

// Computation has the steps of LoadOrCompute that follow a miss. The C library takes them in separate calls.
type Computation[K comparable, V any] struct {
	*computation
	cache    *Typed[K, V]
	typedKey K
}

// Compute begins a computation, which the caller must End.
func (t *Typed[K, V]) Compute(k K) (*Computation[K, V], error) {
	job := &Computation[K, V]{cache: t, typedKey: k}
	key, err := t.keys.Encode(&job.typedKey, new([]byte))
	if err != nil {
		return nil, t.Untyped.handle.Wrap(err)
	}
	job.computation = t.Untyped.newComputation(key.Bytes, t.computeTimeout)
	t.Untyped.computations.add(job.computation)
	return job, nil
}

// Await returns the key's value, or joins the key's round. Without mayWait it gives fault.ErrEmpty instead of waiting.
func (job *Computation[K, V]) Await(ctx context.Context, mayWait bool) (v V, hasJoined bool, err error) {
	t := job.cache
	var loaded V
	result, err := t.Untyped.awaitTurn(ctx, job.computation, mayWait, func(value []byte) error { return t.decode(value, &loaded) })
	switch {
	case err != nil:
		return v, false, err
	case result == mustWait:
		return v, false, fault.ErrEmpty
	}
	return loaded, result == joined, nil
}

// Supply stores the result, unless ttl is negative or the round has ended.
func (job *Computation[K, V]) Supply(v V, ttl time.Duration) error {
	if ttl < 0 {
		return nil
	}
	isStored, err := job.cache.putIf(&job.typedKey, &v, expiryAfter(ttl), job.roundStands)
	if isStored {
		job.isRunning.Store(false)
	}
	return err
}

// End takes the computation out of its round, unless it has stored a value. It may be called again.
func (job *Computation[K, V]) End() {
	if job.isRunning.Load() {
		job.cache.Untyped.finish(job.computation)
	}
	job.cache.Untyped.computations.remove(job.computation)
}
