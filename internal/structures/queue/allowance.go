package queue

// What a transaction does when a queue that it pushes to has no room: take more of the memory that producers
// leave, wait, or fail. heap/share.go has the shares.

import (
	"cmp"
	"context"
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/txn"
)

// allowance says how much a push may take of the memory that producers leave.
type allowance uint8

const (
	leavesShare   allowance = iota
	leavesHalf              // its transaction acks, but only in other queues
	leavesLowZone           // its transaction acks in this queue, is a move, or passes on a backlog
	usesAll                 // the queue has nothing to drain
)

// allowance lets a transaction that acks go on when producers must wait. But a stage of a pipeline must not take all
// memory for the next stage's queue, or that stage would have none for its own changes, and nothing could drain.
func (ch *change) allowance() allowance {
	switch {
	case ch.tx == nil || !ch.tx.HasAck:
		return leavesShare
	case len(ch.cleared) == 0 && !ch.isMoveTarget:
		return leavesHalf
	}
	return leavesLowZone
}

// passesOn reports whether the change is of a stage that frees as much as it takes.
func (ch *change) passesOn() bool {
	return ch.producer.allowance == leavesHalf && ch.tx.Pushed <= ch.tx.Acked
}

// mayExceedShare reports whether a stage that passes messages on is to go on where other stages wait. The output's workers
// may be waiting for its input to drain. In a cycle of such stages this holds for one stage, as long as each queue's messages
// are of about one size. It must not always hold: a push into an empty queue leaves no share, so a stage that kept its input
// empty would let the source fill the segment.
func (ch *change) mayExceedShare(n need) bool {
	for part := range ch.tx.Parts {
		if input, isQueue := part.(*change); isQueue && len(input.cleared) > 0 && input.hasBacklog() {
			return true
		}
	}
	// The output has no more bytes than the stage frees, if its messages are like the new ones.
	return ch.hasAtMost(int(ch.tx.Acked * shm.Size(n.messages) / n.bytes))
}

// hasAtMost reports whether the queue has no more than n messages, held or waiting.
func (ch *change) hasAtMost(n int) bool {
	p := &ch.producer
	if _, err := p.SeekEnd(); err != nil {
		return false
	}
	return p.measureRoom(n+1, p.Tail.Sequence(p.End), 1) > 0
}

// admitWithinShare holds a stage to its share again, even if its message would fit a chunk that was made beyond the share.
func (ch *change) admitWithinShare(n need) error {
	if ch.heap.LeavesShare(n.bytes) {
		ch.hasPassedOn.Store(false)
	} else if !ch.mayExceedShare(n) {
		return ch.producer.findMemory(n.bytes)
	}
	return nil
}

// hasBacklog reports whether the queue has any message that the change does not ack.
func (ch *change) hasBacklog() bool { return ch.consumer.remaining() > len(ch.cleared) }

// outcomeOf turns the error of a step into a transaction's. It decides as a push would: to wait for
// room, to try again with all memory, or to fail.
func (ch *change) outcomeOf(err error) error {
	if err == nil || ch.tx == nil || offptr.MustBeginAgain(err) {
		return err
	}
	q, p, n := ch.Queue, &ch.producer, ch.need()
	if errors.Is(err, fault.ErrNoSpace) {
		err = cmp.Or(chunklog.RequireFit(n.bytes, q.heap.Capacity()), err)
	}
	switch isFull := errors.Is(err, fault.ErrFull); {
	case !lacksRoom(err):
	case !isFull && ch.passesOn() && ch.mayExceedShare(n):
		p.allowance = leavesLowZone
		q.hasPassedOn.Store(true)
		return offptr.ErrAborted
	case isFull || ch.hasBacklog():
		w := roomWait{need: n, allowance: min(p.allowance, leavesLowZone)}
		if !isFull {
			w.memory = ch.tx.Pushed + shm.Size(1+ch.tx.Objects())*heap.PageSize // with what the chunks and leaves themselves need
			w.isBrief = ch.passesOn()                                           // mayExceedShare may come to hold
		}
		tx := ch.tx // which Release clears before the wait
		return txn.Wait(func(ctx context.Context) error { return q.awaitRoom(ctx, tx, w) })
	case p.allowance != usesAll: // there is nothing to drain
		p.allowance = usesAll
		return offptr.ErrAborted
	}
	return q.Wrap(err)
}

// roomWait is what a transaction waits for.
type roomWait struct {
	need
	allowance allowance
	memory    shm.Size // the free bytes that the segment must have, or zero if only a bound has refused the transaction
	isBrief   bool     // the wait ends after a tick in any case
}

// briefWait is what a brief wait leaves to the transaction's next wait. It is too short to post a hold-off by itself.
type briefWait struct {
	queue *Queue
	starvation
}

// awaitRoom returns when a transaction is worth another run. The commit's blocks may take more than r.memory, so a wait
// for memory sleeps at least once, or the transaction could spin.
func (q *Queue) awaitRoom(ctx context.Context, tx *txn.Tx, r roomWait) error {
	w := pushWait{Waiter: isync.Waiter{OwnCondition: true}, mayWait: true, ofTransaction: r.demand()}
	if last, ok := tx.LastWait.(briefWait); ok && last.queue == q {
		w.starvation = last.starvation
	}
	if r.isBrief {
		defer func() { tx.LastWait = briefWait{q, w.starvation} }()
	}
	nextTick := dueAfter(segment.TickPeriod)
	hasSlept := shm.Simulated
	return q.produce(ctx, &w, func(c *call) error {
		if r.isBrief && shm.Now() >= nextTick {
			return nil
		}
		c.producer.allowance = max(c.producer.allowance, r.allowance)
		err := c.producer.admit(r.need)
		if err != nil || r.memory == 0 || c.consumer.remaining() <= r.acks {
			return err
		}
		if !hasSlept {
			hasSlept = w.AboutToPark()
			return fault.ErrNoSpace
		}
		return c.producer.findMemory(min(r.memory, c.heap.Largest()))
	})
}
