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
	return t.awaitOrCompute(ctx, k, compute)
}

func (t *Typed[K, V]) awaitOrCompute(ctx context.Context, k K, compute func(context.Context) (V, time.Duration, error)) (V, error) {
	var v, zero V
	key, err := t.keys.Encode(&k, new([]byte))
	if err != nil {
		return zero, t.handle.Wrap(err)
	}
	cl := t.newClaim(key.Bytes, t.computeTimeout)
	t.claims.add(cl)
	defer t.claims.remove(cl)
	result, err := t.awaitClaim(ctx, cl, func(value []byte) error { return t.decode(value, &v) })
	if err != nil {
		return zero, err
	}
	if result == hasValue {
		return v, nil
	}

	mayStand := true
	defer func() {
		if mayStand { // also after a panic
			t.giveUp(cl)
		}
	}()
	v, ttl, err := compute(ctx)
	if err != nil {
		return zero, err
	}
	if ttl >= 0 {
		_, err = t.storeIf(&k, &v, expiryAfter(ttl), cl.is)
		mayStand = err != nil
	}
	return v, err
}
