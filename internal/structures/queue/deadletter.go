package queue

// A message that has failed too often is forwarded: pushed to the dead-letter queue, and then
// acked. Its lease is held throughout, and records the failures beforehand. So after a death at any
// step the lease comes back with them, and whoever takes it forwards it again: at least once.
//
// Every handle counts failures, and only one that has a dead-letter queue acts on them.

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
)

// DeadLetter says where a handle puts the messages that have failed this many times.
type DeadLetter struct {
	Name     string
	Attempts int
}

// forwardAgainAfter is the delay of a message that the dead-letter queue has refused.
const forwardAgainAfter = time.Second

// deadLetters is a handle on the dead-letter queue, or nothing.
type deadLetters struct {
	queue    *Queue
	attempts int
	refused  atomic.Pointer[refusal] // the latest
}

// refusal is a push to the dead-letter queue that has failed.
type refusal struct {
	size int
	at   time.Time
}

// push reports whether the dead-letter queue has taken a message. A failure is slow, since it looks
// everywhere for memory, so it stands for a while for messages that are no shorter. Otherwise thousands
// would fall due again before a consumer had tried them all, and it would never get past them.
func (d *deadLetters) push(message []byte) bool {
	const refusalStands = forwardAgainAfter / 10
	last := d.refused.Load()
	if last != nil && len(message) >= last.size && time.Since(last.at) < refusalStands && !shm.Simulated {
		return false
	}
	_, err := d.queue.Push(context.Background(), false, message, 1)
	if err != nil {
		d.refused.Store(&refusal{len(message), time.Now()})
	}
	return err == nil
}

// openDeadLetters opens or makes the dead-letter queue, with the recorded type of q.
func (q *Queue) openDeadLetters(a *object.Attachment, o DeadLetter) error {
	dead := new(Queue)
	if err := dead.findOrMake(a, o.Name, []*layout.Type{q.typ}, Options{}); err != nil {
		return err
	}
	dead.limit = unlimited
	q.dead.queue, q.dead.attempts = dead, o.Attempts
	return nil
}

func (d *deadLetters) isFor(failures int) bool { return d.queue != nil && failures >= d.attempts }

// fail ends a delivery that has failed. A due of zero is no delay.
func (c *consumer) fail(r receipt, due shm.Instant) {
	failures := r.lease.Deref(c.mem).recordReturn(due, 1)
	if c.dead.isFor(failures) {
		c.forward(r, due)
	} else {
		c.disown(r.lease)
	}
	c.endTrial(r)
}

// forward moves a held message to the dead-letter queue. If that fails it gives the message
// back, with a delay that lasts until due at least. It does not wait.
func (c *consumer) forward(r receipt, due shm.Instant) {
	l := r.lease.Deref(c.mem)
	if c.dead.push(c.leasedMessage(l).All()) {
		c.settle(r)
		return
	}
	l.recordReturn(max(due, dueAfter(forwardAgainAfter)), 0)
	c.disown(r.lease)
}
