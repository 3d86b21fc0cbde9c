package queue

// How a queue is made from the contents of another, in a segment that nobody else can see yet.

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// History is what has become of a message. It is zero if the message has never been delivered.
type History struct {
	Attempts, Failures int
	Due                shm.Instant // zero unless it is delayed
	Deaths             int         // zero unless its latest delivery has ended with one
}

// OpenToRestore makes a queue that has had so many messages before those that will be restored.
// The limit is recorded, but this handle keeps to none.
func OpenToRestore(a *object.Attachment, name string, t *layout.Type, limit int, before uint64) (*Raw, error) {
	r, err := OpenRaw(a, name, object.Options{Types: []*layout.Type{t}, Limit: limit})
	if err != nil {
		return nil, err
	}
	r.isRestoring = true
	r.root.Head.Load().Deref(r.mem).Base.Store(chunklog.Sequence(before))
	return r, nil
}

// Restore adds count messages, which lie end to end in payload. Messages that have a history
// must come first, and one at a time. It never waits for room.
func (r *Raw) Restore(payload []byte, count int, h History) error {
	if err := r.Verify(payload, count); err != nil {
		return r.Wrap(err)
	}
	return r.Wrap(r.do(func(c *call) error {
		each := len(payload) / count
		for done := 0; done < count; {
			n, err := c.producer.AppendSome(payload[done*each:], shm.Size(each), count-done)
			if err != nil {
				return err
			}
			done += n
		}
		if h == (History{}) {
			return nil
		}
		return c.consumer.returnFront(h)
	}))
}

// returnFront receives the log's only message, and ends that delivery with a history.
func (c *consumer) returnFront(from History) error {
	if err := c.findSpare(Lease); err != nil {
		return err
	}
	front, header := c.seekFront()
	c.claim(Lease, front, header, 1, c.Messages(&c.head, front, header, 1)) // which has no rival
	h := c.holding
	e := c.envelopeOf(h.lease)
	e.history = history{attempts: from.Attempts, failures: from.Failures}
	if from.Deaths > 0 {
		e.deaths = from.Deaths - 1
		e.history = e.afterDeath()
	}
	const few = 1024 // delayed messages, which may as well stay on their leases and so keep their places in a dump
	if from.Due == 0 || h.isLarge || c.numberOfLeases() <= few || !c.call.moveToMap(h, c.call, e, from.Due) {
		h.recordEnd(e.history, from.Due)
		c.disown(h)
	}
	return nil
}
