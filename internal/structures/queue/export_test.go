//go:build !sim

package queue

import (
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/lease"
)

// Each shows the messages as Dump reads them.
func (q *Queue) Each(visit func(message []byte, attempts int) bool) error {
	return q.do(func(c *call) error {
		c.leaveLog()
		q.each(c.guard, func(e lease.Sighting) bool { return visit(e.Message, e.History.Get(lease.Attempts)) })
		return nil
	})
}

// PostHoldOff leaves what a pusher does that dies or stops while it waits for memory.
func (q *Queue) PostHoldOff(message shm.Size) {
	q.root.holdOff.post(demandOf(message, 1), producersHoldOff)
}

// HasHoldOff reports whether a hold-off is posted, lapsed or not.
func (q *Queue) HasHoldOff() bool { return q.root.holdOff.demand.Load() != 0 }

// NoteMemoryShort leaves what a push in another process does when it finds no memory.
func (q *Queue) NoteMemoryShort() { q.root.isMemoryShort.Store(1) }

// LeaseBytes returns the delivery's lease, in place.
func (d *Delivery) LeaseBytes() []byte {
	return d.owned.queue.mem.Bytes(d.owned.At.Offset(), lease.Size)
}

// TailChunkSize returns the size of the last chunk.
func (q *Queue) TailChunkSize() int {
	tail := q.OpenChunk(q.root.Tail.Load())
	return int(tail.Size())
}
