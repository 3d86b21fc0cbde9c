package keyed

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// Roles returns the roles of the types of every keyed kind.
func Roles() []object.Role { return []object.Role{object.Key, object.Value} }

// View is a keyed structure as any process can read it, without having it open.
type View struct {
	Root               shm.Offset
	KeyType, ValueType *layout.Type
	NewCursor          func() Cursor
	Hooks              offptr.Hooks
	Table              *leaves.Table // nil unless the structure is made of leaves

	// TryFind is nil, or the fast path of a cursor's Find for a caller that only reads.
	TryFind func(g *offptr.Record, key []byte) ([]byte, leaves.Outcome)
	// AppendKeyJSON appends a key as JSON, and fails if it is malformed.
	AppendKeyJSON func(dst []byte, k Key) ([]byte, error)
	// SplitKey turns a valid key in a hash map's encoding into the structure's own encoding. It is
	// nil if the two encodings are the same.
	SplitKey func(key []byte) (order uint64, rest []byte, err error)
}

// NewView returns a view that has only its root and its types.
func NewView(e object.Entry, kind object.Kind, root shm.Offset) *View {
	types := e.Types(kind)
	return &View{Root: root, KeyType: types[0], ValueType: types[1]}
}

// NewTableView returns a view of a table of leaves. The caller sets AppendKeyJSON and SplitKey.
func NewTableView(e object.Entry, kind object.Kind, root shm.Offset, t *leaves.Table) *View {
	v := NewView(e, kind, root)
	v.Table, v.Hooks = t, offptr.Hooks{Linked: t.Linked, Recycles: leaves.Recycles}
	v.NewCursor = func() Cursor { return t.NewCursor() }
	return v
}

// Count does the work of object.Kind.Count.
func (v *View) Count(g *offptr.Guard) object.Counts {
	return object.Counts{Len: v.NewCursor().Count(g)}
}

// Estimate does the work of object.Kind.Estimate, for a structure that counts its keys in its
// guards.
func Estimate(e object.Entry) object.Counts {
	keys, _ := e.Domain().SumKeys()
	return object.Counts{Len: int(max(keys, 0))}
}

// Dump does the work of object.Kind.Dump.
func (v *View) Dump(g *offptr.Guard, out *object.JSONLines) {
	v.NewCursor().Walk(g, leaves.Bound{}, func(k Key, value []byte) bool {
		shm.RaceAcquire(v.Root)
		out.Field("key", func(b []byte) ([]byte, error) { return v.AppendKeyJSON(b, k) })
		return out.Value(v.ValueType, value)
	})
}
