package queue

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// view is a queue as any process can read it, without having it open.
type view struct {
	mem   shm.Memory
	heap  *heap.Heap
	root  *root
	at    offptr.Ptr[root]
	typ   *layout.Type
	width int // of a message, or -1 if that varies
}

func viewOf(e object.Entry) view {
	env, at, t := e.Env(), object.BodyOf[root](e), e.Types(Kind)[0]
	return view{mem: env.Mem, heap: env.Heap, root: at.Deref(env.Mem), at: at, typ: t, width: t.Width()}
}

func (v *view) recordedLimit() int { return int(v.root.limit.Load()) }

// visitor is shown a record, or the seal or vacant header that ends a chunk, and reports
// whether to go on.
type visitor func(o *openChunk, c cursor, h header) bool

// walk visits each header from the head cursor on.
func (v *view) walk(g *offptr.Guard, visit visitor) {
	defer g.ClearHazard(frontSlot)
	defer g.ClearHazard(walkSlot)
	var o openChunk
	v.follow(&o, g, walkSlot, &v.root.head)
	for {
		seal, isSealed := v.walkChunk(&o, visit)
		if !isSealed || !v.walkOn(g, &o, seal) {
			return
		}
	}
}

// walkChunk reports whether it came to a seal and visit wants more.
func (v *view) walkChunk(o *openChunk, visit visitor) (seal cursor, goOn bool) {
	c := o.headCursor.Load()
	v.confirm(o, c)
	for {
		h := o.header(c.position()).Load()
		if !visit(o, c, h) || h == vacantHeader {
			return c, false
		}
		if h == sealHeader {
			return c, true
		}
		c = c.pastRecord(h)
	}
}

// walkOn makes o the next chunk that is still linked, and reports whether there is one.
func (v *view) walkOn(g *offptr.Guard, o *openChunk, seal cursor) bool {
	next, nextSerial, nextSeq := o.next.Load(), o.serial.Load()+1, o.sequence(seal)
	if !next.isChunk() {
		return false
	}
	g.SetHazard(walkSlot, next.chunk().Block())
	front := v.open(offptr.Protect(g, frontSlot, &v.root.head))
	if front.serial.Load() > nextSerial { // the head has passed it, so the hazard came too late
		*o = v.open(offptr.Protect(g, walkSlot, &v.root.head))
		if o.serial.Load() <= nextSerial {
			fault.Corrupt("the chunk at %#x is out of order", o.at)
		}
		return true
	}
	*o = v.open(next.chunk())
	if o.serial.Load() != nextSerial || o.firstSeq != nextSeq {
		fault.Corrupt("the chunk at %#x does not follow on from the one before", o.at)
	}
	return true
}

// each calls visit for each message, consuming nothing, until it returns false.
// Those that have been delivered before come first, with their count of attempts.
func (v *view) each(g *offptr.Guard, visit func(message []byte, attempts int) bool) {
	v.walk(g, func(*openChunk, cursor, header) bool { return false }) // confirms the last claim
	for _, seen := range v.heldOldestFirst(func(*lease) bool { return true }) {
		message, attempts, stillHeld := v.copyLeased(seen)
		if stillHeld && !visit(message, attempts) {
			return
		}
	}
	v.walk(g, func(o *openChunk, c cursor, h header) bool {
		for i := c.index(); h.phase() == published && i < h.endIndex(); i++ {
			if !visit(v.messages(o, makeCursor(c.position(), i), h, 1).All(), 0) {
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

// linked is offptr.Hooks.Linked. A new chunk's predecessor is protected by the
// guard that names the chunk.
func (v *view) linked(_ *offptr.Guard, block offptr.Ptr[offptr.Block], isNew bool) bool {
	at := offptr.Ptr[chunk](block)
	c := at.Deref(v.mem)
	switch {
	case !isNew:
		return v.root.head.Load() == at
	case c.kind.Load() == chunkBlock:
		return c.prev.Load().Deref(v.mem).next.Load() == successor(at)
	}
	for table := range v.tables {
		if table.Block() == block {
			return true
		}
	}
	return false
}
