// Package list is a chain in the order of its keys, with every search starting at its
// head. Package chain has the argument.
//
//	root.head ---> [ key | value ] ---> [ key | value ] ---> 0
package list

import (
	"cmp"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// root is the body of a list object.
type root struct {
	head chain.Link
}

// index is the list's keyed.Index, which is no more than its head.
type index struct {
	view *keyed.View
	head *chain.Link
}

func indexOf(e object.Entry) *index {
	at := object.BodyOf[root](e)
	v := keyed.NewView(e, Kind, at.Offset())
	head := &at.Deref(e.Env().Mem).head
	v.Chain.Start = func(uint64) *chain.Link { return head }
	v.AppendKeyJSON = func(dst []byte, k keyed.Key) ([]byte, error) {
		return v.KeyType.AppendOrderedJSON(dst, k.Order, k.Bytes)
	}
	v.SplitKey = v.KeyType.SplitOrdered
	return &index{v, head}
}

func (x *index) Locate(_ *offptr.Guard, k keyed.Key) (keyed.Key, *chain.Link) { return k, x.head }
func (x *index) Inserted(*keyed.Call)                                         {}
func (x *index) Deleted(*keyed.Call)                                          {}

func (x *index) Linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], _ bool) bool {
	return x.view.Chain.Linked(reader, offptr.Ptr[chain.Header](block))
}

func open(a *object.Attachment, name string, opts object.Options) (*keyed.Handle, error) {
	spec := object.Spec{Name: name, Kind: Kind, Types: opts.Types, MustExist: opts.MustExist, BodySize: shm.SizeOf[root]()}
	return keyed.Open(a, spec, func(e object.Entry) (*keyed.View, keyed.Index) {
		x := indexOf(e)
		return x.view, x
	})
}

// Open finds or makes a list of Vs, ordered by K.
func Open[K cmp.Ordered, V any](a *object.Attachment, name string, o keyed.Options) (*keyed.Typed[K, V], error) {
	return keyed.OpenTyped[K, V](a, Kind, name, o, open, keyed.OrderedKeys[K])
}
