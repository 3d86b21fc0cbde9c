package keyed

import (
	"cmp"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	isync "github.com/casement/casement/internal/sync"
)

// ranger is how far a Range has come.
type ranger[K comparable] struct {
	from      K
	hasFrom   bool
	order     uint64 // the Order of from, once from has been visited
	visited   bool
	isReverse bool
	isPending bool  // the context was taken away, and there may be more to visit
	refusal   error // the error of the first value that could not be decoded
}

func newRanger[K comparable](from *K, isReverse bool) ranger[K] {
	r := ranger[K]{isPending: true, hasFrom: from != nil, isReverse: isReverse}
	if r.hasFrom {
		r.from = *from
	}
	return r
}

// Range calls f for each key in the structure's order, starting at *from unless from is nil. It
// skips the values that it cannot decode, and returns the first such error at the end.
func (t *Typed[K, V]) Range(from *K, f func(K, V) bool) error { return t.visitAll(from, false, f) }

// ReverseRange is Range downwards, in an ordered map.
func (t *Typed[K, V]) ReverseRange(from *K, f func(K, V) bool) error {
	return t.visitAll(from, true, f)
}

func (t *Typed[K, V]) visitAll(from *K, isReverse bool, f func(K, V) bool) (err error) {
	r := newRanger(from, isReverse)
	for err == nil && r.isPending {
		err = t.Untyped.handle.DoWithOffer(func(c *Call, offer isync.Offer) error { return t.rangeOn(c, offer, &r, f) })
	}
	return cmp.Or(err, r.refusal)
}

// bound returns the keys that are yet to be visited.
func (r *ranger[K]) bound(keys Keys[K], scratch *[]byte) (b leaves.Bound, err error) {
	if !r.hasFrom && r.isReverse {
		b.Direction = leaves.DownFromEnd
	}
	if !r.hasFrom {
		return b, nil
	}
	b.Key, err = keys.Encode(&r.from, scratch)
	if r.visited {
		b.Order = r.order
	}
	if r.isReverse {
		b.Direction = leaves.Down
	}
	if r.visited != r.isReverse { // an upward bound includes its own key, and a downward bound does not
		b.Key = b.After()
	}
	return b, err
}

func (t *Typed[K, V]) rangeOn(c *Call, offer isync.Offer, r *ranger[K], f func(K, V) bool) error {
	from, err := r.bound(t.Keys, &c.Local.key)
	if err != nil {
		return t.Untyped.Wrap(err)
	}
	r.isPending = false
	c.Local.cursor.Walk(c.Guard, from, func(key Key, value []byte) bool {
		shm.RaceAcquire(t.Untyped.Root)
		var v V
		if refusal := t.Untyped.CheckDecoded(t.Values.Decode(value, &v)); refusal != nil {
			r.refusal = cmp.Or(r.refusal, refusal)
			return true
		}
		k := t.Keys.MustDecode(key)
		offer.Begin()
		goOn := f(k, v)
		if offer.Resume() {
			return goOn
		}
		r.from, r.hasFrom, r.order, r.visited, r.isPending = k, true, key.Order, true, goOn
		return false
	})
	return nil
}
