package queue

// The limit needs no shared counter. The queue's length is the difference between the
// sequence numbers at its two ends, plus the unacknowledged deliveries. Room only grows
// at the consumers' end, so a producer works out a budget, and looks at that end again
// only when the budget is spent. If that is often and the leases are many, see census.go.

import (
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// budget is what a producer knows of the room under the limit.
type budget struct {
	end        chunklog.Sequence // the limit admits the messages before this
	nearlyFull bool              // when that was worked out, over half of the limit was in use
	unpaced    int               // how many more times pace is to do nothing

	holes      []hole
	holesEpoch uint64 // the sum of deaths and aborts at which holes was made
}

// Admit returns how many of the wanted messages the limit admits, or fault.ErrFull for none.
func (p *producer) Admit(wanted int) (int, error) {
	n := min(wanted, p.credit(wanted))
	if n == 0 {
		return 0, fault.ErrFull
	}
	return n, nil
}

// credit returns how many more messages the limit admits at p.end.
func (p *producer) credit(wanted int) int {
	tail := p.Tail.Sequence(p.End)
	if p.budget.end < tail+chunklog.Sequence(wanted) {
		p.renewBudget(tail)
	}
	return int(min(p.budget.end-min(tail, p.budget.end), math.MaxInt32))
}

func (p *producer) renewBudget(tail chunklog.Sequence) {
	front, h, unacked := p.consumer.frontAndUnacked()
	end := front + chunklog.Sequence(p.limit-unacked)
	if h.Phase() == chunklog.Reserved { // a stopped producer must not hold up the others
		end += chunklog.Sequence(h.Count())
	}
	if int64(end-tail) <= 0 {
		end += p.holesAfter(front)
	}
	if int64(end) < 0 {
		end = 0
	}
	p.budget.end = end
	p.budget.nearlyFull = end < tail+chunklog.Sequence(p.limit/2)
	p.adjustWatch(int(end - min(tail, end)))
}

// holesAfter counts the sequence numbers after front that hold no message. It
// walks the log only after a death or an abort.
func (p *producer) holesAfter(front chunklog.Sequence) chunklog.Sequence {
	b := &p.budget
	if epoch := p.handle.Domain.Peers.Deaths() + p.root.aborts.Load(); epoch != b.holesEpoch {
		b.holesEpoch = epoch
		b.holes = p.holesBefore(p.guard, math.MaxUint64, math.MaxInt)
	}
	return chunklog.Sequence(sumHoles(b.holes, front+1))
}

// pace keeps a producer that has used up a nearly full queue's room from taking the
// consumers' cache line after every few messages. The wait is longer if there are many leases to
// scan afterwards, and always too short to drain the log. It first makes sure that a stream is
// running, and if none is, the next ones are left out.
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
	backlog := int(tail - min(before, tail))
	pause := min(backlog/16, max(usual, p.leaseIndex().total/8))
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

func (c *consumer) front() chunklog.Sequence {
	at, _ := c.seekFront()
	return c.head.Sequence(at)
}
