//go:build !sim

package queue

import "github.com/casement/casement/internal/shm"

// Each shows the messages as Dump reads them.
func (q *Queue) Each(visit func(message []byte, attempts int) bool) error {
	return q.do(func(c *call) error {
		c.leaveLog()
		q.each(c.consumer.guard, func(e envelope) bool { return visit(e.message, e.attempts) })
		return nil
	})
}

// PostHoldOff leaves what a pusher does that dies or stops while it waits for memory.
func (q *Queue) PostHoldOff(message shm.Size) {
	q.root.holdOff.Store(makeHoldOff(message, shm.Now().Add(producersHoldOff)))
}

// HasHoldOff reports whether a hold-off is posted, lapsed or not.
func (q *Queue) HasHoldOff() bool { return q.root.holdOff.Load() != 0 }

// TailChunkSize returns the size of the last chunk.
func (q *Queue) TailChunkSize() int {
	tail := q.OpenChunk(q.root.Tail.Load())
	return int(tail.Size())
}
