//go:build sim

package queue

// RunTimers does what the handle's timers would, if they all fired now.
func (q *Queue) RunTimers() error { return q.endDelays() }
