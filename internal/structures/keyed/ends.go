package keyed

// The calls at the ends of a chain that has no sentinels, and the way back through it.
//
// A chain has no links backwards, so the key before another is the predecessor that a search for
// that one comes to. Such a step takes effect when the search reads the predecessor's unmarked link.

import (
	"bytes"
	"cmp"
	"math"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

// Entry is a key and its value, if OK. If the value could not be decoded, it has only the key.
type Entry[K comparable, V any] struct {
	Key   K
	Value V
	OK    bool
}

// decodeNode returns the entry of a protected node, or of nil.
func (t *Typed[K, V]) decodeNode(at offptr.Ptr[chain.Header]) (e Entry[K, V], refusal error) {
	shm.RaceAcquire(t.Root)
	if at == 0 {
		return e, nil
	}
	n := t.Chain.Node(at)
	k, err := t.Keys.Decode(t.Chain.Key(n))
	requireDecoded(err)
	if refusal := t.checkDecoded(t.Values.Decode(t.Nodes.Value(n), &e.Value)); refusal != nil {
		return Entry[K, V]{Key: k}, refusal
	}
	e.Key, e.OK = k, true
	return e, nil
}

// Min returns the least key.
func (t *Typed[K, V]) Min() (e Entry[K, V], err error) {
	err = t.handle.Do(func(c *Call) (err error) {
		e, err = t.decodeNode(t.Chain.First(c.Guard).At)
		return err
	})
	return e, err
}

// PopMin deletes a key that was the least when it was found. It keeps one whose value it cannot decode.
func (t *Typed[K, V]) PopMin() (popped Entry[K, V], err error) {
	err = t.handle.Do(func(c *Call) error {
		for {
			place := t.Chain.First(c.Guard)
			e, refusal := t.decodeNode(place.At)
			if !e.OK {
				popped = e
				return refusal
			}
			shm.RaceRelease(t.Root)
			if t.Nodes.Delete(c.Guard, place) {
				t.index.Deleted(c)
				popped = e
				return nil
			}
		}
	})
	return popped, err
}

// Max returns the greatest key.
func (t *Typed[K, V]) Max() (e Entry[K, V], err error) {
	err = t.handle.Do(func(c *Call) (err error) {
		e, err = t.decodeNode(t.last(c.Guard))
		return err
	})
	return e, err
}

// below returns the protected node of the greatest key that is less than k, or nil.
func (h *Handle) below(g *offptr.Guard, k Key) offptr.Ptr[chain.Header] {
	return h.Chain.Find(g, h.Chain.Start(k.Order), k).Pred
}

// last is below for a key above all others. Any run of the highest byte may begin a key, so it
// tries longer ones until a search reaches the end of the chain. Nearly always the first does.
func (h *Handle) last(g *offptr.Guard) offptr.Ptr[chain.Header] {
	for bound := (Key{Order: math.MaxUint64}); ; {
		place := h.Chain.Find(g, h.Chain.Start(bound.Order), bound)
		if place.AtEnd() {
			return place.Pred
		}
		bound.Bytes = bytes.Repeat([]byte{math.MaxUint8}, 2*len(bound.Bytes)+1)
	}
}

// reverseRanger is how far a ReverseRange has come.
type reverseRanger struct {
	bound    Key // only the keys below this are due a visit
	hasBound bool
	refusal  error // to decode the first value that was passed over
}

// ReverseRange is Range downwards, from *from unless that is nil. It makes a search for each key,
// and holds no per-call context while f runs.
func (t *Typed[K, V]) ReverseRange(from *K, f func(K, V) bool) error {
	var r reverseRanger
	if from != nil {
		key, err := t.Keys.Encode(from, new([]byte))
		if err != nil {
			return t.Wrap(err)
		}
		r.bound, r.hasBound = key.After(), true
	}
	for {
		e, err := t.stepBack(&r)
		if err != nil || !e.OK || !f(e.Key, e.Value) {
			return cmp.Or(err, r.refusal)
		}
	}
}

// stepBack returns the next entry whose value can be decoded.
func (t *Typed[K, V]) stepBack(r *reverseRanger) (e Entry[K, V], err error) {
	err = t.handle.Do(func(c *Call) error {
		for !e.OK {
			var at offptr.Ptr[chain.Header]
			if r.hasBound {
				at = t.below(c.Guard, r.bound)
			} else {
				at = t.last(c.Guard)
			}
			if at == 0 {
				return nil
			}
			k := t.Chain.Key(t.Chain.Node(at))
			r.bound, r.hasBound = Key{Order: k.Order, Bytes: append(r.bound.Bytes[:0], k.Bytes...)}, true
			var refusal error
			e, refusal = t.decodeNode(at)
			r.refusal = cmp.Or(r.refusal, refusal)
		}
		return nil
	})
	return e, err
}
