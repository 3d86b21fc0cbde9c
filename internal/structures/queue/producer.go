package queue

// The limit needs no shared count of the messages. The queue's length is the difference between the sequence numbers at the
// log's two ends, plus the held leases and the map's entries. Room only grows at the consumers' end, so a producer works out
// a budget, and looks at the consumers' end again only when the budget is spent, or the root's revision says that somebody
// has taken room elsewhere.
//
// The bound on bytes, and the share of the segment that producers leave, are checked when a block is allocated.

import (
	"fmt"
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/lease"
	isync "github.com/casement/casement/internal/sync"
)

// producer is what a per-call context remembers of the end at which messages are pushed. It implements chunklog.Policy.
type producer struct {
	*Queue
	guard    *offptr.Guard
	consumer *consumer // of the same context; it finds the front of the log
	chunklog.Appender

	budget     chunklog.Sequence // the limit admits the messages before this sequence number
	revision   uint64            // the root's revision when the budget was worked out
	nearlyFull bool              // over half of the limit was in use at that time
	unpaced    int               // how many more times pace is to do nothing
	holes      []hole
	holesEpoch uint64   // the sum of deaths and aborts at which holes was made
	spareBytes shm.Size // what the producer may put into the map before it asks the heap again

	allowance allowance
	admitted  shm.Size // the bytes of a commit that has been checked against the bounds as a whole, or zero
}

// unlimited stands for no bound.
const unlimited = math.MaxInt / 4

func (p *producer) bound(recorded *shm.Counter) int {
	if n := recorded.Load(); n != 0 && !p.isRestoring {
		return int(min(n, unlimited))
	}
	return unlimited
}

// budgetEnd returns the sequence number before which the fast path may push.
func (p *producer) budgetEnd() chunklog.Sequence {
	if p.root.revision.Load() != p.revision {
		return 0
	}
	return p.budget
}

// Admit fails with fault.ErrFull.
func (p *producer) Admit(wanted int) (int, error) {
	if n := min(wanted, p.room(1, wanted)); n > 0 {
		return n, nil
	}
	return 0, fault.ErrFull
}

// room returns how many more messages the limit admits at the end of the log, for a push that needs room for least messages
// together, and can use room for most. The result is negative if the limit is exceeded.
func (p *producer) room(least, most int) int {
	tail := p.Tail.Sequence(p.End)
	if p.budgetEnd() >= tail+chunklog.Sequence(most) {
		return int(p.budget - tail)
	}
	p.revision = p.root.revision.Load()
	limit := p.bound(&p.root.limit)
	room := limit
	if limit != unlimited {
		if kept := p.root.holdOff.inForce().messages(); kept > least {
			limit -= kept
		}
		room = p.measureRoom(limit, tail, most)
	}
	p.budget, p.nearlyFull = tail+chunklog.Sequence(max(room, 0)), room < limit/2
	return room
}

// measureRoom first counts every lease as held, and so need not read the consumers' tallies. A message that a consumer moves
// meanwhile may be counted twice, so measureRoom looks again before it refuses.
func (p *producer) measureRoom(limit int, tail chunklog.Sequence, wanted int) (room int) {
	for look := range 4*shm.Normal + 3*shm.Tiny {
		outside, front, h := p.consumer.outsideLog(look > 0)
		room = limit - outside - int(tail-front)
		if h.Phase() == chunklog.Reserved { // a stopped producer must not hold up the others
			room += h.Count()
		}
		if room < wanted {
			room += p.holesAfter(front)
		}
		if room >= wanted || outside == 0 || room > 0 && look > 0 {
			break
		}
	}
	return room
}

// holesAfter counts the sequence numbers after front that hold no message. It
// walks the log only after a death or an abort.
func (p *producer) holesAfter(front chunklog.Sequence) int {
	if epoch := p.domain.Peers.Deaths() + p.root.aborts.Load(); epoch != p.holesEpoch {
		p.holesEpoch, p.holes = epoch, p.meter(p.guard).holesBefore(math.MaxUint64, math.MaxInt)
	}
	return sumHoles(p.holes, front+1)
}

// pace keeps a producer that has used up a nearly full queue's room from taking the consumers' cache line after every few
// messages. The wait is always too short to drain the log. pace first makes sure that consumers are taking messages, and if
// they are not, it leaves out the next waits.
func (p *producer) pace() {
	const usual, probe = 512, 16 // units of shm.Spin, each about the time of one message
	const leftOut = 64
	tail := p.Tail.Sequence(p.End)
	if !p.nearlyFull || shm.Simulated || p.budget > tail+usual/8 {
		return
	}
	p.nearlyFull = false
	if p.unpaced > 0 {
		p.unpaced--
		return
	}
	before := p.consumer.front()
	pause := min(int(tail-min(before, tail))/16, usual)
	if pause < probe {
		return
	}
	shm.Spin(probe)
	if p.consumer.front() == before {
		p.unpaced = leftOut
		return
	}
	shm.Spin(pause - probe)
}

// need is what a commit asks of the queue's room, and gives back.
type need struct {
	messages, acks    int
	bytes, ackedBytes shm.Size
	mapBytes          shm.Size // the part of bytes that goes into the map
}

func (n need) demand() demand { return demandOf(n.bytes, n.messages-n.acks) }

// admit returns an error unless there is room for all of a commit's messages. A commit that gives back as much as it takes
// is always admitted, or else a queue that is over its bound could not drain.
func (p *producer) admit(n need) error {
	if _, err := p.SeekEnd(); err != nil {
		return err
	}
	if growth := n.messages - n.acks; growth > 0 && p.room(growth, growth) < growth {
		if limit := p.bound(&p.root.limit); n.messages > limit {
			return fmt.Errorf("%d messages %w, since its limit is %d", n.messages, fault.ErrNeverFits, limit)
		}
		return fault.ErrFull
	}
	if overhead := shm.Size(n.acks) * 2 * shm.WordSize; n.bytes > n.ackedBytes+overhead {
		if _, err := p.admitBytes(n); err != nil {
			return err
		}
	}
	if n.mapBytes == 0 || p.allowance >= leavesLowZone {
		return nil
	}
	if n.mapBytes > p.spareBytes {
		if err := p.requireMemory(n.bytes); err != nil {
			return err
		}
		p.spareBytes = n.mapBytes + heap.PageSize/4
	}
	p.spareBytes -= n.mapBytes
	return nil
}

// admitBytes returns how many more bytes the bound admits, which is at least the bytes needed. The tables of leases do not
// count, since they are never freed. If the commit acks all of the queue's messages, it may push whatever fits the bound.
func (p *producer) admitBytes(n need) (room shm.Size, err error) {
	bound, needed := int64(p.bound(&p.root.maxBytes)), int64(n.bytes)
	if bound == unlimited {
		return unlimited, nil
	}
	if needed > bound {
		return 0, fmt.Errorf("%d bytes %w, since its bound is %d", needed, fault.ErrNeverFits, bound)
	}
	_, h := p.consumer.seekFront() // which unlinks the chunks that have been consumed, but for the last
	linked, _ := p.domain.Sum()
	if head := &p.consumer.head; h.Phase() != chunklog.Published && !p.IsFirst(head.At) {
		linked.Bytes -= int64(heap.RoundUp(head.Size()))
	}
	_, onLeases := p.leases.Held(p.guard)
	free := bound + int64(n.ackedBytes) + int64(lease.Size*p.leases.Count()) - linked.Bytes - onLeases
	if free < needed && p.consumer.remaining() > n.acks {
		return 0, fault.ErrFull
	}
	return shm.Size(max(free, needed)), nil
}

// zoneFor returns where a push of this size may allocate. It leaves a share of the segment to other
// objects, and to what draining the queue needs, unless there is nothing to drain.
func (p *producer) zoneFor(size shm.Size) (heap.Zone, error) {
	const ample = 4 // a quarter of the segment
	switch {
	case p.isRestoring || p.allowance == leavesLowZone:
		return heap.OnlyHigh, nil
	case p.allowance == usesAll:
		return heap.PreferHigh, nil
	case p.allowance == leavesHalf:
		return heap.SparingHalf, nil
	}
	posted := p.root.holdOff.inForce()
	if posted.kib() <= demandOf(size, 0).kib() {
		return heap.Sparing, nil
	}
	_, h := p.consumer.seekFront()
	switch {
	case h.Phase() != chunklog.Published && (posted != pinsChunks || p.heap.LeavesShare(p.mem.Size()/ample)):
		return heap.Sparing, nil
	case p.root.maxBytes.Load() != 0 && p.heap.LeavesShare(size): // the segment has room, so the hold-off is about the bound
		return 0, fault.ErrFull
	}
	return 0, fmt.Errorf("%w: what is free is being kept for another message", fault.ErrNoSpace)
}

// requireMemory returns an error unless a producer may take so many more bytes of the segment.
func (p *producer) requireMemory(size shm.Size) error {
	if _, err := p.zoneFor(size); err != nil || p.heap.LeavesShare(size) {
		return err
	}
	return p.findMemory(size)
}

// findMemory allocates so many bytes and discards them. An allocation frees what can be freed.
func (p *producer) findMemory(size shm.Size) error {
	zone, err := p.zoneFor(size)
	if err == nil {
		_, err = p.guard.AllocFrom(offptr.Source{Zone: zone, Effort: offptr.Reclaim}, max(size, heap.PageSize/2))
		p.guard.Discard()
	}
	return err
}

func (p *producer) AllocChunk(message, size, least shm.Size) (_ offptr.Ptr[chunklog.Chunk], _ shm.Size, err error) {
	const chunksPerBound = 8
	room := shm.Size(unlimited)
	if p.admitted == 0 {
		if room, err = p.admitBytes(need{bytes: least}); err != nil {
			return 0, 0, err
		}
	}
	zone, err := p.zoneFor(max(message, p.admitted))
	if err != nil {
		return 0, 0, err
	}
	size = max(min(size, room, shm.Size(p.bound(&p.root.maxBytes))/chunksPerBound)&^(shm.CacheLine-1), least)
	if zone == heap.PreferHigh && !p.heap.LeavesShare(size) {
		size = least
	}
	return chunklog.AllocUpTo[chunklog.Chunk](p.guard, zone, size, least, offptr.Reclaim)
}

func (*producer) BeforeLink(*chunklog.OpenChunk, *chunklog.Chunk) {}

// publish completes a push, unless a consumer has cancelled the record.
func (p *producer) publish(r chunklog.Record) bool {
	if !p.Publish(r) {
		return false
	}
	p.root.arrivals.NotifyOne()
	return true
}

// fill publishes the message that write makes in place, unless write returns false. If a
// consumer has cancelled its record meanwhile, it returns a copy of the message instead.
func (p *producer) fill(r chunklog.Record, write func([]byte) bool) (cancelled []byte) {
	isWritten := false
	defer func() {
		if !isWritten { // also if write panics
			r.Word.CompareAndSwap(r.Header, r.Header.In(chunklog.Cancelled))
			p.noteAbort()
		}
	}()
	isWritten = isync.Outside(p.consumer.call.lending, write, r.Payload().All())
	if isWritten && !p.publish(r) {
		return append([]byte{}, r.Payload().All()...)
	}
	return nil
}

// pushSolo is fill for a message in a chunk of its own, which nobody can cancel.
func (p *producer) pushSolo(w *pushWait, write func([]byte) bool) error {
	defer p.root.arrivals.NotifyOne()
	return p.AppendSolo(w.size, func(room []byte) bool {
		w.StepAside()
		return isync.Outside(p.consumer.call.lending, write, room)
	})
}

// noteAbort follows the producer's cancelling of its own records.
func (p *producer) noteAbort() {
	p.root.aborts.Add(1)
	p.root.departures.NotifyOne()
}
