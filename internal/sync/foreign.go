package sync

// Arm is for a waiter that sleeps on the futex by itself, as the C library's callers may. It returns the futex
// and the value at which to sleep. The waiter has the duties that eventcount.go gives.
func (e *EventCount) Arm() (word *uint32, value uint32) { return e.word.Futex(), uint32(e.arm()) }
