package queue

import (
	"cmp"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/delayed"
	"github.com/casement/casement/internal/structures/lease"
	"github.com/casement/casement/internal/txn"
)

// change is one queue's part of a commit, and so a txn.Part: messages for its log and its map, and leases to clear.
// The commit is a user's transaction, a delayed push, or a move.
type change struct {
	*call
	origin  origin
	pushes  chunklog.Batch
	cleared []clearing

	entries delayed.Batch
	value   []byte // a buffer in which an entry is encoded
	isFirst bool   // one of the entries is due no later than anything in the map

	// These fields are for a user's transaction.
	tx     *txn.Tx
	lent   []*lentCall // the change's own context, and a context of each other handle whose deliveries it acks
	locked int         // how many of the cleared deliveries' tickets the change has taken
}

// origin says where a change's messages come from.
type origin uint8

const (
	fromLease origin = iota
	fromProducer
	fromOtherQueue // as dead letters, which no bound stops
)

// clearing is a delivery that a commit ends, with a context of its handle.
type clearing struct {
	Delivery
	call *call
}

// changeIn returns the queue's part of a transaction, which another handle may have added, and a context of q's.
func (q *Queue) changeIn(tx *txn.Tx) (*change, *call, error) {
	if err := tx.Check(q.handle.Attachment()); err != nil {
		return nil, nil, err
	}
	ch, isFound := tx.Find(q.handle.Entry()).(*change)
	for i := 0; isFound && i < len(ch.lent); i++ {
		if c := &ch.lent[i].State.Local; c.Queue == q && !q.handle.IsClosed() {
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
		ch.tx, ch.origin = tx, fromProducer
		err = tx.Join(q.handle.Entry(), ch)
	}
	ch.lent = append(ch.lent, lent)
	return ch, c, cmp.Or(err, tx.CountChange())
}

// add copies a new message: for the log if due is zero, and otherwise for the map.
func (ch *change) add(message []byte, due shm.Instant) error {
	if due != 0 {
		ch.tx.Pushed += delayed.StoredSize(len(message))
		return ch.addEntry(lease.Envelope{Message: message}, due)
	}
	ch.tx.Pushed += chunklog.RecordSize(len(message))
	ch.pushes.Add(message)
	return nil
}

// addEntry copies a message for the map.
func (ch *change) addEntry(e lease.Envelope, due shm.Instant) error {
	ch.tx.BeginCall()
	defer ch.tx.EndCall()
	shm.Step(shm.Plain)
	ch.value = e.AppendTo(ch.value[:0])
	return ch.entries.Add(&ch.delayed, ch.guard, due, ch.value)
}

// usesMap reports whether there are entries, and if so frees the hazard slots that the map needs.
func (ch *change) usesMap() bool {
	if ch.entries.Len > 0 {
		ch.leaveLog()
	}
	return ch.entries.Len > 0
}

func (ch *change) need() need {
	n := need{
		messages: ch.pushes.Len() + ch.entries.Len, acks: len(ch.cleared),
		bytes: ch.pushes.Size() + ch.entries.Bytes, mapBytes: ch.entries.Bytes,
	}
	for _, d := range ch.cleared {
		n.ackedBytes += d.owned.MessageSize()
	}
	return n
}

func (ch *change) Guard() *offptr.Guard { return ch.guard }

func (ch *change) Room() (room offptr.Room) {
	if len(ch.cleared) > 0 {
		room.Words = len(ch.cleared) + lease.TallyWords
	}
	if ch.pushes.Len() > 0 {
		room = room.Plus(ch.pushes.Room())
	}
	if ch.entries.Len > 0 {
		room = room.Plus(ch.entries.Room())
	}
	return room
}

func (ch *change) Prepare() (err error) {
	p := &ch.producer
	switch {
	case ch.isRefusedByClose():
		ch.closeSend(ch.guard, &p.Appender) // so that no later push succeeds, though the closer may have died
		err = fault.ErrSendClosed
	case ch.origin == fromProducer && ch.pushes.Len()+ch.entries.Len > 0:
		n := ch.need()
		p.admitted, p.allowance = n.bytes, max(p.allowance, ch.allowance())
		err = p.admit(n)
		if err == nil && ch.hasPassedOn.Load() && ch.passesOn() {
			err = ch.admitWithinShare(n)
		}
	}
	if err == nil && ch.usesMap() {
		err = ch.entries.Prepare()
	}
	return ch.outcomeOf(err)
}

func (ch *change) isRefusedByClose() bool {
	return ch.entries.Len > 0 && ch.origin != fromLease && ch.root.closing.Load() != 0
}

func (ch *change) Build(commit *offptr.Commit) (err error) {
	if ch.usesMap() {
		err = ch.entries.Build(commit)
	}
	if err == nil {
		err = ch.producer.Build(commit, &ch.pushes)
	}
	return ch.outcomeOf(err)
}

// Stage first takes the ticket of each delivery that a transaction acks, so that no deadline can pass meanwhile.
func (ch *change) Stage(commit *offptr.Commit) (err error) {
	for ; ch.tx != nil && ch.locked < len(ch.cleared); ch.locked++ {
		d := &ch.cleared[ch.locked]
		if !d.owned.ticket.CompareAndSwap(d.ticket, d.ticket|isCommitting) {
			return d.whyNotSettled(nil)
		}
	}
	if !ch.consumer.tally.StageClearing(commit, len(ch.cleared), func(i int) *lease.Lease { return ch.cleared[i].owned.Lease }) {
		return offptr.ErrAborted
	}
	if ch.usesMap() {
		err = ch.stageEntries(commit)
	}
	if err == nil {
		err = ch.producer.Stage(commit, &ch.pushes)
	}
	return ch.outcomeOf(err)
}

func (ch *change) stageEntries(commit *offptr.Commit) error {
	order, err := ch.entries.Stage(commit)
	if err != nil || ch.isRefusedByClose() { // the next attempt's Prepare reports the close
		return cmp.Or(err, offptr.ErrAborted)
	}
	ch.RaceRelease()
	ch.isFirst = order <= 0
	if order < 0 { // announce before the decision, since we may be stopped after it; no consumer takes the fast path meanwhile
		ch.root.leases.Announced.Add(1)
	}
	return nil
}

func (ch *change) Ended(committed bool) {
	for _, d := range ch.cleared[:ch.locked] {
		if committed {
			d.ticket = ticketAfter(d.ticket)
		}
		d.owned.ticket.Store(d.ticket)
	}
	ch.locked = 0
	if ch.producer.Ended(&ch.pushes, committed) {
		ch.producer.noteAbort()
	}
	ch.consumer.unscanned += retiredPerCommit
	if committed {
		ch.noteCommitted()
	}
}

func (ch *change) noteCommitted() {
	for _, d := range ch.cleared {
		d.call.consumer.release(d.owned, d.owned.MessageSize())
	}
	if ch.entries.Len > 0 && ch.origin != fromLease {
		ch.root.pushedToMap.Add(uint64(ch.entries.Len))
		if ch.root.limit.Load() != 0 {
			ch.root.revision.Add(1)
		}
	}
	if ch.pushes.Len() > 0 || ch.entries.Len > 0 && ch.isFirst {
		ch.root.arrivals.NotifyOne()
	}
	if ch.tx != nil && ch.root.holdOff.demand.Load() != 0 {
		ch.root.withdrawHoldOff(ch.need().demand())
	}
	if ch.entries.Len > 0 {
		ch.entries.Ended()
	}
}

// Release empties the change, and gives back a transaction's contexts.
func (ch *change) Release() {
	const kept = 64 << 10
	if cap(ch.value) > kept {
		ch.value = nil
	}
	ch.pushes.Reset()
	ch.entries.Reset()
	clear(ch.cleared)
	ch.cleared, ch.origin = ch.cleared[:0], fromLease
	ch.producer.admitted, ch.producer.allowance = 0, leavesShare
	lent := ch.lent
	ch.tx, ch.lent = nil, lent[:0]
	for _, each := range slices.Backward(lent) { // the change's own context goes last, since the next call with that context may use the change
		_ = run(each, func(c *call) error { // the next call that meets the damage reports it
			c.guard.Discard()
			return nil
		})
	}
}
