//go:build sim

package simtest

import (
	"errors"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// Result is what a call returned, and what went on around it.
type Result struct {
	// The op sets these, with whatever meaning suits its model.
	N      int
	OK     bool
	Values []int
	Err    error // nil or a refusal

	// The harness sets these before the model sees them.
	Killed      bool // its client was killed during it, so the fields above mean nothing
	HeapFull    bool // the scenario had filled the heap
	Overlaps    int  // the number of other calls that overlap it
	Contended   bool // some two calls, or a call and a recovery, had overlapped by its end
	Unrecovered int  // the number of deaths whose recovery may overlap it

	// Earliest and Latest bound what the wall clock has shown during the call.
	Earliest, Latest shm.Instant
}

// Is reports whether the call's error matches target.
func (r Result) Is(target error) bool { return errors.Is(r.Err, target) }

// Transition is an atomic change of a model. It returns the states that can follow
// s, or none if the call could not have returned its result in s.
//
// A call is a sequence of transitions: most have one, and a batch has one for each
// message. Of a call whose client was killed, any prefix may have happened.
type Transition[S any] func(s S) []S

// Atomic is the model of a call that is one deterministic transition. f returns the
// next state, and whether r is the right result in the given state.
func Atomic[S any](r Result, f func(S) (next S, right bool)) []Transition[S] {
	return []Transition[S]{func(s S) []S {
		next, right := f(s)
		if right || r.Killed {
			return []S{next}
		}
		return nil
	}}
}

// AtomicUnlessFull is Atomic for a call that may fail with ErrNoSpace, and then has no effect.
func AtomicUnlessFull[S any](r Result, f func(S) (next S, right bool)) []Transition[S] {
	if r.Is(segment.ErrNoSpace) {
		return nil
	}
	return Atomic(r, f)
}

// objectState is the model of a named object whose contents are an S.
type objectState[S comparable] struct {
	exists   bool
	openers  uint16 // a bit for each peer that has it open
	contents S
}

// onContents turns transitions of the contents into transitions of the object.
func onContents[S comparable](transitions []Transition[S]) (lifted []Transition[objectState[S]]) {
	for _, transition := range transitions {
		lifted = append(lifted, func(o objectState[S]) (next []objectState[S]) {
			for _, contents := range transition(o.contents) {
				next = append(next, objectState[S]{o.exists, o.openers, contents})
			}
			return next
		})
	}
	return lifted
}
