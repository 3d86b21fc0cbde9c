package skiplist

import (
	"github.com/casement/casement/internal/structures/keyed"
	itxn "github.com/casement/casement/internal/txn"
	"github.com/casement/casement/txn"
)

// TxMap is a map as a transaction sees it, with that transaction's changes on top. Other
// calls see the changes only when the transaction commits.
type TxMap[K comparable, V any] struct {
	typed *keyed.Typed[K, V]
	tx    *txn.Tx
}

// In returns the map's calls in a transaction. They fail with fs.ErrInvalid if the map was opened
// through another Segment, or the transaction's function has returned.
func (m *Map[K, V]) In(tx *txn.Tx) TxMap[K, V] { return TxMap[K, V]{m.typed.Keyed, tx} }

// Load returns the value of k, and whether there is one.
func (m TxMap[K, V]) Load(k K) (v V, ok bool, err error) { return m.typed.LoadIn(itxn.Of(m.tx), k) }

// Store sets the value of k.
func (m TxMap[K, V]) Store(k K, v V) error { return m.typed.StoreIn(itxn.Of(m.tx), k, v) }

// Delete deletes k, if it is there.
func (m TxMap[K, V]) Delete(k K) error { return m.typed.DeleteIn(itxn.Of(m.tx), k) }

// Range calls f for each key in rising order, until f returns false. It misses and repeats
// no key, and the transaction runs again if a key comes or goes in the part that Range has
// visited. f may make calls in the transaction, and Range then sees what f has changed
// further on.
func (m TxMap[K, V]) Range(f func(K, V) bool) error {
	return m.typed.RangeIn(itxn.Of(m.tx), nil, false, f)
}

// RangeFrom is Range for the keys that are at least from.
func (m TxMap[K, V]) RangeFrom(from K, f func(K, V) bool) error {
	return m.typed.RangeIn(itxn.Of(m.tx), &from, false, f)
}

// ReverseRange is Range in falling order.
func (m TxMap[K, V]) ReverseRange(f func(K, V) bool) error {
	return m.typed.RangeIn(itxn.Of(m.tx), nil, true, f)
}

// ReverseRangeFrom is ReverseRange for the keys that are at most from.
func (m TxMap[K, V]) ReverseRangeFrom(from K, f func(K, V) bool) error {
	return m.typed.RangeIn(itxn.Of(m.tx), &from, true, f)
}
