//go:build !sim

package queue

import "github.com/casement/casement/internal/shm"

// Each shows the messages as Dump reads them.
func (q *Queue) Each(visit func(message []byte, attempts int) bool) error {
	return q.do(func(c *call) error {
		q.each(c.consumer.guard, visit)
		return nil
	})
}

// PostNotice leaves what a pusher does that dies or stops while it waits for memory.
func (q *Queue) PostNotice(message shm.Size) { q.root.notice.Store(makeNotice(message, noticeClock())) }

// HasNotice reports whether a notice is posted, lapsed or not.
func (q *Queue) HasNotice() bool { return q.root.notice.Load() != 0 }

// TailChunkSize returns the size of the last chunk.
func (q *Queue) TailChunkSize() int {
	tail := q.OpenChunk(q.root.Tail.Load())
	return int(tail.Size())
}
