// Package hashmap is a hash table of copy-on-write leaves, which grows and shrinks a cell at a time
// (linear hashing: Litwin). Package leaves argues that the operations on keys are correct.
//
// A key's order is its hash. A cell of depth d has the orders that begin with the same d bits. A
// split leaves the cell the lower half of its orders, and gives the upper half to a cell that was
// vacant: its child.
//
//	orders     000...    001...    010...    011...    100...    101...    110...    111...
//	depth 1  | cell 0                                | cell 1                                |
//	depth 2  | cell 0            | cell 2            | cell 1            | cell 3            |
//	depth 3  | cell 0  | cell 4  | cell 2  | cell 5  | cell 1  | cell 6  | cell 3  | cell 7  |
//
// Invariant: the ranges of the cells that are not vacant divide the orders. So one cell's word
// proves whether a key belongs there. A search that finds a cell vacant goes to that cell's parent.
// A search that finds a cell deeper than it expected goes to a child.
//
// The root's count of cells is only a hint of where to begin. The cells are split in the order of
// their children's numbers, so that the hint is nearly always right. A cell whose leaf is full is
// split out of turn.
//
// A split and a merge each take effect in one offptr.Commit of the two cells. A page of cells is
// moved or freed in a commit of its link and all its cells, which become leaves.Gone. So nobody can
// change a page that has been unlinked. A writer that dies between two commits leaves a stale hint
// or a page of vacant cells, and later growth or shrinking puts both right.
package hashmap

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/typejson"
)

// Index is the map's leaves.Index: its cells. Other kinds may be built on it.
type Index struct {
	leaves.Table
	View *keyed.View
	// UsualLeaf is how many bytes of a leaf a search prefetches.
	UsualLeaf shm.Size
	root      *Root
}

func initRoot(e object.Entry) error {
	object.BodyOf[Root](e).Deref(e.Env().Mem).Init(e.Env().Mem)
	return nil
}

func indexOf(e object.Entry) *Index { return NewIndex(e, Kind) }

// NewIndex returns the index of an object whose body begins with a Root.
func NewIndex(e object.Entry, kind object.Kind) *Index {
	at := object.BodyOf[Root](e)
	x := &Index{root: at.Deref(e.Env().Mem), UsualLeaf: 3 * shm.CacheLine}
	x.Init(e.Domain(), &x.root.table, x)
	v := keyed.NewTableView(e, kind, at.Offset(), &x.Table)
	v.AppendKeyJSON = func(dst []byte, k keyed.Key) ([]byte, error) { return typejson.AppendKey(v.KeyType, dst, k.Bytes) }
	v.TryFind = func(g *offptr.Record, key []byte) ([]byte, leaves.Outcome) { return x.TryFind(g, x.Hash(key), key) }
	x.View = v
	return x
}

func open(a *object.Attachment, name string, opts object.Options) (*keyed.Handle, error) {
	return keyed.Open(a, keyed.Spec[Root](Kind, name, opts, initRoot), func(e object.Entry) *keyed.View { return indexOf(e).View })
}
