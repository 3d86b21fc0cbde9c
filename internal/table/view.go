package table

import (
	"github.com/casement/casement/internal/chain"
	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
)

// View is a list or a map as any process can read it, without having it open.
type View struct {
	chain   chain.Chain
	at      shm.Offset
	head    *chain.Link
	buckets *mapRoot // nil in a list
	seed    uint64
}

// Bind makes v a view of a list or map object.
func (v *View) Bind(e names.Entry) {
	mem, heap := e.Domain().Mem, e.Domain().Heap
	if e.Kind() == names.List {
		v.at = e.Body(shm.SizeOf[chain.Link]())
		v.head = shm.At[chain.Link](mem, v.at)
		v.chain = chain.Chain{Mem: mem, Heap: heap, Start: func(uint64) *chain.Link { return v.head }}
		return
	}
	v.at = e.Body(shm.SizeOf[mapRoot]())
	v.buckets = shm.At[mapRoot](mem, v.at)
	v.head, v.seed = &v.buckets.inline[0].link, v.buckets.seed.Load()
	v.chain = chain.Chain{Mem: mem, Heap: heap, Start: v.nearest, Stop: v.stop}
}

// Each calls visit, in order, with each key from the given one on and its value, in
// place, until it returns false.
func (v *View) Each(g *hazard.Guard, from Key, visit func(k Key, value []byte) bool) {
	v.chain.Walk(g, v.chain.Start, from, func(n chain.Node) bool {
		shm.RaceAcquire(v.at)
		return visit(v.chain.Key(n), v.chain.Value(n))
	}, nil)
}

// Len counts the keys.
func (v *View) Len(g *hazard.Guard) (n int) {
	v.chain.Walk(g, v.chain.Start, Key{}, func(chain.Node) bool {
		n++
		return true
	}, nil)
	return n
}

// Audit claims the table's blocks, and verifies the order of its keys.
func (v *View) Audit(a *core.Audit, g *hazard.Guard) {
	claim := func(n chain.Node) {
		at, size := v.chain.Extent(n)
		a.Claim(n.At, at+size-n.At)
	}
	v.chain.Walk(g, v.chain.Start, Key{}, func(n chain.Node) bool {
		claim(n)
		if k := v.chain.Key(n); v.buckets != nil && k.Order != v.order(k.Bytes) {
			fault.Corrupt("the key at %#x does not match its hash", n.At)
		}
		return true
	}, claim)
	if v.buckets != nil {
		v.auditBuckets(a)
	}
}

// linked is hazard.Hooks.Linked.
func (v *View) linked(eye *hazard.Guard, block shm.Offset, _ bool) bool {
	if s := shm.At[sheet](v.chain.Mem, block); v.buckets != nil && s.parent.Load()%2 == 0 {
		return shm.At[hazard.Link](v.chain.Mem, s.parent.Load()).Load() == block
	}
	return v.chain.Linked(eye, block)
}
