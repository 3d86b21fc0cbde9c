package skiplist

import (
	"math/rand/v2"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// index is the skip list's keyed.Index, keyed.Nodes and object.Mover: its upper levels.
type index struct {
	*keyed.View
	root  *root
	heads tower // the root, as the tower at which searches begin
	seed  uint64
}

func initRoot(e object.Entry) error {
	object.BodyOf[root](e).Deref(e.Env().Mem).seed.StoreRelease(shm.Tuned(rand.Uint64(), 0))
	return nil
}

func indexOf(e object.Entry) *index {
	at := object.BodyOf[root](e)
	v, r := keyed.NewView(e, Kind, at.Offset()), at.Deref(e.Env().Mem)
	x := &index{View: v, root: r, heads: tower(at), seed: r.seed.Load()}
	v.Nodes, v.Chain.Descend = x, x.descend
	v.Chain.Start = func(uint64) *chain.Link { return &r.head }
	v.SplitKey = v.KeyType.SplitSorted
	v.AppendKeyJSON = func(dst []byte, k keyed.Key) ([]byte, error) {
		return v.KeyType.AppendSortedJSON(dst, k.Order, k.Bytes)
	}
	return x
}

func (x *index) Locate(_ *offptr.Guard, k keyed.Key) (keyed.Key, *chain.Link) { return k, &x.root.head }
func (x *index) Inserted(c *keyed.Call)                                       { c.Guard.AddCount(1) }
func (x *index) Deleted(c *keyed.Call)                                        { c.Guard.AddCount(-1) }

func (x *index) Linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], _ bool) bool {
	return x.Chain.Linked(reader, offptr.Ptr[chain.Header](block))
}

func open(a *object.Attachment, name string, opts object.Options) (*keyed.Handle, error) {
	spec := object.Spec{Name: name, Kind: Kind, Types: opts.Types, MustExist: opts.MustExist, BodySize: shm.SizeOf[root](), Init: initRoot}
	return keyed.Open(a, spec, func(e object.Entry) (*keyed.View, keyed.Index) {
		x := indexOf(e)
		return x.View, x
	})
}

// Open finds or makes a skip list of Vs, ordered by K.
func Open[K comparable, V any](a *object.Attachment, name string, o keyed.Options) (*keyed.Typed[K, V], error) {
	return keyed.OpenTyped[K, V](a, Kind, name, o, open, keyed.SortedKeys[K])
}
