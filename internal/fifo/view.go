package fifo

import (
	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
)

// View is a queue as any process can read it, without having it open.
type View struct {
	mem   shm.Memory
	heap  *heap.Heap
	root  *root
	at    shm.Offset
	width int // of a message, or -1 if that varies
}

// ViewOf returns a view of a queue object.
func ViewOf(e names.Entry) View {
	mem, at := e.Domain().Mem, e.Body(shm.SizeOf[root]())
	return View{mem, e.Domain().Heap, shm.At[root](mem, at), at, core.Types(e)[0].Width()}
}

// Limit returns the recorded limit, or zero.
func (v *View) Limit() int { return int(v.root.limit.Load()) }

// side is a protected chunk, with what is fixed about it at hand.
type side struct {
	*chunk
	at      shm.Offset // zero if there is none
	records shm.Memory
	seq     sequence
	extra   shm.Offset // solo
	quick   shm.Offset // where quick.go stops: the end of the records, or zero
}

func (v *View) open(at shm.Offset) side {
	c := shm.At[chunk](v.mem, at)
	size := c.size.Load()
	if at == 0 || size > maxRecords || size < wordSize || size%wordSize != 0 || c.serial.Load() >= 1<<63 {
		fault.Corrupt("the chunk at %#x has an impossible size or serial number", at)
	}
	s := side{chunk: c, at: at, records: v.mem.Part(at+chunkHeader, size), seq: c.base.Load(), extra: c.solo.Load()}
	if s.extra == 0 {
		s.quick = size
	}
	return s
}

// follow moves s to the chunk that one of the root's links points to, which must be a later one.
func (v *View) follow(s *side, g *hazard.Guard, slot int, link *hazard.Link) {
	var least uint64
	if s.at != 0 {
		least = s.serial.Load() + 1
	}
	*s = side{}
	if *s = v.open(g.Protect(slot, link)); s.serial.Load() < least {
		fault.Corrupt("the chunk at %#x is out of order", s.at)
	}
}

func (s *side) header(pos shm.Offset) *shm.Word[header] {
	return shm.At[shm.Word[header]](s.records, pos)
}

func (s *side) sequence(c cursor) sequence { return s.seq + sequence(c.index()) }

// messages returns, in place, n messages from c on, of the record with header h.
func (v *View) messages(s *side, c cursor, h header, n int) []byte {
	payload := s.records.Bytes(c.pos()+wordSize, h.size())
	if s.extra != 0 {
		payload = v.mem.Bytes(s.at+chunkHeader+soloRecords, s.extra)
		v.heap.Require(s.at, chunkHeader+soloRecords+s.extra)
	}
	skip := c.index() - h.first()
	if skip < 0 || n < 1 || skip+n > h.count() || v.width < 0 && h.count() != 1 || v.width >= 0 && len(payload) != h.count()*v.width {
		fault.Corrupt("the record at %#x does not hold what its header says", s.at+chunkHeader+c.pos())
	}
	if v.width < 0 {
		return payload[:len(payload):len(payload)]
	}
	return payload[skip*v.width : (skip+n)*v.width]
}

// The hazard slots of a worker. A walk uses the last two.
const (
	tailSlot = iota
	headSlot
	walkSlot
	frontSlot
)

// walk calls visit for each record from the head on, ending each chunk with its
// seal or its first vacant header, until visit returns false.
func (v *View) walk(g *hazard.Guard, visit func(s *side, c cursor, h header) bool) {
	defer g.Drop(frontSlot)
	defer g.Drop(walkSlot)
	var s side
	for v.follow(&s, g, walkSlot, &v.root.head); ; {
		c := s.head.Load()
		v.confirm(&s, c)
		for {
			h := s.header(c.pos()).Load()
			if !visit(&s, c, h) || h == header(vacant) {
				return
			}
			if h == header(sealed) {
				break
			}
			c = c.past(h)
		}
		next, serial, base := s.next.Load(), s.serial.Load()+1, s.sequence(c)
		if next == 0 || next == closed {
			return
		}
		// The next chunk is still linked unless the head has passed it.
		g.Set(walkSlot, next)
		if front := v.open(g.Protect(frontSlot, &v.root.head)); front.serial.Load() > serial {
			if s = v.open(g.Protect(walkSlot, &v.root.head)); s.serial.Load() <= serial {
				fault.Corrupt("the chunk at %#x is out of order", s.at)
			}
		} else if s = v.open(next); s.serial.Load() != serial || s.seq != base {
			fault.Corrupt("the chunk at %#x does not follow on from the one before", next)
		}
	}
}

// Len returns the number of messages, and how many of those are in a receiver's hands.
func (v *View) Len(g *hazard.Guard) (all, unacked int) {
	front, begun := sequence(0), false
	v.walk(g, func(s *side, c cursor, h header) bool {
		if !begun {
			front, begun = s.sequence(c), true
		}
		if h.phase() == published {
			all += h.first() + h.count() - c.index()
		}
		return true
	})
	for _, l := range v.leases {
		if state := l.state.Load(); state.phase() == held && state.sequence() < front {
			if all++; l.owner.Load() != returned {
				unacked++
			}
		}
	}
	return all, unacked
}

// Each calls visit for each message, consuming nothing, until it returns false.
// Those that have been delivered before come first, with their count of attempts.
func (v *View) Each(g *hazard.Guard, visit func(message []byte, attempts int) bool) {
	v.walk(g, func(*side, cursor, header) bool { return false }) // confirms the last claim
	for _, found := range v.oldestFirst(func(*lease) bool { return true }) {
		l := v.lease(found.at)
		var message []byte
		// Only the lease pins its chunk, so what was read counts if it has not ended.
		err := fault.Try(func() { message = append(message, v.leased(l)...) })
		attempts := int(l.attempts.Load())
		if shm.Fence(); l.state.Load() != found.state {
			continue
		}
		if err != nil {
			panic(err)
		}
		if !visit(message, attempts) {
			return
		}
	}
	v.walk(g, func(s *side, c cursor, h header) bool {
		for i := c.index(); h.phase() == published && i < h.first()+h.count(); i++ {
			if !visit(v.messages(s, makeCursor(c.pos(), i), h, 1), 0) {
				return false
			}
		}
		return true
	})
}

// Audit claims the queue's blocks and verifies its records and leases.
func (v *View) Audit(a *core.Audit, g *hazard.Guard) {
	tail, passed := v.root.tail.Load(), false
	v.walk(g, func(s *side, c cursor, h header) bool {
		switch h.phase() {
		case published:
			v.messages(s, c, h, 1)
		case vacant, sealed:
			if h.phase() == vacant && s.next.Load() != 0 && s.header(c.pos()).Load() == h {
				fault.Corrupt("the chunk at %#x has a successor but no seal", s.at)
			}
			if passed = passed || s.at == tail; s.at != v.at+firstAt {
				a.Claim(s.at, chunkHeader+s.records.Size()+s.extra)
			}
		}
		return true
	})
	if !passed && v.root.tail.Load() == tail {
		fault.Corrupt("its tail, %#x, is not one of its chunks", tail)
	}
	for at, t := range v.tables {
		a.Claim(at, leaseSize*(1+shm.Offset(t.count.Load())))
	}
	for at, l := range v.leases {
		state := l.state.Load()
		if state.phase() != held {
			continue
		}
		pinned, owner := a.InUse(l.chunk.Load()), l.owner.Load()
		if (!pinned || owner == 0) && l.state.Load() == state {
			fault.Corrupt("the delivery at %#x has lost its message or its owner", at)
		}
	}
}

// linked is hazard.Hooks.Linked. A fresh chunk's predecessor is protected by the
// guard that names it.
func (v *View) linked(_ *hazard.Guard, block shm.Offset, fresh bool) bool {
	c := shm.At[chunk](v.mem, block)
	switch {
	case !fresh:
		return v.root.head.Load() == block
	case c.kind.Load() == chunkBlock:
		return shm.At[chunk](v.mem, c.prev.Load()).next.Load() == block
	}
	for at := range v.tables {
		if at == block {
			return true
		}
	}
	return false
}
