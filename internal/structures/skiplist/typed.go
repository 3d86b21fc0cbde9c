package skiplist

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
)

// Typed is an ordered map from Ks to Vs. The public package documents its methods.
type Typed[K comparable, V any] struct {
	Keyed *keyed.Typed[K, V]
	index *index
}

// Open finds or makes an ordered map from Ks to Vs.
func Open[K comparable, V any](a *object.Attachment, name string, o keyed.Options) (*Typed[K, V], error) {
	t, err := keyed.OpenTyped[K, V](a, Kind, name, o, open, keyed.SortedKeys[K])
	if err != nil {
		return nil, err
	}
	return &Typed[K, V]{t, t.Untyped.Table.Index.(*index)}, nil
}

// Entry is a key and its value, if OK. If the value could not be decoded, the Entry has only the
// key.
type Entry[K comparable, V any] struct {
	Key   K
	Value V
	OK    bool
}

// entryAtEnd moves the call's cursor to the least or the greatest key, and returns its entry.
func (t *Typed[K, V]) entryAtEnd(c *keyed.Call, d leaves.Direction) (e Entry[K, V], refusal error) {
	value, found := t.index.moveToEnd(keyed.LeafCursor(c), c.Guard, d)
	shm.RaceAcquire(t.Keyed.Untyped.Root)
	if !found {
		return e, nil
	}
	k := t.Keyed.Keys.MustDecode(keyed.LeafCursor(c).Key())
	if refusal := t.Keyed.Untyped.CheckDecoded(t.Keyed.Values.Decode(value, &e.Value)); refusal != nil {
		return Entry[K, V]{Key: k}, refusal
	}
	e.Key, e.OK = k, true
	return e, nil
}

// End returns the least key, with leaves.Up, or the greatest, with leaves.DownFromEnd.
func (t *Typed[K, V]) End(d leaves.Direction) (e Entry[K, V], err error) {
	err = t.Keyed.Untyped.Do(func(c *keyed.Call) (err error) {
		e, err = t.entryAtEnd(c, d)
		return err
	})
	return e, err
}

// PopMin deletes a key that was the least when it was found. It keeps a key whose value it cannot
// decode.
func (t *Typed[K, V]) PopMin() (popped Entry[K, V], err error) {
	err = t.Keyed.Untyped.Do(func(c *keyed.Call) error {
		cursor := keyed.LeafCursor(c)
		cursor.IsDraining = true
		defer func() { cursor.IsDraining = false }()
		for {
			e, refusal := t.entryAtEnd(c, leaves.Up)
			shm.RaceRelease(t.Keyed.Untyped.Root)
			if !e.OK || cursor.Delete(c.Guard) {
				popped = e
				return refusal
			}
		}
	})
	return popped, err
}

// Rank returns the number of keys below k.
func (t *Typed[K, V]) Rank(k K) (rank int, err error) {
	err = t.Keyed.WithKey(&k, func(c *keyed.Call, key keyed.Key) error {
		rank = t.index.countUpTo(keyed.LeafCursor(c), c.Guard, leaves.Bound{Key: key, Direction: leaves.Down})
		return nil
	})
	return rank, err
}
