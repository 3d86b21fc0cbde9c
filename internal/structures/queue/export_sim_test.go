//go:build sim

package queue

// FailOverdue does what the timer of the deadlines would, if it fired now.
func (q *Queue) FailOverdue() { q.failOverdue(q.expire()) }

// StartDeadlines is the part of that which follows a Receive.
func (q *Queue) StartDeadlines() {
	q.owned.mu.Lock()
	defer q.owned.mu.Unlock()
	q.startDeadlines()
}
