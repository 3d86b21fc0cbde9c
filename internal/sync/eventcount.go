package sync

// An eventcount (Reed and Kanodia) is a sequence number whose low bit says that
// somebody may be asleep.
//
//	waiter                          notifier
//	set the bit (arm)               make the condition true
//	look at the condition           load the word
//	sleep if the word is unchanged  if the bit is set: add one, and wake
//
// Each side writes and then reads what the other writes, so one of the two sees the
// other. Adding one clears the bit and changes the word, so a waiter that has yet to
// reach the kernel does not sleep.
//
// A sleeper that dies leaves the bit set, which costs one needless wake-up. A
// notifier that dies, at any step, wakes nobody; so no sleep outlasts MaxSleep.
//
// The kernel compares only the low half of the word. A mutex or a semaphore keeps a hint in the high half.

import (
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// EventCount is the shared word on which waiters sleep. The zero value is ready.
type EventCount struct {
	word shm.Counter // waiters and notifiers change it by CAS
}

const mayHaveSleepers = 1

// Notify wakes the waiters. The condition must have been made true by a
// sequentially consistent write, or such a write must have come since.
func (e *EventCount) Notify() {
	if e.word.Load()&mayHaveSleepers != 0 {
		e.wake(true)
	}
}

// NotifyOne wakes one process, for when waking hundreds would be in vain. The other processes sleep on with the bit
// clear, until the woken waiter arms the eventcount again. If that waiter leaves while the condition still holds, it
// must call NotifyOne in turn.
func (e *EventCount) NotifyOne() {
	if e.word.Load()&mayHaveSleepers != 0 {
		e.wake(false)
	}
}

func (e *EventCount) wake(all bool) {
	v := e.word.Load()
	if v&mayHaveSleepers == 0 || !e.word.CompareAndSwap(v, v+1) {
		return // another notifier was first
	}
	switch {
	case ringBell(e):
	case all:
		sys.FutexWake(e.word.Futex())
	default:
		sys.FutexWakeOne(e.word.Futex())
	}
}

const hintShift = 32

// Hint is the high half of an eventcount. Unless it is zero, a contender is starving: see contender.go.
type Hint uint32

// Hint returns the hint.
func (e *EventCount) Hint() Hint { return Hint(e.word.Load() >> hintShift) }

// DropHint clears a hint, if the same hint still stands, for a caller that may not go on to take the lock.
func (e *EventCount) DropHint(h Hint) {
	if h != 0 && e.changeHint(h, 0) {
		e.NotifyOne()
	}
}

// changeHint sets the hint to to if it is from, and reports whether it did. A notifier whose CAS fails because of this
// change wakes nobody, so the caller must make up for the lost wake-up.
func (e *EventCount) changeHint(from, to Hint) bool {
	for {
		v := e.word.Load()
		if Hint(v>>hintShift) != from {
			return false
		}
		if e.word.CompareAndSwap(v, uint64(to)<<hintShift|uint64(uint32(v))) {
			return true
		}
	}
}

// arm sets the bit, and returns the value at which to sleep.
func (e *EventCount) arm() uint64 {
	for {
		v := e.word.Load()
		armed := v | mayHaveSleepers
		if v == armed || e.word.CompareAndSwap(v, armed) {
			return armed
		}
	}
}
