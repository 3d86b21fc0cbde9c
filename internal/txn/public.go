package txn

// What the public packages need, and their users must not see.

import "unsafe"

// Ref is what the public Tx embeds. Each run of a function gets a new Ref, so that a Tx which the
// user keeps stays invalid.
type Ref struct{ tx *Tx }

func (r *Ref) ref() *Ref { return r }

// Public is a pointer to the public Tx, which this package cannot import. Its Ref must be its only field.
type Public[T any] interface {
	*T
	ref() *Ref
}

// Of returns the transaction behind a public Tx. It returns nil if the Tx is nil, or its function has returned.
func Of[T any, P Public[T]](p P) *Tx {
	if p == nil {
		return nil
	}
	return (*Ref)(unsafe.Pointer(p)).tx
}

// newRef allocates many Refs at once, since an allocation for each would take a tenth of a short transaction.
func (tx *Tx) newRef() *Ref {
	const together = 64
	if len(tx.refs) == 0 {
		tx.refs = make([]Ref, together)
	}
	r := &tx.refs[0]
	tx.refs, r.tx = tx.refs[1:], tx
	return r
}
