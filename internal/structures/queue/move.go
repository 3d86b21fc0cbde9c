package queue

// MoveTo takes some messages on lease, and then one transaction pushes them to the other queue and acks them.
//
// Invariant: each message is in exactly one of the two queues. A message changes queues at the decision of the transaction's
// commit.
//
// Taking a message for a move is no delivery: its lease keeps the history and the due time that the message had. So if the
// mover dies, survivors return the message as it was, and count nothing against the message. The exception is a message from
// the log, which looks delivered between two adjacent writes.
//
// MoveTo notes at its start how much the leases, the map and the log have, and takes no more from each. So it ends, even if
// the other queue's workers keep failing the messages back.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/delayed"
	"github.com/casement/casement/internal/structures/lease"
	"github.com/casement/casement/internal/txn"
)

// A batch has at most moveBatch messages, and batchesPerChunk batches fit a chunk. A larger batch would get chunks of its
// own, or leave much of a chunk unused. The messages would then take more memory than before, which a full segment lacks.
const (
	moveBatch       = 32*shm.Normal + 2*shm.Tiny
	batchesPerChunk = 32*shm.Normal + 1*shm.Tiny
)

// MoveTo moves up to most messages to another queue of the same type and attachment, and returns how many it has moved. In
// the target they have no history. Messages that are not yet due go last, and keep their times. Deliveries stay with their
// holders.
//
// Whenever the target has no room, mayWait says whether to wait as a push would. Neither handle may be in other use meanwhile.
func (r *Raw) MoveTo(ctx context.Context, target *Raw, most int, mayWait func() bool) (moved int, err error) {
	if r.root == target.root {
		return 0, r.Wrap(fmt.Errorf("%w: its messages cannot be moved to itself", fs.ErrInvalid))
	}
	if target.typ.Diff(r.typ) != "" {
		return 0, target.Wrap(fmt.Errorf("%w: it holds %v, and not %v", fault.ErrTypeMismatch, target.typ, r.typ))
	}
	m := mover{source: &r.Queue, target: &target.Queue, mayWait: mayWait}
	target.isMoveTarget = true
	if err := r.do(m.survey); err != nil {
		return 0, r.Wrap(err)
	}
	defer m.giveBack()
	for size := moveBatch; moved < most; {
		if err := ctx.Err(); err != nil {
			return moved, err
		}
		size = min(size, most-moved)
		err := r.do(func(c *call) error { return m.fill(c, size) })
		if len(m.held) == 0 || err != nil && !errors.Is(err, fault.ErrNoSpace) { // a short batch needs no more leases
			return moved, r.Wrap(err)
		}
		n, err := m.commitSome(ctx, min(size, len(m.held)))
		if err != nil {
			return moved, err
		}
		moved, size = moved+n, min(2*n, moveBatch)
	}
	return moved, nil
}

// mover is a move in progress.
type mover struct {
	source, target *Queue
	mayWait        func() bool

	returned returnList        // the leases that were returned at the start
	inMap    int               // how many more entries the mover may take
	logEnd   chunklog.Sequence // at the start
	parts    []takeNext        // the parts of the queue that may have more messages, in order

	held      []heldMessage
	heldBytes shm.Size
}

// takeNext takes the next message from one part of the queue. It returns no lease if the part has no more.
type takeNext func(c *call) (_ *ownedLease, due shm.Instant, _ error)

// heldMessage is a message that a mover has on lease.
type heldMessage struct {
	Delivery
	message []byte // in place, where the lease pins it
	due     shm.Instant
}

// survey notes what the source has.
func (m *mover) survey(c *call) error {
	c.leaveLog()
	m.returned.update(m.source, c.root.leases.Announced.Load())
	found := c.meter(c.guard).bestSample(nil)
	m.inMap, m.logEnd = found.inMap, found.end
	now, ever := shm.Now(), delayed.Never-1
	m.parts = []takeNext{m.fromReturned(now), m.fromMap(now), m.fromLog, m.fromReturned(ever), m.fromMap(ever)}
	return nil
}

// fill takes messages until it holds a batch of this size, or there are no more.
func (m *mover) fill(c *call, size int) error {
	defer c.guard.ClearHazard(messageSlot)
	for len(m.parts) > 0 && len(m.held) < size && !m.isOverfull() {
		l, due, err := m.parts[0](c)
		if err != nil {
			return err
		}
		if l == nil {
			m.parts = m.parts[1:]
			continue
		}
		c.RaceAcquire()
		message := c.leases.Envelope(l.Ref).Message
		m.held = append(m.held, heldMessage{Delivery{owned: l, ticket: l.ticket.Load()}, message, due})
		m.heldBytes += shm.Size(len(message))
	}
	return nil
}

// isOverfull reports whether the last message taken has made the batch too large.
func (m *mover) isOverfull() bool { return m.heldBytes > m.target.MaxChunk/batchesPerChunk }

func (m *mover) fromReturned(dueBy shm.Instant) takeNext {
	return func(*call) (*ownedLease, shm.Instant, error) {
		for waiting := &m.returned.waiting; waiting.first().Due <= dueBy; {
			due := waiting.first().Due
			if l := m.returned.takeFirst(m.source, 0, waiting); l != nil {
				return l, due, nil
			}
		}
		return nil, 0, nil
	}
}

func (m *mover) fromMap(dueBy shm.Instant) takeNext {
	return func(c *call) (*ownedLease, shm.Instant, error) {
		if m.inMap == 0 {
			return nil, 0, nil
		}
		consumer := &c.consumer
		c.leaveLog()
		if err := consumer.findSpare(0); err != nil {
			return nil, 0, err
		}
		l, due := consumer.spare(), shm.Instant(0)
		prepare := func(value []byte, block offptr.Ptr[offptr.Block]) error {
			e := lease.OpenEnvelope(value, &c.Log)
			due = consumer.taker.Due()
			c.leases.FillIn(l.Ref, block, value, e)
			l.Record(e.History, due)
			return nil
		}
		decide := func(commit *offptr.Commit, number uint64) bool { return consumer.tally.Decide(l.Ref, commit, number) }
		consumer.unscanned += retiredPerCommit
		found, err := consumer.taker.Take(&c.delayed, c.guard, dueBy, prepare, decide)
		if !found {
			return nil, 0, err
		}
		m.inMap--
		consumer.takeSpare()
		return l, due, nil
	}
}

// fromLog repeats only when another consumer has made progress.
func (m *mover) fromLog(c *call) (*ownedLease, shm.Instant, error) {
	for consumer := &c.consumer; ; {
		hasLease := len(consumer.spares) > 0 // the cursor must be read after the lease is ours
		front, h := consumer.seekFront()
		if h.Phase() != chunklog.Published || consumer.head.Sequence(front) >= m.logEnd {
			return nil, 0, nil
		}
		if !hasLease {
			if err := consumer.findSpare(0); err != nil {
				return nil, 0, err
			}
			continue
		}
		if _, n := consumer.takeRecord(Lease, 1, front, h); n > 0 {
			consumer.delivery.owned.Record(0, 0)
			return consumer.delivery.owned, 0, nil
		}
	}
}

// commitSome moves the first n messages that the mover holds, or fewer if the target lacks room, and returns how many.
func (m *mover) commitSome(ctx context.Context, n int) (moved int, err error) {
	if n > 1 && n == len(m.held) && m.isOverfull() {
		n--
	}
	for {
		err := m.commit(m.held[:n])
		awaitRoom, mustWait := errors.AsType[txn.Wait](err)
		switch {
		case err == nil:
			for _, h := range m.held[:n] {
				m.heldBytes -= shm.Size(len(h.message))
			}
			m.held = slices.Delete(m.held, 0, n)
			return n, nil
		case n > 1 && (mustWait || errors.Is(err, fault.ErrNoSpace)):
			n /= 2
		case !mustWait:
			return 0, err
		case !m.mayWait():
			return 0, m.target.Wrap(fmt.Errorf("%w, or the segment is", fault.ErrFull))
		default:
			if err := awaitRoom(ctx); err != nil {
				return 0, err
			}
		}
	}
}

// commit moves all of a batch, or none of it.
func (m *mover) commit(batch []heldMessage) (err error) {
	tx := txn.Begin(m.source.handle.Attachment())
	defer func() { tx.End(err == nil) }()
	for {
		now := shm.Now()
		for i := range batch { // the transaction keeps the first error
			m.push(tx, &batch[i], now)
			_ = batch[i].AckIn(tx)
		}
		if err := tx.Commit(); !errors.Is(err, txn.ErrRunAgain) {
			return err
		}
	}
}

func (m *mover) push(tx *txn.Tx, h *heldMessage, now shm.Instant) {
	shm.Step(shm.Plain)
	due := h.due
	if due <= now {
		due = 0
	}
	ch, _, err := m.target.changeIn(tx)
	if err == nil {
		err = ch.add(h.message, due)
	}
	if err != nil {
		_ = tx.Fail(err) // Commit returns it
	}
}

// giveBack returns the leases that the mover still holds, as they are.
func (m *mover) giveBack() {
	_ = m.source.do(func(*call) error { // or else closing the handle returns them
		for _, h := range m.held {
			m.source.owned.disown(h.owned)
		}
		return nil
	})
}
