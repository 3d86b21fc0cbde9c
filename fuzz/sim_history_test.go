//go:build sim

package fuzz_test

// Every call goes into a history, which must be linearizable. A call is made of
// parts, each atomic: one for most, one a message for a batch. Of a call that a
// kill cut short, some prefix of the parts happened, before the death.

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
)

// result is what a call returned, and what went on around it.
type result struct {
	n      int
	ok     bool
	values []int
	err    error // nil or one of refusals

	cut       bool // its peer was killed in it, so the above say nothing
	rivals    int  // calls that overlap it
	contended bool // some calls have overlapped by the time it ends
	unnoticed int  // deaths that may not have been recovered from when it began
}

// refusals are the errors that a model may accept. Any other fails the run.
var refusals = []error{
	queue.ErrEmpty, queue.ErrFull, queue.ErrSendClosed, io.EOF, sync.ErrNotOwner,
	fs.ErrNotExist, segment.ErrBusy, segment.ErrNoSpace, context.Canceled,
}

func (r result) is(err error) bool { return errors.Is(r.err, err) }

// part returns the states that can follow one, given what its call returned.
type part[S any] func(S) []S

// atomic is a call of one part, with one outcome in each state. f returns the
// next state, and whether r is what the call must then return.
func atomic[S any](r result, f func(S) (S, bool)) []part[S] {
	return []part[S]{func(s S) []S {
		if next, right := f(s); right || r.cut {
			return []S{next}
		}
		return nil
	}}
}

// object is the model of a named object whose contents are an S.
type object[S comparable] struct {
	exists  bool
	openers uint16 // a bit for each peer
	holds   S
}

func lift[S comparable](parts []part[S]) (lifted []part[object[S]]) {
	for _, p := range parts {
		lifted = append(lifted, func(o object[S]) (next []object[S]) {
			for _, o.holds = range p(o.holds) {
				next = append(next, o)
			}
			return next
		})
	}
	return lifted
}

const (
	maxPeers = 16
	never    = math.MaxInt32
)

// entry is a call, or the time from a death until it has been recovered from.
type entry[S comparable] struct {
	result
	peer       int
	who, what  string
	begin, end int
	gaveUp     int  // when it was told to stop waiting, if it was
	quiet      bool // and no peer was stopped then: the other calls were all asleep
	death      bool
	parts      func(result) []part[object[S]]
}

type history[S comparable] struct {
	entries []*entry[S]
	clock   int
}

func (h *history[S]) now() int {
	h.clock++
	return h.clock
}

func (h *history[S]) add(e *entry[S]) *entry[S] {
	e.begin, e.end = h.now(), never
	h.entries = append(h.entries, e)
	return e
}

// recovered notes that nothing may be left of the deaths so far.
func (h *history[S]) recovered() {
	for _, e := range h.entries {
		if e.death && e.end == never {
			e.end = h.now()
		}
	}
}

// surround fills in what went on around each call. One that gave up waiting is
// judged at that moment.
func (h *history[S]) surround() {
	firstOverlap := never
	for _, e := range h.entries {
		for _, other := range h.entries {
			switch {
			case other == e || other.begin > e.end || other.end < e.begin:
			case other.death:
				firstOverlap = min(firstOverlap, other.begin)
				if other.end > e.gaveUp {
					e.unnoticed++
				}
			default:
				firstOverlap = min(firstOverlap, e.begin)
				if other.end > e.gaveUp && !e.quiet {
					e.rivals++
				}
			}
		}
		e.contended = firstOverlap < e.end
	}
}

// progress is a state of the model, with how far each peer has got.
type progress[S comparable] struct {
	object[S]
	done    [maxPeers]uint16 // parts
	skipped [maxPeers]bool   // a part of the call in which it was killed
}

type transition[S comparable] struct {
	*entry[S]
	step  part[object[S]]
	index uint16
}

func (t transition[S]) from(p progress[S]) (next []any) {
	if p.done[t.peer] != t.index {
		return nil
	}
	p.done[t.peer]++
	if t.cut {
		skipped := p
		skipped.skipped[t.peer] = true
		if next = append(next, skipped); p.skipped[t.peer] {
			return next
		}
	}
	for _, p.object = range t.step(p.object) {
		next = append(next, p)
	}
	return next
}

func (h *history[S]) linearizable() bool {
	h.surround()
	var operations []porcupine.Operation
	var counts [maxPeers]uint16
	for _, e := range h.entries {
		parts := e.parts(e.result)
		for i, p := range parts {
			begin := e.begin
			if i == len(parts)-1 {
				begin = max(begin, e.gaveUp)
			}
			operations = append(operations, porcupine.Operation{
				Input: transition[S]{e, p, counts[e.peer]}, Call: int64(begin), Return: int64(e.end),
			})
			counts[e.peer]++
		}
	}
	seed := maphash.MakeSeed()
	model := porcupine.NondeterministicModel{
		Init:  func() []any { return []any{progress[S]{}} },
		Step:  func(state, input, _ any) []any { return input.(transition[S]).from(state.(progress[S])) },
		Equal: func(a, b any) bool { return a == b },
		Hash:  func(state any) uint64 { return maphash.Comparable(seed, state.(progress[S])) },
	}
	return porcupine.CheckOperations(model.ToModel(), operations)
}

func (h *history[S]) String() string {
	var b strings.Builder
	for _, e := range h.entries {
		fmt.Fprintf(&b, "\n%4d to %-4s %s: %s", e.begin, strings.Replace(fmt.Sprint(e.end), fmt.Sprint(never), "", 1), e.who, e.what)
		switch {
		case e.cut:
			b.WriteString(" is cut short")
		case e.err != nil:
			fmt.Fprintf(&b, " = %d, %v", e.n, e.err)
		case e.n != 0 || e.ok || e.values != nil:
			fmt.Fprintf(&b, " = %d, %t, %v", e.n, e.ok, e.values)
		}
	}
	return b.String()
}

func refusal(err error) bool {
	return slices.ContainsFunc(refusals, func(r error) bool { return errors.Is(err, r) })
}

// unlessFull is atomic for a call that may find no room, and then does nothing.
func unlessFull[S any](r result, f func(S) (S, bool)) []part[S] {
	if r.is(segment.ErrNoSpace) {
		return nil
	}
	return atomic(r, f)
}
