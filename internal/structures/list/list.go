// Package list is a chain in the order of its keys, with every search starting at its head. Package
// chain argues that it is correct.
//
//	root.head ---> [ key | value ] ---> [ key | value ] ---> 0
package list

import (
	"cmp"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/typejson"
)

// root is the body of a list object.
type root struct {
	head chain.Link
}

// list is a list as any process can read it. It is its own object.Mover.
type list struct {
	view  *keyed.View
	chain chain.Chain
	head  *chain.Link
}

func listOf(e object.Entry) *list {
	at, env := object.BodyOf[root](e), e.Env()
	v := keyed.NewView(e, Kind, at.Offset())
	l := &list{view: v, head: &at.Deref(env.Mem).head}
	l.chain = chain.Chain{Mem: env.Mem, Heap: env.Heap, Start: func(uint64) *chain.Link { return l.head }}
	v.NewCursor = func() keyed.Cursor { return &cursor{list: l} }
	v.Hooks = offptr.Hooks{Linked: l.linked, Adopted: l.chain.UnlinkTarget}
	v.AppendKeyJSON = func(dst []byte, k keyed.Key) ([]byte, error) {
		return typejson.AppendOrdered(v.KeyType, dst, k.Order, k.Bytes)
	}
	v.SplitKey = v.KeyType.SplitOrdered
	return l
}

func (l *list) linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], _ bool) bool {
	return l.chain.Linked(reader, offptr.Ptr[chain.Header](block))
}

func (l *list) CanMove(heap.Block) bool { return true }

// Evacuate walks the list once, which costs less than a search for each block.
func (l *list) Evacuate(g *offptr.Guard, from *heap.Evacuation, _ []offptr.Ptr[offptr.Block]) int {
	return l.chain.Evacuate(g, from)
}

func open(a *object.Attachment, name string, opts object.Options) (*keyed.Handle, error) {
	return keyed.Open(a, keyed.Spec[root](Kind, name, opts, nil), func(e object.Entry) *keyed.View { return listOf(e).view })
}

// Open finds or makes a list of Vs, ordered by K.
func Open[K cmp.Ordered, V any](a *object.Attachment, name string, o keyed.Options) (*keyed.Typed[K, V], error) {
	return keyed.OpenTyped[K, V](a, Kind, name, o, open, keyed.OrderedKeys[K])
}
