//go:build sim

package simtest

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/segment"
)

// Client is a simulated process that records its calls on a subject. Attach, Close,
// Detach, Remove, Recover, Trim and Audit are ops that any scenario can use.
type Client[H any, S comparable] struct {
	Index   int              // identifies it in a model
	Segment *segment.Segment // nil unless it is attached
	Handle  H                // valid while IsOpen
	IsOpen  bool
	// Held is at least the number of things, such as deliveries and locks, that its
	// Close or death would release. The subject's ops keep it.
	Held int

	peer       *sim.Peer
	trial      *trial[H, S]
	addRefused bool // it has been unable to add something

	current  *entry[S]       // the call in progress, if any
	ctx      context.Context // for that call
	cancel   func()
	tickedAt int // the history's clock when a sleep last timed out
}

func (t *trial[H, S]) newClient(name string) *Client[H, S] {
	p := t.world.Peer(name)
	c := &Client[H, S]{Index: p.Index, peer: p, trial: t}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	p.Killed, p.TimedOut, p.Forbids = c.killed, c.timedOut, c.forbids
	t.clients = append(t.clients, c)
	return c
}

// forbids holds every structure to the rule that a backup relies on: see gate.go in internal/segment.
func (c *Client[H, S]) forbids(word *uint64) string {
	if c.Segment != nil && object.Of(c.Segment).Segment.IsUngated(word) {
		return "writes with no per-call context, and in no section of the gate"
	}
	return ""
}

// Context is for a call that can wait. It is cancelled when nothing else will end the wait.
func (c *Client[H, S]) Context() context.Context { return c.ctx }

// Failf fails the trial, and prints its history. It does not return.
func (c *Client[H, S]) Failf(format string, args ...any) {
	c.trial.failf("%s: %s", c.peer.Name, fmt.Sprintf(format, args...))
}

// Step lets the scheduler preempt, stop or kill the client inside a callback.
func (c *Client[H, S]) Step() { c.trial.world.Mark() }

// DieAt picks the step before which a scenario's Dying client is killed.
func (c *Client[H, S]) DieAt(is func(op shm.Op, word *uint64) bool) { c.peer.HaltsAt = is }

// Callback is Step for a call that takes effect partly before its callback and partly after. It
// records what came before as a call of its own, with this model.
func (c *Client[H, S]) Callback(before func(Result) []Transition[S]) {
	c.trial.world.Drain()
	h, e := &c.trial.history, c.current
	i := slices.Index(h.entries, e)
	first := *e
	first.model = func(r Result) []Transition[objectState[S]] { return onContents(before(r)) }
	first.End, first.HeapFull = h.now(), c.trial.full
	h.entries[i], h.public[i] = &first, &first.Entry
	h.add(e)
	c.Step()
	e.Begin, e.Earliest, e.Latest = h.now(), shm.Clock, shm.Clock
}

// FirstReusedValue is the least number that [Client.NewValue] may return twice in a trial.
const FirstReusedValue = 128

// NewValue returns a number from 1 to 254 to store. Only a long churn gets one twice.
func (c *Client[H, S]) NewValue() int {
	t := c.trial
	t.values++
	if t.values > 254 {
		return FirstReusedValue + t.values%(255-FirstReusedValue)
	}
	return t.values
}

// History returns the calls and deaths so far, of all clients, in the order of their beginnings.
func (c *Client[H, S]) History() []*Entry { return c.trial.history.public }

// Blocks returns the heap's blocks in use, but for the harness's own. It takes no step.
func (c *Client[H, S]) Blocks() []Block { return c.trial.blocks() }

// Memory returns the segment's bytes. An access to them is no step.
func (c *Client[H, S]) Memory() []byte { return c.trial.memory }

// Ghost returns the trial's ghost state: a T, zero at first, that all its clients
// share outside the segment. A subject can have one such type.
func Ghost[T, H any, S comparable](c *Client[H, S]) *T {
	if c.trial.ghost == nil {
		c.trial.ghost = new(T)
	}
	return c.trial.ghost.(*T)
}

// Call makes a call on the subject, and adds it to the history under name. When the
// trial is over, model is given the result, and returns the call's transitions.
// If there is no room to create the subject, there is no call, and the error is ErrNoSpace.
func (c *Client[H, S]) Call(name string, call func(H) Result, model func(Result) []Transition[S]) Result {
	c.open()
	if !c.IsOpen {
		return Result{Err: segment.ErrNoSpace}
	}
	return c.record(name,
		func() Result { return call(c.Handle) },
		func(r Result) []Transition[objectState[S]] { return onContents(model(r)) })
}

// commonRefusals are the errors that any subject's model may accept.
var commonRefusals = []error{fs.ErrNotExist, context.Canceled, segment.ErrBusy}

// record makes a call, and adds it to the history.
func (c *Client[H, S]) record(name string, call func() Result, model func(Result) []Transition[objectState[S]]) Result {
	t := c.trial
	t.world.Mark()
	e := c.begin(name, model)
	c.current = e
	e.Earliest, e.Latest = shm.Clock, shm.Clock
	r := call()
	t.world.Drain()
	r.Earliest, r.Latest = e.Earliest, e.Latest
	e.Result = r
	e.End, e.HeapFull = t.history.now(), t.full
	c.current = nil
	if e.cancelledAt != 0 {
		c.ctx, c.cancel = context.WithCancel(context.Background())
	}
	switch {
	case e.Err == nil:
	case e.Is(segment.ErrNoSpace) && t.full, slices.ContainsFunc(t.subject.AddRefusals, e.Is):
		c.addRefused = true
	case !slices.ContainsFunc(commonRefusals, e.Is) && !slices.ContainsFunc(t.subject.Refusals, e.Is):
		c.Failf("%s: %v", name, e.Err)
	}
	return e.Result
}

// begin adds an entry that has not ended to the history.
func (c *Client[H, S]) begin(name string, model func(Result) []Transition[objectState[S]]) *entry[S] {
	e := &entry[S]{Entry: Entry{Name: name}, peer: c.peer, model: model}
	c.trial.history.add(e)
	return e
}

// must makes a call that the model does not see, and that must succeed.
func (c *Client[H, S]) must(name string, call func() error) {
	r := c.record(name,
		func() Result { return Result{Err: call()} },
		func(Result) []Transition[objectState[S]] { return nil })
	if r.Err != nil {
		c.Failf("%s: %v", name, r.Err)
	}
}

// Attach attaches to the segment, unless the client has.
func (c *Client[H, S]) Attach() {
	if c.Segment != nil {
		return
	}
	c.must("attach", func() (err error) {
		c.Segment, err = segment.FromFile(c.trial.file)
		return err
	})
}

func (c *Client[H, S]) open() {
	c.Attach()
	if c.IsOpen {
		return
	}
	subject := c.trial.subject
	r := c.record("Open", func() (r Result) {
		c.Handle, r.Err = subject.Open(c.Segment)
		return r
	}, func(r Result) []Transition[objectState[S]] {
		return Atomic(r, func(o objectState[S]) (objectState[S], bool) {
			if r.Err != nil {
				return o, r.Is(segment.ErrNoSpace) && !o.exists
			}
			o.exists = true
			if subject.Close != nil {
				o.openers |= 1 << c.Index
			}
			return o, true
		})
	})
	c.IsOpen = r.Err == nil
}

// dropOpener is the transition of a close or a death after which the object can be removed.
func (c *Client[H, S]) dropOpener(r Result) []Transition[objectState[S]] {
	return Atomic(r, func(o objectState[S]) (objectState[S], bool) {
		o.openers &^= 1 << c.Index
		return o, r.Err == nil
	})
}

// releaseHeld returns a transition for each thing that the client may hold now.
func (c *Client[H, S]) releaseHeld() []Transition[objectState[S]] {
	release := func(s S) []S { return c.trial.subject.Release(s, c.Index) }
	return onContents(slices.Repeat([]Transition[S]{release}, c.Held))
}

// recordClose makes a call that closes the client's handle.
func (c *Client[H, S]) recordClose(name string, call func() error) {
	releases := c.releaseHeld()
	c.record(name,
		func() Result { return Result{Err: call()} },
		func(r Result) []Transition[objectState[S]] { return append(releases, c.dropOpener(r)...) })
	c.IsOpen, c.Held = false, 0
}

// Close closes the client's handle, if it has one.
func (c *Client[H, S]) Close() {
	subject := c.trial.subject
	if c.IsOpen && subject.Close != nil {
		c.recordClose("Close", func() error { return subject.Close(c.Handle) })
	}
}

// Detach closes the client's segment, if it is attached.
func (c *Client[H, S]) Detach() {
	if c.Segment == nil {
		return
	}
	if c.trial.subject.Close == nil { // without a handle, as with a mutex, a detach wakes nobody
		c.trial.mayLoseWakeUp = true
	}
	c.recordClose("detach", c.Segment.Close)
	c.Segment = nil
}

// Remove tries to remove the subject from the segment.
func (c *Client[H, S]) Remove() {
	c.Attach()
	c.record("Remove", func() Result {
		return Result{Err: c.trial.subject.Remove(c.Segment)}
	}, func(r Result) []Transition[objectState[S]] {
		// An overlapping Open may have made the object or taken a guard, and yet start again.
		return Atomic(r, func(o objectState[S]) (objectState[S], bool) {
			switch {
			case o.openers != 0 || r.Is(segment.ErrBusy):
				return o, r.Is(segment.ErrBusy) && (o.openers != 0 || r.Overlaps > 0)
			case r.Is(fs.ErrNotExist):
				return o, !o.exists
			}
			return objectState[S]{}, r.Err == nil && (o.exists || r.Overlaps > 0)
		})
	})
}

// Trim compacts the objects that the client has open, and gives free pages back.
func (c *Client[H, S]) Trim() {
	c.open()
	c.must("Trim", c.Segment.Trim)
}

// Audit calls Stats and Check. Overlapping calls may make Check give up with
// ErrBusy, but must not look like damage.
func (c *Client[H, S]) Audit() {
	c.Attach()
	c.must("Stats", func() error {
		_, err := c.Segment.Stats()
		return err
	})
	c.record("Check", func() Result {
		return Result{Err: c.Segment.Check()}
	}, func(r Result) []Transition[objectState[S]] {
		return Atomic(r, func(o objectState[S]) (objectState[S], bool) {
			return o, r.Err == nil || r.Is(segment.ErrBusy) && r.Overlaps > 0
		})
	})
}

// Recover takes back what the dead held.
func (c *Client[H, S]) Recover() { c.maintain("Recover", (*segment.Segment).Recover) }

// tick does only what the background would, once. That must be enough to recover from a death.
func (c *Client[H, S]) tick() { c.maintain("Tick", tick) }

// maintain makes a call that recovers from deaths. If the client has the subject
// open and nothing overlaps the call, the recovery must be complete when it returns.
func (c *Client[H, S]) maintain(name string, call func(*segment.Segment) error) {
	c.Attach()
	c.must(name, func() error { return call(c.Segment) })
	h := &c.trial.history
	last := h.entries[len(h.entries)-1]
	uninterrupted := last.peer == c.peer && last.End == last.Begin+1
	othersInCall := slices.ContainsFunc(c.trial.clients, func(other *Client[H, S]) bool { return other.current != nil })
	if c.IsOpen && uninterrupted && !othersInCall {
		h.endRecoveries()
	}
}

// killed records the client's death. What it held is released at some time between
// now and the end of the recovery.
func (c *Client[H, S]) killed() {
	h := &c.trial.history
	c.trial.mayLoseWakeUp = true
	if c.current != nil {
		c.current.Killed, c.current.End = true, h.now()
		c.current = nil
	}
	death := c.begin("dies", c.dropOpener)
	death.End = h.now()
	releases := c.releaseHeld()
	recovery := c.begin("awaits recovery", func(Result) []Transition[objectState[S]] { return releases })
	recovery.isRecovery = true
}

// timedOut cancels a wait that nothing else will end. The model must then agree that
// the call had to wait. If a waker may have been killed or stopped, the call first
// gets one tick and one more try. Otherwise it gets none, so that a lost wake-up shows.
func (c *Client[H, S]) timedOut() {
	t, h := c.trial, &c.trial.history
	stopped := t.world.Stopped()
	if (t.mayLoseWakeUp || stopped || t.full) && c.tickedAt != h.clock {
		c.tickedAt = h.clock
		if err := tick(c.Segment); err != nil {
			c.Failf("a tick: %v", err)
		}
		return
	}
	if !stopped {
		h.endRecoveries()
	}
	c.current.cancelledAt, c.current.othersAsleep = h.now(), !stopped
	c.cancel()
}
