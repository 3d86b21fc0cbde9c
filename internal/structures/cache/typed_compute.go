package cache

import (
	"context"
	"time"
)

// LoadOrCompute returns the value of a key, which one caller at a time computes if there is none.
func (t *Typed[K, V]) LoadOrCompute(ctx context.Context, k K, compute func(context.Context) (V, time.Duration, error)) (V, error) {
	v, ok, err := t.Load(k)
	if ok || err != nil {
		return v, err
	}
	return t.AwaitOrCompute(ctx, k, compute)
}

// AwaitOrCompute is LoadOrCompute for a caller that has just missed the key.
func (t *Typed[K, V]) AwaitOrCompute(ctx context.Context, k K, compute func(context.Context) (V, time.Duration, error)) (V, error) {
	var v, zero V
	key, err := t.keys.Encode(&k, new([]byte))
	if err != nil {
		return zero, t.handle.Wrap(err)
	}
	job := t.newComputation(key.Bytes, t.computeTimeout)
	t.computations.add(job)
	defer t.computations.remove(job)
	result, err := t.awaitTurn(ctx, job, func(value []byte) error { return t.decode(value, &v) })
	if err != nil {
		return zero, err
	}
	if result == hasValue {
		return v, nil
	}

	isStored := false
	defer func() {
		if !isStored { // also after a panic
			t.finish(job)
		}
	}()
	v, ttl, err := compute(ctx)
	if err != nil {
		return zero, err
	}
	if ttl >= 0 {
		isStored, err = t.putIf(&k, &v, expiryAfter(ttl), job.roundStands)
	}
	return v, err
}
