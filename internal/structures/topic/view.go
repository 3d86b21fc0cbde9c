package topic

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/structures/chunklog"
)

// readSlot protects the chunk that is being read. The last slot is left to the chain of positions.
const readSlot = 1

// view is a topic as any process can read it, without having it open.
type view struct {
	chunklog.Log
	root      *root
	positions chain.Chain
	peers     *peer.Registry
	typ       *layout.Type
}

func viewOf(e object.Entry) view {
	env, t := e.Env(), e.Types(Kind)[0]
	r := object.BodyOf[root](e).Deref(env.Mem)
	positions := chain.Chain{
		Mem: env.Mem, Heap: env.Heap, Zone: heap.PreferLow,
		Start: func(uint64) *chain.Link { return &r.positions },
	}
	return view{chunklog.New(env, &r.Ends, &r.First, t.Width()), r, positions, env.Peers, t}
}

// totals measures the published records up to some place in the log.
type totals struct{ messages, bytes uint64 }

func totalsBefore(o *chunklog.OpenChunk) totals {
	return totals{o.MessagesBefore.Load(), o.BytesBefore.Load()}
}

// onReserved says what counting does with a reserved record.
type onReserved bool

const (
	skipReserved   onReserved = false // the count may then fall short by the calls in flight
	cancelReserved onReserved = true  // cancel the record if it is in the way, so that the count is final
)

// totalsThrough counts to the end of a chunk.
func totalsThrough(g *offptr.Guard, o *chunklog.OpenChunk, reserved onReserved) totals {
	t := totalsBefore(o)
	for c := chunklog.Cursor(0); ; {
		h := o.ReadHeader(g, c.Position())
		switch {
		case h.Phase() == chunklog.Published:
			t.messages++
			t.bytes += uint64(max(h.Size()+o.Solo, leastCharge))
		case h == chunklog.VacantHeader || h == chunklog.SealHeader:
			return t
		case h.Phase() == chunklog.Reserved && reserved == cancelReserved:
			if !o.CancelIfInTheWay(c, h) {
				return t
			}
			continue
		}
		c = c.PastRecord(h)
	}
}

// end returns the number that the next message will have. It uses readSlot.
func (v *view) end(g *offptr.Guard, reserved onReserved) (number uint64, isClosed bool) {
	defer g.ClearHazard(readSlot)
	var e chunklog.LogEnd
	_, err := e.Seek(&v.Log, g, readSlot)
	return totalsThrough(g, &e.Tail, reserved).messages, err != nil
}

// oldest returns the number of the first message that is kept. It uses readSlot.
func (v *view) oldest(g *offptr.Guard) uint64 {
	defer g.ClearHazard(readSlot)
	var head chunklog.OpenChunk
	v.Follow(&head, g, readSlot, &v.root.Head)
	return max(head.MessagesBefore.Load(), v.root.cleared.Load())
}

// kept returns the numbers between which the messages are kept.
func (v *view) kept(g *offptr.Guard) (oldest, end uint64, isClosed bool) {
	oldest = v.oldest(g)
	end, isClosed = v.end(g, skipReserved)
	return min(oldest, end), end, isClosed
}

// walk visits each header that is kept.
func (v *view) walk(g *offptr.Guard, visit chunklog.Visitor) {
	v.Walk(g, readSlot, func(*chunklog.OpenChunk) chunklog.Cursor { return 0 }, visit)
}

func (v *view) hooks() offptr.Hooks {
	return offptr.Hooks{Linked: v.linked, Adopted: v.finishForgetting}
}

// linked is offptr.Hooks.Linked.
func (v *view) linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], isNew bool) bool {
	if v.IsChunk(block) {
		return v.Linked(block, isNew)
	}
	return v.positions.Linked(reader, offptr.Ptr[chain.Header](block))
}
