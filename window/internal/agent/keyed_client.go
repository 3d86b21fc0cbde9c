package agent

import (
	"cmp"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/window/internal/message"
)

// Keyed is a list or a map on another node.
type Keyed[K comparable, V any] struct {
	*Handle
	Values *layout.Encoder[V]
	Keys   keyed.Keys[K]
}

// callWithKey makes a request about a key. The reply ends with an entry.
func (t *Keyed[K, V]) callWithKey(o op, k K, rest message.Writer) (done bool, e entry, err error) {
	key, err := t.Keys.Encode(&k, new([]byte))
	if err != nil {
		return false, e, t.Wrap(err)
	}
	reply, err := t.callNoWait(append(writeKey(t.begin(o), key), rest...))
	if err != nil {
		return false, e, err
	}
	r := message.Read(reply)
	return o == opChange && r.Bool(), readEntry(r), t.Wrap(r.End())
}

// change gives k the value v, or deletes it if v is nil. If expected is not nil, it does so only if
// k has the expected entry.
func (t *Keyed[K, V]) change(k K, expected *entry, v *V, wantFormer bool) (done bool, former entry, err error) {
	w := cmp.Or(expected, new(entry)).write(smallBuffer().Bool(expected != nil)).Bool(v != nil)
	if v != nil {
		w, err = appendValue(w, t.Values, v)
	} else {
		w = w.Bytes(nil)
	}
	if err != nil {
		return false, former, t.Wrap(err)
	}
	return t.callWithKey(opChange, k, w.Bool(wantFormer))
}

func (t *Keyed[K, V]) decode(e entry, failure error) (v V, ok bool, err error) {
	if failure != nil || !e.found {
		return v, false, failure
	}
	err = t.Wrap(DecodeFailure(t.Values.Decode(e.value, &v)))
	return v, err == nil, err
}

// Load returns the value of k.
func (t *Keyed[K, V]) Load(k K) (v V, ok bool, err error) {
	_, e, err := t.callWithKey(opLoad, k, nil)
	return t.decode(e, err)
}

// Store sets the value of k.
func (t *Keyed[K, V]) Store(k K, v V) error {
	_, _, err := t.change(k, nil, &v, false)
	return err
}

// LoadOrStore returns the value of k, and stores v if k has no value.
func (t *Keyed[K, V]) LoadOrStore(k K, v V) (actual V, loaded bool, err error) {
	done, former, err := t.change(k, new(entry), &v, false)
	if done && err == nil {
		return v, false, nil
	}
	return t.decode(former, err)
}

// LoadAndDelete deletes k and returns its value.
func (t *Keyed[K, V]) LoadAndDelete(k K) (v V, loaded bool, err error) {
	if t.Values.MayRunUserCode() {
		return t.deleteIfDecoded(k)
	}
	_, former, err := t.change(k, nil, nil, true)
	return t.decode(former, err)
}

// deleteIfDecoded is LoadAndDelete for values that a marshaler may refuse. A refused value must
// stay in the container.
func (t *Keyed[K, V]) deleteIfDecoded(k K) (v V, loaded bool, err error) {
	_, err = t.Update(k, func(old V, found bool) (V, hashmap.Op) {
		v, loaded = old, found
		return old, hashmap.Delete
	})
	if err != nil {
		var zero V
		return zero, false, err
	}
	return v, loaded, nil
}

// Update reads k, and does what f says if k is unchanged. If k has changed, the reply brings the
// new value for the next attempt.
func (t *Keyed[K, V]) Update(k K, f func(old V, loaded bool) (V, hashmap.Op)) (V, error) {
	var zero V
	_, current, err := t.callWithKey(opLoad, k, nil)
	for {
		old, loaded, failure := t.decode(current, err)
		if failure != nil {
			return zero, failure
		}
		v, action := f(old, loaded)
		next := &v
		switch keyed.Op(action) {
		case keyed.Keep:
			return old, nil
		case keyed.Delete:
			v, next = zero, nil
			if !loaded {
				return zero, nil
			}
		case keyed.Set:
		default:
			return zero, t.Wrap(keyed.UnknownOp(keyed.Op(action)))
		}
		var done bool
		done, current, err = t.change(k, new(current), next, false)
		if done && err == nil {
			return v, nil
		}
	}
}

// Range calls f for each key, fetching them a page at a time.
func (t *Keyed[K, V]) Range(f func(K, V) bool) error { return t.scan(keyed.Key{}, f) }

// RangeFrom is Range for the keys of a list that are at least from.
func (t *Keyed[K, V]) RangeFrom(from K, f func(K, V) bool) error {
	key, err := t.Keys.Encode(&from, new([]byte))
	if err != nil {
		return t.Wrap(err)
	}
	return t.scan(key, f)
}

func (t *Keyed[K, V]) scan(from keyed.Key, f func(K, V) bool) error {
	var refusal error // the error of the first value that could not be decoded
	for more := true; more; {
		reply, err := t.callNoWait(writeKey(t.begin(opScan), from))
		if err != nil {
			return err
		}
		r := message.Read(reply)
		more, from = r.Bool(), readKey(r)
		for r.More() {
			k, err := t.Keys.Decode(readKey(r))
			v, _, err := t.decode(entry{true, r.Bytes()}, t.Wrap(DecodeFailure(err)))
			if layout.IsUndecodable(err) {
				refusal = cmp.Or(refusal, err)
			} else if err != nil || !f(k, v) {
				return cmp.Or(err, refusal)
			}
		}
		if err := r.End(); err != nil {
			return t.Wrap(err)
		}
	}
	return refusal
}
