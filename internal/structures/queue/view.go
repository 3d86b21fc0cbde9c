package queue

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/delayed"
	"github.com/casement/casement/internal/structures/lease"
	"github.com/casement/casement/internal/structures/leaves"
	isync "github.com/casement/casement/internal/sync"
)

// root is the body of a queue object. Its first two cache lines are read by every call and seldom written.
type root struct {
	revision        shm.Counter      // whoever takes room under the limit, other than in the log, increments it afterwards
	closing         shm.Counter      // CloseSend sets it before it closes the log
	arrivals        isync.EventCount // consumers sleep here
	departures      isync.EventCount // producers sleep here
	limit, maxBytes shm.Counter      // any opener may set them; zero for none
	holdOff         holdOff

	leases lease.Root // its count of announcements also rises when a commit stages an earlier time for the map's first message

	chunklog.Ends
	aborts        shm.Counter       // a producer increments it after cancelling its own record
	isMemoryShort shm.Counter       // a hint: a producer sets it, and a consumer clears it and frees retired chunks at once
	creator       shm.Word[peer.ID] // zero, unless the queue ends with the handle that made it
	_             [3]uint64
	chunklog.First

	pushedToMap shm.Counter                 // a hint: how many of the map's entries were new to the queue
	turn        shm.Word[chunklog.Sequence] // a hint: the front of the log when a delayed message was last taken
	delayed     delayed.Root
}

// The hazard slots of a per-call context, besides the log's.
const (
	headSlot = 1
	// messageSlot protects a message that has been taken from elsewhere than the log. Walks use it too.
	messageSlot = delayed.EntrySlot
)

// view is a queue as any process can read it, without having it open.
type view struct {
	chunklog.Log
	mem     shm.Memory
	root    *root
	heap    *heap.Heap
	domain  *offptr.Domain
	typ     *layout.Type
	leases  lease.Pool
	delayed delayed.Map
}

func viewOf(e object.Entry) *view {
	v := new(view)
	v.viewEntry(e, e.Domain())
	return v
}

func (v *view) viewEntry(e object.Entry, domain *offptr.Domain) {
	v.mem, v.heap, v.domain, v.typ = domain.Mem, domain.Heap, domain, e.Types(Kind)[0]
	v.root = object.BodyOf[root](e).Deref(v.mem)
	v.Log = chunklog.New(domain.Env, &v.root.Ends, &v.root.First, v.typ.Width())
	v.leases = lease.NewPool(&v.root.leases, domain, &v.Log, &v.root.arrivals)
	v.delayed = delayed.Map{Root: &v.root.delayed, Domain: domain}
}

func (v *view) initRoot(b Bounds) {
	v.setBounds(b)
	v.root.delayed.Init()
	v.leases.Init()
	v.Init()
}

func (v *view) setBounds(b Bounds) {
	if b.Limit != nil {
		v.root.limit.Store(uint64(*b.Limit))
		v.root.revision.Add(1)
	}
	if b.MaxBytes != nil {
		v.root.maxBytes.Store(uint64(*b.MaxBytes))
	}
	v.root.departures.NotifyOne()
}

// closeSend needs no memory, and may be repeated. A commit reads closing after it has staged its entries, and closeSend
// settles staged entries after it has set closing. So no new message enters the map of a closed queue.
func (v *view) closeSend(g *offptr.Guard, a *chunklog.Appender) {
	v.root.closing.Store(1)
	v.root.delayed.Settle(g)
	a.CloseLog()
	v.root.arrivals.NotifyOne()
	v.root.departures.NotifyOne()
}

func (v *view) hooks() offptr.Hooks {
	return offptr.Hooks{Linked: v.linked, Pinned: v.leases.Pinned, Recycles: leaves.Recycles}
}

// linked is offptr.Hooks.Linked.
func (v *view) linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], isNew bool) bool {
	switch {
	case delayed.IsBlock(v.mem, block):
		return v.delayed.Table().Linked(reader, block, isNew)
	case v.IsChunk(block):
		return v.Linked(block, isNew)
	}
	return v.leases.Linked(block)
}

// walk visits each header from the head cursor on.
func (v *view) walk(g *offptr.Guard, visit chunklog.Visitor) {
	v.Walk(g, messageSlot, v.leases.Front, visit)
}

// each shows each message in place, until visit returns false: first the messages on leases, then the map's, and then the
// log's.
func (v *view) each(g *offptr.Guard, visit func(lease.Sighting) bool) {
	goOn := v.leases.Each(g, messageSlot, visit)
	v.delayed.Walk(g, leaves.Up, func(due shm.Instant, value []byte) bool {
		goOn = goOn && visit(lease.Sighting{Envelope: lease.OpenEnvelope(value, &v.Log), Due: due})
		return goOn
	})
	v.walk(g, func(o *chunklog.OpenChunk, c chunklog.Cursor, h chunklog.Header) bool {
		for i := c.Index(); goOn && h.Phase() == chunklog.Published && i < h.EndIndex(); i++ {
			message := v.Messages(o, chunklog.MakeCursor(c.Position(), i), h, 1).All()
			goOn = visit(lease.Sighting{Envelope: lease.Envelope{Message: message}})
		}
		return goOn
	})
}
