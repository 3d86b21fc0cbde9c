package queue

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// The hazard slots of a per-call context, besides the log's.
const (
	headSlot = 1
	walkSlot = 3
)

// view is a queue as any process can read it, without having it open.
type view struct {
	chunklog.Log
	mem  shm.Memory
	heap *heap.Heap
	root *root
	typ  *layout.Type
}

func viewOf(e object.Entry) view {
	env, t := e.Env(), e.Types(Kind)[0]
	r := object.BodyOf[root](e).Deref(env.Mem)
	log := chunklog.New(env, &r.Ends, &r.First, t.Width())
	return view{Log: log, mem: env.Mem, heap: env.Heap, root: r, typ: t}
}

func (v *view) recordedLimit() int { return int(v.root.limit.Load()) }

// walk visits each header from the head cursor on.
func (v *view) walk(g *offptr.Guard, visit chunklog.Visitor) {
	v.Walk(g, walkSlot, v.confirmedFront, visit)
}

func (v *view) confirmedFront(o *chunklog.OpenChunk) chunklog.Cursor {
	c := o.HeadCursor.Load()
	v.confirm(o, c)
	return c
}

// each calls visit for each message, consuming nothing, until it returns false.
// Those that have been delivered before come first, with their count of attempts.
func (v *view) each(g *offptr.Guard, visit func(message []byte, attempts int) bool) {
	v.walk(g, func(*chunklog.OpenChunk, chunklog.Cursor, chunklog.Header) bool { return false }) // confirms the last claim
	for _, seen := range v.heldOldestFirst(func(*lease) bool { return true }) {
		message, attempts, stillHeld := v.copyLeased(seen)
		if stillHeld && !visit(message, attempts) {
			return
		}
	}
	v.walk(g, func(o *chunklog.OpenChunk, c chunklog.Cursor, h chunklog.Header) bool {
		for i := c.Index(); h.Phase() == chunklog.Published && i < h.EndIndex(); i++ {
			if !visit(v.Messages(o, chunklog.MakeCursor(c.Position(), i), h, 1).All(), 0) {
				return false
			}
		}
		return true
	})
}

// copyLeased copies the message of another's lease. Only the lease pins its chunk, so what
// was read, damage and faults included, counts only if the lease has not changed since.
func (v *view) copyLeased(seen leaseSnapshot) (message []byte, attempts int, stillHeld bool) {
	l := seen.at.Deref(v.mem)
	var damage error
	completed := shm.Speculate(func() {
		damage = fault.Try(func() { message = append(message, v.leasedMessage(l).All()...) })
	})
	attempts = int(l.attempts.Load())
	shm.Fence()
	if l.state.Load() != seen.state {
		return nil, 0, false
	}
	if !completed {
		fault.Corrupt("the message of the delivery at %#x has no storage", seen.at)
	}
	if damage != nil {
		panic(damage)
	}
	return message, attempts, true
}

// linked is offptr.Hooks.Linked.
func (v *view) linked(_ *offptr.Guard, block offptr.Ptr[offptr.Block], isNew bool) bool {
	if v.IsChunk(block) {
		return v.Linked(block, isNew)
	}
	for table := range v.tables {
		if table.Block() == block {
			return true
		}
	}
	return false
}
