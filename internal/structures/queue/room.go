package queue

// The limit needs no shared count of the messages. The queue's length is the difference between the
// sequence numbers at the log's two ends, plus the held leases and the map's entries. Room only grows
// at the consumers' end, so a producer works out a budget, and looks at that end again only when the
// budget is spent, or the root's revision says that somebody has taken room elsewhere.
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
)

// budget is what a producer knows of the room under the limit.
type budget struct {
	end        chunklog.Sequence // the limit admits the messages before this
	revision   uint64            // the root's, when that was worked out
	nearlyFull bool              // over half of the limit was in use then
	unpaced    int               // how many more times pace is to do nothing

	holes      []hole
	holesEpoch uint64 // the sum of deaths and aborts at which holes was made

	spareBytes shm.Size // what it may put into the map before it asks the heap again
}

// setBounds records the bounds that are not zero.
func (q *Queue) setBounds(limit int, maxBytes int64) error {
	return q.Wrap(q.do(func(*call) error {
		if limit != 0 {
			q.root.limit.Store(uint64(limit))
			q.root.revision.Add(1)
		}
		if maxBytes != 0 {
			q.root.maxBytes.Store(uint64(maxBytes))
		}
		q.root.departures.NotifyOne()
		return nil
	}))
}

// unlimited stands for no bound.
const unlimited = math.MaxInt / 4

func (q *Queue) bound(recorded *shm.Counter) int64 {
	if n := recorded.Load(); n != 0 && !q.isRestoring {
		return int64(min(n, unlimited))
	}
	return unlimited
}

// budgetEnd returns the sequence number before which the fast path may push.
func (p *producer) budgetEnd() chunklog.Sequence {
	if p.root.revision.Load() != p.budget.revision {
		return 0
	}
	return p.budget.end
}

// Admit implements chunklog.Policy. It fails with fault.ErrFull.
func (p *producer) Admit(wanted int) (int, error) {
	n := min(wanted, p.room(wanted))
	if n <= 0 {
		return 0, fault.ErrFull
	}
	return n, nil
}

// room returns how many more messages the limit admits at the end of the log. That is negative if it is exceeded.
func (p *producer) room(wanted int) int {
	tail := p.Tail.Sequence(p.End)
	if p.budgetEnd() >= tail+chunklog.Sequence(wanted) {
		return int(p.budget.end - tail)
	}
	b := &p.budget
	b.revision = p.root.revision.Load()
	limit := int(p.bound(&p.root.limit))
	room := limit
	if limit != unlimited {
		room = p.measureRoom(limit, tail, wanted)
	}
	b.end, b.nearlyFull = tail+chunklog.Sequence(max(room, 0)), room < limit/2
	return room
}

// measureRoom may count twice a message that a consumer moves meanwhile. So before it refuses, it looks again if any has.
func (p *producer) measureRoom(limit int, tail chunklog.Sequence, wanted int) (room int) {
	c := p.consumer
	for range 4 {
		before := p.readMoves(p.guard)
		front, h := c.confirmedFront()
		aside := c.asideFrom(before, front)
		room = limit - aside - int(tail-front)
		if h.Phase() == chunklog.Reserved { // a stopped producer must not hold up the others
			room += h.Count()
		}
		if room < wanted {
			room += p.holesAfter(front)
		}
		if room >= wanted || aside == 0 || c.front() == front && p.readMoves(p.guard) == before {
			break
		}
	}
	return room
}

// asideFrom returns at least the number of messages on leases and in the map. The caller has read the counts, and then
// the front. A message that leaves the map meanwhile is counted there, and so is one that leaves a lease.
func (c *consumer) asideFrom(before moves, front chunklog.Sequence) int {
	onLeases, _ := c.onLeases(c.guard, front)
	return onLeases + moves{offptr.Read(c.guard, &c.root.entered), before.left}.inMap()
}

// length returns the number of messages outside the log, and one more if the log has any. It is zero only if the queue has been empty.
func (c *consumer) length() int {
	before := c.readMoves(c.guard)
	front, h := c.confirmedFront()
	n := c.asideFrom(before, front)
	if h.Phase() == chunklog.Published {
		n++
	}
	return n
}

// holesAfter counts the sequence numbers after front that hold no message. It
// walks the log only after a death or an abort.
func (p *producer) holesAfter(front chunklog.Sequence) int {
	b := &p.budget
	if epoch := p.env.Peers.Deaths() + p.root.aborts.Load(); epoch != b.holesEpoch {
		b.holesEpoch = epoch
		b.holes = p.holesBefore(p.guard, math.MaxUint64, math.MaxInt)
	}
	return sumHoles(b.holes, front+1)
}

// pace keeps a producer that has used up a nearly full queue's room from taking the consumers' cache
// line after every few messages. The wait is always too short to drain the log. It first makes sure
// that a stream is running, and if none is, the next ones are left out.
func (p *producer) pace() {
	const usual, probe = 512, 16 // units of shm.Pause, each about the time of one message
	const leftOut = 64
	b, tail := &p.budget, p.Tail.Sequence(p.End)
	if !b.nearlyFull || shm.Simulated || b.end > tail+usual/8 {
		return
	}
	b.nearlyFull = false
	if b.unpaced > 0 {
		b.unpaced--
		return
	}
	before := p.consumer.front()
	pause := min(int(tail-min(before, tail))/16, usual)
	if pause < probe {
		return
	}
	shm.Pause(probe)
	if p.consumer.front() == before {
		b.unpaced = leftOut
		return
	}
	shm.Pause(pause - probe)
}

// need is what a commit asks of the queue's room, and gives back.
type need struct {
	messages, acks    int
	bytes, ackedBytes shm.Size
	mapBytes          shm.Size // the part of bytes that goes into the map
	mayUseAll         bool     // as a producer's
	lacksMemory       bool     // the last attempt has found none
}

// admit returns an error unless there is room for all of a commit's messages. One that gives back
// as much as it takes is always admitted, or else a queue that is over its bound could not drain.
func (p *producer) admit(n *need) error {
	if _, err := p.SeekEnd(); err != nil {
		return err
	}
	if growth := n.messages - n.acks; growth > 0 && p.room(growth) < growth {
		if limit := p.bound(&p.root.limit); int64(n.messages) > limit {
			return fmt.Errorf("%d messages %w, since its limit is %d", n.messages, fault.ErrNeverFits, limit)
		}
		return fault.ErrFull
	}
	if overhead := shm.Size(n.acks) * 2 * shm.WordSize; n.bytes > n.ackedBytes+overhead {
		if _, err := p.admitBytes(n.bytes, n.ackedBytes, n.acks); err != nil {
			return err
		}
	}
	if n.mapBytes == 0 || p.mayUseAll {
		return nil
	}
	if n.mapBytes > p.budget.spareBytes {
		if err := p.findRoom(n.mapBytes); err != nil {
			return err
		}
		p.budget.spareBytes = n.mapBytes + heap.PageSize/4
	}
	p.budget.spareBytes -= n.mapBytes
	return nil
}

// admitBytes returns how many more bytes the bound admits, which is at least those needed. The tables of
// leases do not count, since they stay. A queue with no other message than those being acked takes whatever fits its bound.
func (p *producer) admitBytes(needed, acked shm.Size, acks int) (room shm.Size, err error) {
	bound := p.bound(&p.root.maxBytes)
	if bound == unlimited {
		return unlimited, nil
	}
	if int64(needed) > bound {
		return 0, fmt.Errorf("%d bytes %w, since its bound is %d", needed, fault.ErrNeverFits, bound)
	}
	front, h := p.consumer.confirmedFront() // which unlinks the chunks that have been consumed, but for the last
	linked, _ := p.domain.Sum()
	if head := &p.consumer.head; h.Phase() != chunklog.Published && !p.IsFirst(head.At) {
		linked.Bytes -= int64(heap.RoundUp(head.Size()))
	}
	_, onLeases := p.onLeases(p.guard, front)
	free := bound + int64(acked) + int64(leaseSize*p.numberOfLeases()) - linked.Bytes - onLeases
	if free < int64(needed) && p.consumer.length() > acks {
		return 0, fault.ErrFull
	}
	const chunksPerBound = 8
	return shm.Size(max(min(free, bound/chunksPerBound), int64(needed))), nil
}

// findRoom returns an error unless a producer may take so many more bytes of the segment. If that
// is in doubt it allocates them, which frees what can be freed.
func (p *producer) findRoom(size shm.Size) error {
	source := offptr.Source{Zone: heap.Sparing, Effort: offptr.Reclaim}
	switch {
	case p.mayUseAll:
		source.Zone = heap.PreferHigh
	case p.mustHoldOff(size):
		return p.errHeldOff(size)
	case p.heap.LeavesShare(size):
		return nil
	}
	_, err := p.guard.AllocFrom(source, max(size, heap.PageSize/2))
	p.guard.Discard()
	return err
}

// AllocChunk implements chunklog.Policy. It leaves a share of the segment to other objects, and
// to what draining the queue needs, unless there is nothing to drain.
func (p *producer) AllocChunk(message, size, least shm.Size) (offptr.Ptr[chunklog.Chunk], shm.Size, error) {
	if !p.isAdmitted {
		room, err := p.admitBytes(least, 0, 0)
		if err != nil {
			return 0, 0, err
		}
		size = max(min(size, room&^(shm.CacheLine-1)), least)
	} else if bound := shm.Size(p.bound(&p.root.maxBytes)); size > bound/8 {
		size = max(bound/8&^(shm.CacheLine-1), least)
	}
	zone := heap.Sparing
	switch {
	case p.isRestoring:
		zone = heap.OnlyHigh
	case !p.mayUseAll && p.mustHoldOff(message):
		return 0, 0, p.errHeldOff(least)
	case p.mayUseAll && !p.heap.LeavesShare(size):
		zone, size = heap.PreferHigh, least
	case p.mayUseAll:
		zone = heap.PreferHigh
	}
	return chunklog.AllocUpTo[chunklog.Chunk](p.guard, zone, size, least, offptr.Reclaim)
}
