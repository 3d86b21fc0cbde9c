package hashmap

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
