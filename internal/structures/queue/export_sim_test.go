//go:build sim

package queue

import "errors"

// RunTimers does what the handle's timers would, if they all fired now.
func (q *Queue) RunTimers() error { return errors.Join(q.nackOverdue(), q.endDelays()) }
