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
	isTidy bool        // Release has nothing to free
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
	if ch.pushes.Len()+ch.added == 0 {
		return nil
	}
	p := &ch.producer
	p.isAdmitted, p.mayUseAll = true, p.mayUseAll || ch.tx.Acks
	var n need
	ch.addNeed(&n)
	err := p.admit(&n)
	if err == nil {
		err = ch.prepare()
	}
	return ch.outcomeOf(err)
}

func (ch *change) addNeed(n *need) {
	n.messages, n.acks = ch.pushes.Len()+ch.added, len(ch.cleared)
	n.bytes, n.mapBytes = ch.pushes.Size()+ch.bytes, ch.bytes
	for _, h := range ch.cleared {
		n.ackedBytes += h.message.Load().size()
	}
}

// Build implements txn.Part.
func (ch *change) Build(commit *offptr.Commit) error { return ch.outcomeOf(ch.build(commit)) }

// Stage implements txn.Part. It first takes each delivery's ticket, so that no deadline can pass meanwhile.
func (ch *change) Stage(commit *offptr.Commit) error {
	for ; ch.locked < len(ch.acks); ch.locked++ {
		d := Delivery{holding: ch.cleared[ch.locked], ticket: ch.acks[ch.locked].ticket}
		taken := ticketAfter(d.ticket)
		if d.ticket&hasDeadline != 0 { // which must go on if the commit fails
			taken = d.ticket | isCommitting
		}
		if !d.holding.ticket.CompareAndSwap(d.ticket, taken) {
			return d.refusal(nil)
		}
	}
	return ch.outcomeOf(ch.stage(commit))
}

// outcomeOf turns the error of a step into the transaction's.
func (ch *change) outcomeOf(err error) error {
	if err == nil {
		return nil
	}
	return ch.goOnAfter(err)
}

// goOnAfter decides as a push would: to wait for room, to try again with all memory, or to fail.
func (ch *change) goOnAfter(err error) error {
	if offptr.MustBeginAgain(err) {
		return err
	}
	p, q, need := &ch.producer, ch.producer.Queue, new(need)
	ch.addNeed(need)
	if errors.Is(err, fault.ErrNoSpace) {
		err = cmp.Or(chunklog.RequireFit(need.bytes, p.heap.Capacity()), err)
	}
	if !isShortage(err) {
		return q.Wrap(err)
	}
	if errors.Is(err, fault.ErrFull) || p.consumer.length() > need.acks {
		need.lacksMemory, need.mayUseAll = !errors.Is(err, fault.ErrFull), ch.tx.Acks
		return txn.Wait(func(ctx context.Context) error { return q.awaitRoom(ctx, need) })
	}
	if p.mayUseAll { // there is nothing to drain
		return q.Wrap(err)
	}
	p.mayUseAll = true
	return offptr.ErrAborted
}

// awaitRoom returns when a transaction is worth another run.
func (q *Queue) awaitRoom(ctx context.Context, n *need) error {
	const slack = 2 * heap.PageSize // for the chunks' and leaves' own needs
	return q.produce(ctx, true, &isync.Waiter{OwnCondition: true}, 0, func(p *producer) error {
		p.mayUseAll = p.mayUseAll || n.mayUseAll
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
		h := ch.cleared[i]
		if !committed {
			h.ticket.Store(a.ticket)
			continue
		}
		if a.ticket&hasDeadline != 0 {
			h.ticket.Store(ticketAfter(a.ticket))
		}
		a.consumer.release(h)
	}
	ch.ended(committed)
	ch.isTidy = committed && ch.added == 0 && ch.producer.Tail.Solo == 0
}

// Release implements txn.Part.
func (ch *change) Release() {
	lent, isTidy := ch.lent, ch.isTidy
	ch.producer.isAdmitted, ch.producer.mayUseAll = false, false
	ch.tx, ch.acks, ch.lent, ch.isTidy = nil, ch.acks[:0], lent[:0], false
	for _, other := range lent[1:] {
		other.Release()
	}
	if isTidy {
		ch.reset()
		lent[0].Release()
		return
	}
	_ = run(lent[0], func(c *call) error { // the next call that meets the damage reports it
		ch.reset()
		c.consumer.guard.Discard()
		return nil
	})
}
