package skiplist

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/typejson"
)

// index is the ordered map's leaves.Index: its tree.
type index struct {
	leaves.Table
	view *keyed.View
	root *Root
}

func initRoot(e object.Entry) error {
	object.BodyOf[Root](e).Deref(e.Env().Mem).Init()
	return nil
}

func newIndex(domain *offptr.Domain, root *Root) *index {
	x := &index{root: root}
	x.Init(domain, &root.table, x)
	x.IsOrdered, x.Ordered = true, x
	return x
}

// NewTable returns the tree with a root that another kind has embedded. Its calls use all of a guard's slots.
func NewTable(domain *offptr.Domain, root *Root) *leaves.Table { return &newIndex(domain, root).Table }

func indexOf(e object.Entry) *index {
	at := object.BodyOf[Root](e)
	x := newIndex(e.Domain(), at.Deref(e.Env().Mem))
	v := keyed.NewTableView(e, Kind, at.Offset(), &x.Table)
	v.SplitKey = func(key []byte) (order uint64, sorted []byte, err error) {
		sorted, err = v.KeyType.SortKey(key)
		return 0, sorted, err
	}
	v.AppendKeyJSON = func(dst []byte, k keyed.Key) ([]byte, error) { return typejson.AppendSorted(v.KeyType, dst, k.Bytes) }
	x.view = v
	return x
}

func open(a *object.Attachment, name string, opts object.Options) (*keyed.Handle, error) {
	return keyed.Open(a, keyed.Spec[Root](Kind, name, opts, initRoot), func(e object.Entry) *keyed.View { return indexOf(e).view })
}
