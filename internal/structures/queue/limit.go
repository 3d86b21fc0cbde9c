package queue

// The limit needs no shared counter. The queue's length is the difference between the
// sequence numbers at its two ends, plus the unacknowledged deliveries. Room only grows
// at the consumers' end, so a producer works out a budget, and looks at that end again
// only when the budget is spent.

import (
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// budget is what a producer knows of the room under the limit.
type budget struct {
	end        sequence // the limit admits the messages before this
	nearlyFull bool     // when that was worked out, over half of the limit was in use

	holes      []hole
	holesEpoch uint64 // the sum of deaths and aborts at which holes was made
}

// hole is a record that takes up sequence numbers and may never be delivered.
type hole struct {
	first sequence
	count int
}

// admit returns how many of the wanted messages the limit admits, or fault.ErrFull for none.
func (p *producer) admit(wanted int) (int, error) {
	n := min(wanted, p.credit(wanted))
	if n == 0 {
		return 0, fault.ErrFull
	}
	return n, nil
}

// credit returns how many more messages the limit admits at p.end.
func (p *producer) credit(wanted int) int {
	tail := p.tail.sequence(p.end)
	if p.budget.end < tail+sequence(wanted) {
		p.renewBudget(tail)
	}
	return int(min(p.budget.end-min(tail, p.budget.end), math.MaxInt32))
}

func (p *producer) renewBudget(tail sequence) {
	head := &p.consumer.head
	c, h := p.consumer.seekFront()
	p.confirm(head, c)
	front := head.sequence(c)
	end := front + sequence(p.limit-p.heldBefore(front))
	if h.phase() == reserved { // a stopped producer must not hold up the others
		end += sequence(h.count())
	}
	if int64(end-tail) <= 0 {
		end += p.holesAfter(front)
	}
	if int64(end) < 0 {
		end = 0
	}
	p.budget.end = end
	p.budget.nearlyFull = end < tail+sequence(p.limit/2)
}

// holesAfter counts the sequence numbers after front that hold no message. It
// walks the log only after a death or an abort.
func (p *producer) holesAfter(front sequence) (n sequence) {
	b := &p.budget
	if epoch := p.handle.Domain.Peers.Deaths() + p.root.aborts.Load(); epoch != b.holesEpoch {
		b.holesEpoch, b.holes = epoch, b.holes[:0]
		p.walk(p.guard, func(o *openChunk, c cursor, h header) bool {
			if h.phase() == reserved || h.phase() == cancelled {
				b.holes = append(b.holes, hole{o.sequence(c), h.count()})
			}
			return true
		})
	}
	for _, h := range b.holes {
		if h.first > front {
			n += sequence(h.count)
		}
	}
	return n
}

// pace keeps a producer that has used up a nearly full queue's room from taking the
// consumers' cache line after every few messages. The wait is too short to drain the queue.
func (p *producer) pace() {
	const longest = 512 // units of shm.Pause, each about the time of one message
	if p.budget.nearlyFull && !shm.Simulated && p.budget.end <= p.tail.sequence(p.end)+longest/8 {
		p.budget.nearlyFull = false
		shm.Pause(min(p.limit/16, longest))
	}
}
