//go:build sim

package simtest

import (
	"fmt"
	"hash/maphash"
	"math"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/casement/casement/internal/testing/sim"
)

const (
	maxPeers = 16
	never    = math.MaxInt32 // the End of an entry that has not ended
)

// Entry is an interval in the history: a call, a death, or the time from a death
// until it has been recovered from.
type Entry struct {
	Result
	Name       string
	Begin, End int // on the history's logical clock
}

// entry is an Entry with what only the harness needs.
type entry[S comparable] struct {
	Entry
	peer         *sim.Peer
	model        func(Result) []Transition[objectState[S]]
	isRecovery   bool
	cancelledAt  int  // when its context was cancelled, or zero
	othersAsleep bool // no peer was stopped then, so all other calls were waiting too
}

type history[S comparable] struct {
	entries []*entry[S]
	public  []*Entry // the same, for models
	clock   int
}

// now advances the clock, and returns the time.
func (h *history[S]) now() int {
	h.clock++
	return h.clock
}

func (h *history[S]) add(e *entry[S]) {
	e.Begin, e.End = h.now(), never
	h.entries = append(h.entries, e)
	h.public = append(h.public, &e.Entry)
}

// endRecoveries records that every death so far must have been recovered from by now.
func (h *history[S]) endRecoveries() {
	for _, e := range h.entries {
		if e.isRecovery && e.End == never {
			e.End = h.now()
		}
	}
}

// countOverlaps fills in what went on around each call. For a cancelled call, only
// what was still going on when it was cancelled counts.
func (h *history[S]) countOverlaps() {
	firstOverlap := never
	for _, e := range h.entries {
		for _, other := range h.entries {
			switch {
			case other == e || other.Begin > e.End || other.End < e.Begin:
			case other.isRecovery:
				firstOverlap = min(firstOverlap, other.Begin)
				if other.End > e.cancelledAt {
					e.Unrecovered++
				}
			default:
				firstOverlap = min(firstOverlap, e.Begin)
				if other.End > e.cancelledAt && !e.othersAsleep {
					e.Overlaps++
				}
			}
		}
		e.Contended = firstOverlap < e.End
	}
}

// searchState is a state of the model, with how far each peer has got.
type searchState[S comparable] struct {
	object  objectState[S]
	done    [maxPeers]uint16 // how many of its transitions have been linearized
	skipped [maxPeers]bool   // it has skipped one of the call in which it was killed
}

// operation is one transition of a call, as porcupine linearizes it.
type operation[S comparable] struct {
	*entry[S]
	transition Transition[objectState[S]]
	index      uint16 // among its peer's transitions, which must keep their order
}

// apply returns the states that can follow s. A killed call may skip a transition,
// and must then skip all its later ones.
func (op operation[S]) apply(s searchState[S]) (next []any) {
	peer := op.peer.Index
	if s.done[peer] != op.index {
		return nil
	}
	s.done[peer]++
	if op.Killed {
		skipping := s
		skipping.skipped[peer] = true
		next = append(next, skipping)
		if s.skipped[peer] {
			return next
		}
	}
	for _, o := range op.transition(s.object) {
		s.object = o
		next = append(next, s)
	}
	return next
}

func (h *history[S]) linearizable() bool {
	h.countOverlaps()
	var operations []porcupine.Operation
	var counts [maxPeers]uint16
	for _, e := range h.entries {
		transitions := e.model(e.Result)
		for i, transition := range transitions {
			begin := e.Begin
			if i == len(transitions)-1 { // a cancelled call must still have had to wait when it was cancelled
				begin = max(begin, e.cancelledAt)
			}
			operations = append(operations, porcupine.Operation{
				Input: operation[S]{e, transition, counts[e.peer.Index]}, Call: int64(begin), Return: int64(e.End),
			})
			counts[e.peer.Index]++
		}
	}
	seed := maphash.MakeSeed()
	model := porcupine.NondeterministicModel{
		Init:  func() []any { return []any{searchState[S]{}} },
		Step:  func(state, input, _ any) []any { return input.(operation[S]).apply(state.(searchState[S])) },
		Equal: func(a, b any) bool { return a == b },
		Hash:  func(state any) uint64 { return maphash.Comparable(seed, state.(searchState[S])) },
	}
	return porcupine.CheckOperations(model.ToModel(), operations)
}

func (h *history[S]) String() string {
	var b strings.Builder
	for _, e := range h.entries {
		end := ""
		if e.End != never {
			end = fmt.Sprint(e.End)
		}
		fmt.Fprintf(&b, "\n%4d to %-4s %s: %s", e.Begin, end, e.peer.Name, e.Name)
		switch {
		case e.Killed:
			b.WriteString(" is cut short")
		case e.Err != nil:
			fmt.Fprintf(&b, " = %d, %v", e.N, e.Err)
		case e.N != 0 || e.OK || e.Values != nil:
			fmt.Fprintf(&b, " = %d, %t, %v", e.N, e.OK, e.Values)
		}
	}
	return b.String()
}
