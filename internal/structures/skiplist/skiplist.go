package skiplist

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
)

// index is the ordered map's leaves.Index: its tree.
type index struct {
	leaves.Table
	view *keyed.View
	root *root
}

func initRoot(e object.Entry) error {
	r := object.BodyOf[root](e).Deref(e.Env().Mem)
	r.table.Init()
	r.top.StoreRelease(leaves.MakeWord(leafHeight, 0, 0))
	return nil
}

func indexOf(e object.Entry) *index {
	at := object.BodyOf[root](e)
	x := &index{root: at.Deref(e.Env().Mem)}
	x.Init(e.Domain(), &x.root.table, x)
	x.IsOrdered = true
	v := keyed.NewTableView(e, Kind, at.Offset(), &x.Table)
	v.SplitKey = func(key []byte) (order uint64, sorted []byte, err error) {
		sorted, err = v.KeyType.SortKey(key)
		return 0, sorted, err
	}
	v.AppendKeyJSON = func(dst []byte, k keyed.Key) ([]byte, error) { return v.KeyType.AppendSortedJSON(dst, k.Bytes) }
	x.view = v
	return x
}

func open(a *object.Attachment, name string, opts object.Options) (*keyed.Handle, error) {
	return keyed.Open(a, keyed.Spec[root](Kind, name, opts, initRoot), func(e object.Entry) *keyed.View { return indexOf(e).view })
}
