package keyed

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Roles are those of every keyed kind.
func Roles() []object.Role { return []object.Role{object.Key, object.Value} }

// Nodes is how a structure makes, reads and changes the nodes of its chain. Unless it keeps more
// in them than a key and a value, the *chain.Chain itself does that.
type Nodes interface {
	New(g *offptr.Guard, k Key, valueSize shm.Size) (chain.Node, error)
	Value(n chain.Node) []byte
	Put(g *offptr.Guard, p chain.Place, n chain.Node) bool
	Delete(g *offptr.Guard, p chain.Place) bool
}

// View is a keyed structure as any process can read it, without having it open.
type View struct {
	Chain              chain.Chain
	Nodes              Nodes
	Root               shm.Offset
	KeyType, ValueType *layout.Type
	// AppendKeyJSON appends a key as JSON, and fails if it is malformed.
	AppendKeyJSON func(dst []byte, k Key) ([]byte, error)
	// SplitKey turns a sound key in a hash map's encoding into the structure's own. It is nil if those are the same.
	SplitKey func(key []byte) (order uint64, rest []byte, err error)
}

// NewView returns a view that lacks only Chain.Start, Chain.Sentinel, AppendKeyJSON and SplitKey.
func NewView(e object.Entry, kind object.Kind, root shm.Offset) *View {
	types := e.Types(kind)
	v := &View{Chain: chain.Chain{Mem: e.Env().Mem, Heap: e.Env().Heap}, Root: root, KeyType: types[0], ValueType: types[1]}
	v.Nodes = &v.Chain
	return v
}

// each calls visit, in order, with each key from the given one on and its value, in
// place, until it returns false.
func (v *View) each(g *offptr.Guard, from Key, visit func(k Key, value []byte) bool) {
	v.Chain.Walk(g, v.Chain.Start, from, func(n chain.Node) bool {
		shm.RaceAcquire(v.Root)
		return visit(v.Chain.Key(n), v.Nodes.Value(n))
	}, nil)
}

// Count is object.Kind's.
func (v *View) Count(g *offptr.Guard) (counts object.Counts) {
	v.Chain.Walk(g, v.Chain.Start, Key{}, func(chain.Node) bool {
		counts.Len++
		return true
	}, nil)
	return counts
}

// Estimate is object.Kind's, for a structure that counts its keys in its guards.
func Estimate(e object.Entry) object.Counts {
	keys, _ := e.Domain().SumCounts()
	return object.Counts{Len: int(max(keys, 0))}
}

// Dump is object.Kind's.
func (v *View) Dump(g *offptr.Guard, out *object.JSONLines) {
	v.each(g, Key{}, func(k Key, value []byte) bool {
		out.Field("key", func(b []byte) ([]byte, error) { return v.AppendKeyJSON(b, k) })
		return out.Value(v.ValueType, value)
	})
}

// CanMove implements object.Mover.
func (v *View) CanMove(heap.Block) bool { return true }

// Evacuate implements object.Mover.
func (v *View) Evacuate(g *offptr.Guard, from *heap.Evacuation) int { return v.Chain.Evacuate(g, from) }

// AuditNodes claims the nodes, verifies their order, and shows verify each that is not deleted.
func (v *View) AuditNodes(a *object.Audit, g *offptr.Guard, verify func(chain.Node)) {
	claim := func(n chain.Node) { a.Claim(n.At.Block(), v.Chain.Size(n)) }
	v.Chain.Walk(g, v.Chain.Start, Key{}, func(n chain.Node) bool {
		claim(n)
		verify(n)
		return true
	}, claim)
}
