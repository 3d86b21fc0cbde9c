//go:build sim

// Package simtest model-checks a structure under the scheduler of package sim.
//
// A structure's test describes it as a [Subject]: how to open it, its operations,
// and some [Scenario]s, which are races between a few clients. An operation is an
// [Op] that makes a [Client.Call], and says what the call does to a sequential
// model. One test function, in a file with the build tag sim, then runs it all:
//
//	func TestSim(t *testing.T) { simtest.Run(t, subject) }
//
// A trial is one run of a scenario under one schedule. After each, a client that
// took no part, the verifier, checks that the segment is sound, that the history
// of calls is linearizable, and that no block has leaked.
//
// The shortest example is fuzz/sim/stack_test.go. The commands are in fuzz/sim/doc.go.
package simtest

import (
	"slices"

	"github.com/casement/casement/segment"
)

// Subject is a structure under test. H is the type of its handles, and S the state
// of its model, which is zero when the structure is empty.
type Subject[H any, S comparable] struct {
	Name   string
	Open   func(*segment.Segment) (H, error)
	Close  func(H) error                // nil if it has no handles to close
	Remove func(*segment.Segment) error // nil if Drain leaves nothing
	// IsSeveral says that it is several objects. Making or removing those is no one step, so drawn programs do neither.
	IsSeveral bool

	// Refusals are the errors that its model may accept, besides fs.ErrNotExist,
	// context.Canceled, segment.ErrBusy and segment.ErrNoSpace. Any other fails the trial.
	Refusals []error
	// AddRefusals are further refusals, which say that nothing can be added. Churn
	// that meets one need not reuse memory.
	AddRefusals []error
	// Release gives the states after one thing held by a peer that has closed or died
	// is taken back. Only a subject whose ops count [Client.Held] needs it.
	Release func(s S, peer int) []S

	Inspect Op[H, S]   // optional: reads the structure, and changes nothing
	Drain   Op[H, S]   // empties it
	Churn   Op[H, S]   // optional: allocates and frees, and does not make it grow
	Random  []Op[H, S] // what drawn programs are made of

	Scenarios []Scenario[H, S]
}

// Scenario is a race between a few clients.
type Scenario[H any, S comparable] struct {
	Name      string
	Before    []Op[H, S] // what each client does beforehand, uninterrupted; nil is nothing
	Race      []Op[H, S] // what each client does in the race
	Dead      int        // this many further clients do their Before, and are then killed
	Dying     Op[H, S]   // if not nil, one more client does this last, and is killed where [Client.DieAt] says
	Cold      bool       // nobody attaches or opens until an op needs it
	Patrolled bool       // Before has made a transaction, so a death must leave nothing even if no survivor opens the subject
	Full      bool       // the heap is filled just before the race
	Large     bool       // the heap has two groups of pages, in place of less than one
	Small     bool       // it is small enough for every schedule with two preemptions
	Long      bool       // it is so long that the schedules with two deaths, or a death and a stop, are sampled sparsely
}

// Op is something that a client does. It attaches and opens as needed.
type Op[H any, S comparable] func(*Client[H, S])

// Seq is one op after another.
func Seq[H any, S comparable](ops ...Op[H, S]) Op[H, S] {
	return func(c *Client[H, S]) {
		for _, op := range ops {
			op(c)
		}
	}
}

// Times is an op n times over.
func Times[H any, S comparable](n int, op Op[H, S]) Op[H, S] {
	return Seq(slices.Repeat([]Op[H, S]{op}, n)...)
}

// UntilEmpty repeats take for as long as its result is OK.
func UntilEmpty[H any, S comparable](take func(*Client[H, S]) Result) Op[H, S] {
	return func(c *Client[H, S]) {
		for n := 0; take(c).OK; n++ {
			if n > c.trial.values {
				c.Failf("more has come out than went in")
			}
		}
	}
}
