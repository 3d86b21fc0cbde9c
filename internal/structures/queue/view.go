package queue

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/structures/skiplist"
)

// The hazard slots of a per-call context, besides the log's.
const (
	headSlot = 1
	// messageSlot protects a message that has been taken from elsewhere than the log. Walks use it too.
	messageSlot = leaves.EntrySlot
)

// view is a queue as any process can read it, without having it open.
type view struct {
	chunklog.Log
	mem    shm.Memory
	root   *root
	heap   *heap.Heap
	env    *offptr.Env
	domain *offptr.Domain
	typ    *layout.Type
	table  atomic.Pointer[leaves.Table] // the map, once it has been needed
}

func viewOf(e object.Entry) *view {
	v := new(view)
	v.viewEntry(e, e.Domain())
	return v
}

func (v *view) viewEntry(e object.Entry, domain *offptr.Domain) {
	v.env, v.domain, v.typ = e.Env(), domain, e.Types(Kind)[0]
	v.mem, v.heap = v.env.Mem, v.env.Heap
	v.root = object.BodyOf[root](e).Deref(v.mem)
	v.Log = chunklog.New(v.env, &v.root.Ends, &v.root.First, v.typ.Width())
}

func (v *view) initRoot(limit int, maxBytes int64) {
	v.root.limit.StoreRelease(uint64(limit))
	v.root.maxBytes.StoreRelease(uint64(maxBytes))
	v.root.earliest.StoreRelease(never)
	v.root.tree.Init()
	v.Init()
}

func (v *view) delayedMap() *leaves.Table {
	if v.table.Load() == nil {
		v.table.CompareAndSwap(nil, skiplist.NewTable(v.domain, &v.root.tree))
	}
	return v.table.Load()
}

func (v *view) hooks() offptr.Hooks {
	return offptr.Hooks{Linked: v.linked, Pinned: v.pinnedBlocks, Recycles: leaves.Recycles}
}

// linked is offptr.Hooks.Linked.
func (v *view) linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], isNew bool) bool {
	switch {
	case isOfMap(v.mem, block):
		return v.delayedMap().Linked(reader, block, isNew)
	case v.IsChunk(block):
		return v.Linked(block, isNew)
	}
	for t := range v.tables {
		if t.at.Block() == block {
			return true
		}
	}
	return false
}

// walk visits each header from the head cursor on.
func (v *view) walk(g *offptr.Guard, visit chunklog.Visitor) {
	v.Walk(g, messageSlot, func(o *chunklog.OpenChunk) chunklog.Cursor {
		front := o.HeadCursor.Load()
		v.confirm(o, front)
		return front
	}, visit)
}

// walkMap visits the map's entries from a bound on. g must protect nothing else.
func (v *view) walkMap(g *offptr.Guard, from leaves.Bound, visit func(due shm.Instant, value []byte) bool) {
	defer clearHazards(g)
	v.delayedMap().NewCursor().Walk(g, from, func(k leaves.Key, value []byte) bool { return visit(dueOf(k.Bytes), value) })
}

func clearHazards(g *offptr.Guard) {
	for slot := range offptr.Slots {
		g.ClearHazard(slot)
	}
}

// each shows each message in place, until visit returns false: those on leases, then the map's, and then the log's.
func (v *view) each(g *offptr.Guard, visit func(envelope) bool) {
	v.walk(g, func(*chunklog.OpenChunk, chunklog.Cursor, chunklog.Header) bool { return false }) // confirms the last claim
	goOn := v.eachOnLease(g, visit)
	v.walkMap(g, leaves.Bound{}, func(_ shm.Instant, value []byte) bool {
		goOn = goOn && visit(v.openEnvelope(value))
		return goOn
	})
	v.walk(g, func(o *chunklog.OpenChunk, c chunklog.Cursor, h chunklog.Header) bool {
		for i := c.Index(); goOn && h.Phase() == chunklog.Published && i < h.EndIndex(); i++ {
			goOn = visit(envelope{message: v.Messages(o, chunklog.MakeCursor(c.Position(), i), h, 1).All()})
		}
		return goOn
	})
}

// eachOnLease goes by age, and leaves out the errors' texts. A lease's state never comes back, so one that is the
// same after the hazard has been set has pinned that block until then.
func (v *view) eachOnLease(g *offptr.Guard, visit func(envelope) bool) (goOn bool) {
	var found []returnEntry
	for at, l := range v.leases {
		if state := offptr.Read(g, &l.state); state&held != 0 {
			found = append(found, returnEntry{at: at, state: state})
		}
	}
	slices.SortFunc(found, func(a, b returnEntry) int { return cmp.Compare(a.state, b.state) })
	for _, e := range found {
		l := e.at.Deref(v.mem)
		block, message, past := l.block.Load(), l.message.Load(), l.history.Load()
		g.SetHazard(messageSlot, block)
		if offptr.Read(g, &l.state) == e.state && !visit(v.envelopeAt(block, message, past, 0)) {
			return false
		}
	}
	return true
}

// auditLeases claims the tables of leases, and verifies the deliveries.
func (v *view) auditLeases(a *object.Audit) {
	for t := range v.tables {
		a.Claim(t.at.Block(), leaseSize*(1+shm.Size(t.count.Load())))
		if t.total.Load() != t.count.Load()+uint64(v.leasesFrom(t.next.Load())) {
			fault.Corrupt("the table of leases at %#x has the wrong total", t.at)
		}
	}
	for at, l := range v.leases {
		state := l.state.Load()
		if state&held == 0 || state.isStaged() {
			continue
		}
		hasMessage, owner := a.InUse(l.block.Load()), l.owner.Load()
		if (!hasMessage || owner == 0) && l.state.Load() == state {
			fault.Corrupt("the delivery at %#x has lost its message or its owner", at)
		}
	}
}

// auditMap claims the map's blocks, and compares its entries with what the root says of them.
func (v *view) auditMap(a *object.Audit, g *offptr.Guard) {
	skiplist.AuditTable(v.delayedMap(), a, g)
	before, entries, first := v.readMoves(g), 0, never
	earliest := offptr.Read(g, &v.root.earliest)
	v.walkMap(g, leaves.Bound{}, func(due shm.Instant, value []byte) bool {
		v.openEnvelope(value)
		entries, first = entries+1, min(first, due)
		return true
	})
	if v.readMoves(g) == before && (entries != before.inMap() || first < earliest) {
		fault.Corrupt("it has %d delayed messages from the time %d on, and says %d from %d on", entries, first, before.inMap(), earliest)
	}
}
