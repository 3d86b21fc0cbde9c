//go:build sim

package queue

import "time"

// UseClock makes deadlines go by another clock than the process's, until undo is called.
func UseClock(now func() time.Duration) (undo func()) {
	before := monotonicNow
	monotonicNow = now
	return func() { monotonicNow = before }
}

// FailOverdue does what the timer of the deadlines would, if it fired now.
func (q *Queue) FailOverdue() { q.owned.failOverdue() }

// StartDeadlines is the part of that which follows a Receive.
func (q *Queue) StartDeadlines() {
	q.owned.mu.Lock()
	defer q.owned.mu.Unlock()
	q.owned.startDeadlines()
}

// Held returns what the tallies say of the leases.
func (q *Queue) Held() (messages int, bytes int64) {
	_ = q.do(func(c *call) error {
		messages, bytes = q.leases.Held(c.guard)
		return nil
	})
	return messages, bytes
}

// BeginCloseSend leaves what a CloseSend does that dies after its first write.
func (q *Queue) BeginCloseSend() { q.root.closing.Store(1) }

// Remaining returns the count by which producers tell whether there is anything to drain.
func (q *Queue) Remaining() (n int) {
	_ = q.do(func(c *call) error {
		n = c.consumer.remaining()
		return nil
	})
	return n
}
