package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/txn"
)

// part is what a change needs besides, to be a queue's part of a transaction.
type part struct {
	joint  offptr.Joint // of the queue's own commits
	tx     *txn.Tx
	lent   []*lentCall // its own context, and one of each other handle whose deliveries it acks
	acks   []ack       // of the change's cleared leases, in their order
	locked int         // how many of those it has taken from their receivers and the timer
}

// ack is a delivery that a transaction acknowledges, with a context of its handle.
type ack struct {
	ticket   uint64
	consumer *consumer
}

// changeIn returns the queue's part of a transaction, which another handle may have added, and a context of q's.
func (q *Queue) changeIn(tx *txn.Tx) (*change, *call, error) {
	if err := tx.Check(q.handle.Attachment()); err != nil {
		return nil, nil, err
	}
	ch, isFound := tx.Find(q.handle.Entry()).(*change)
	for i := 0; isFound && i < len(ch.lent); i++ {
		if c := &ch.lent[i].State.Local; c.consumer.Queue == q && !q.handle.IsClosed() {
			return ch, c, tx.CountChange()
		}
	}
	lent, err := txn.Acquire(tx, &q.handle.Calls)
	if err != nil {
		return nil, nil, tx.Fail(q.Wrap(err))
	}
	c := &lent.State.Local
	if !isFound {
		ch = c.newChange()
		ch.tx, ch.isNew = tx, true
	}
	ch.lent = append(ch.lent, lent)
	if !isFound {
		err = tx.Join(q.handle.Entry(), ch)
	}
	return ch, c, cmp.Or(err, tx.CountChange())
}

// PushIn adds a message to a transaction. A delay of zero or less is none.
func (q *Queue) PushIn(tx *txn.Tx, message []byte, delay time.Duration) error {
	ch, _, err := q.changeIn(tx)
	if err != nil {
		return q.Wrap(err)
	}
	if err = chunklog.RequireFit(shm.Size(len(message)), q.heap.Largest()); err == nil && delay > 0 {
		err = ch.addEntry(envelope{message: message}, dueAfter(delay))
	} else if err == nil {
		ch.pushes.Add(message)
	}
	if err != nil {
		return tx.Fail(q.Wrap(err))
	}
	return nil
}

// AckIn adds the delivery's ack to a transaction.
func (d *Delivery) AckIn(tx *txn.Tx) error {
	h := d.holding
	ch, c, err := h.queue.changeIn(tx)
	switch {
	case err != nil:
		return h.queue.Wrap(err)
	case h.ticket.Load() != d.ticket:
		return tx.Fail(d.refusal(nil))
	case len(ch.cleared) <= 64 && slices.Contains(ch.cleared, h): // among more, Stage finds that
		return tx.Fail(h.queue.Wrap(errSettled))
	}
	tx.Acks = true
	ch.cleared, ch.acks = append(ch.cleared, h), append(ch.acks, ack{d.ticket, &c.consumer})
	return nil
}

// Prepare implements txn.Part.
func (ch *change) Prepare() error {
	p := &ch.producer
	p.isAdmitted, p.mayUseAll = true, p.mayUseAll || ch.tx.Acks
	need := ch.need()
	if need.messages == 0 {
		return nil
	}
	err := p.admit(need)
	if err == nil {
		err = ch.prepare()
	}
	return ch.waitIfFull(err)
}

func (ch *change) need() need {
	n := need{messages: ch.pushes.Len() + ch.added, bytes: ch.pushes.Size() + ch.bytes, mapBytes: ch.bytes, acks: len(ch.cleared)}
	for _, h := range ch.cleared {
		n.ackedBytes += h.message.Load().size()
	}
	return n
}

// Build implements txn.Part.
func (ch *change) Build(commit *offptr.Commit) error { return ch.waitIfFull(ch.build(commit)) }

// Stage implements txn.Part. It first takes each delivery's ticket, so that no deadline can pass meanwhile.
func (ch *change) Stage(commit *offptr.Commit) error {
	for ; ch.locked < len(ch.acks); ch.locked++ {
		d := Delivery{holding: ch.cleared[ch.locked], ticket: ch.acks[ch.locked].ticket}
		if !d.holding.ticket.CompareAndSwap(d.ticket, d.ticket|isCommitting) {
			return d.refusal(nil)
		}
	}
	return ch.waitIfFull(ch.stage(commit))
}

// waitIfFull turns the error of a step into the transaction's, as a push would go on.
func (ch *change) waitIfFull(err error) error {
	if err == nil || err == offptr.ErrAborted || err == offptr.ErrOutgrown { //nolint:errorlint // they come bare
		return err
	}
	p, need := &ch.producer, ch.need()
	q := p.Queue
	if errors.Is(err, fault.ErrNoSpace) {
		err = cmp.Or(chunklog.RequireFit(need.bytes, p.heap.Capacity()), err)
	}
	if !isShortage(err) {
		return q.Wrap(err)
	}
	if errors.Is(err, fault.ErrFull) || p.consumer.length() > need.acks {
		need.lacksMemory = !errors.Is(err, fault.ErrFull)
		return txn.Wait(func(ctx context.Context) error { return q.awaitRoom(ctx, need) })
	}
	if p.mayUseAll { // there is nothing to drain
		return q.Wrap(err)
	}
	p.mayUseAll = true
	return offptr.ErrAborted
}

// awaitRoom returns when a transaction is worth another run.
func (q *Queue) awaitRoom(ctx context.Context, n need) error {
	const slack = 2 * heap.PageSize // for the chunks' and leaves' own needs
	return q.produce(ctx, true, new(isync.Waiter), 0, func(p *producer) error {
		err := p.admit(n)
		if err == nil && n.lacksMemory && p.consumer.length() > n.acks {
			return p.findRoom(n.bytes + slack)
		}
		return err
	})
}

// Ended implements txn.Part.
func (ch *change) Ended(committed bool) {
	acks := ch.acks[:ch.locked]
	ch.locked = 0
	for i, a := range acks {
		if h := ch.cleared[i]; committed {
			h.ticket.Store(ticketAfter(a.ticket))
			a.consumer.release(h)
		} else {
			h.ticket.Store(a.ticket)
		}
	}
	ch.ended(committed)
	ch.consumer.unscanned += retiredPerCommit
}

// Release implements txn.Part.
func (ch *change) Release() {
	c, lent := ch.call, ch.lent
	c.producer.isAdmitted, c.producer.mayUseAll = false, false
	ch.tx, ch.acks, ch.lent = nil, ch.acks[:0], lent[:0]
	for _, other := range lent[1:] {
		other.Release()
	}
	_ = run(lent[0], func(c *call) error { // the next call that meets the damage reports it
		ch.reset()
		c.consumer.guard.Discard()
		c.consumer.scanAfter(0)
		return nil
	})
}
