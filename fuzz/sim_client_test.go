//go:build sim

package fuzz_test

import (
	"context"
	"io/fs"
	"slices"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// op is something that a client does. It attaches and opens as needed.
type op[H any, S comparable] func(*client[H, S])

// seq is one op after another.
func seq[H any, S comparable](ops ...op[H, S]) op[H, S] {
	return func(c *client[H, S]) {
		for _, o := range ops {
			o(c)
		}
	}
}

func times[H any, S comparable](n int, o op[H, S]) op[H, S] {
	return seq(slices.Repeat([]op[H, S]{o}, n)...)
}

// client is a peer that records its calls on a subject.
type client[H any, S comparable] struct {
	*sim.Peer
	*trial[H, S]
	segment *segment.Segment // nil unless attached
	handle  H
	isOpen  bool
	loans   int  // at least the number of things that it would abandon
	refused bool // it has been unable to add something

	busy     *entry[S]
	ctx      context.Context // for the call in progress
	giveUp   func()
	tickedAt int // the history's clock when a sleep last timed out
}

func (t *trial[H, S]) client(name string) *client[H, S] {
	c := &client[H, S]{Peer: t.world.Peer(name), trial: t}
	c.ctx, c.giveUp = context.WithCancel(context.Background())
	c.Killed, c.TimedOut = c.died, c.timedOut
	t.clients = append(t.clients, c)
	return c
}

func (c *client[H, S]) core() *core.Segment { return (*core.Segment)(c.segment) }

// record makes a call, and adds it to the history.
func (c *client[H, S]) record(what string, call func() result, parts func(result) []part[object[S]]) result {
	c.world.Mark()
	e := c.history.add(&entry[S]{peer: c.Index, who: c.Name, what: what, parts: parts})
	c.busy = e
	e.result = call()
	e.end, c.busy = c.history.now(), nil
	if e.gaveUp != 0 {
		c.ctx, c.giveUp = context.WithCancel(context.Background())
	}
	if e.err != nil && (!refusal(e.err) || e.is(segment.ErrNoSpace) && !c.full) {
		c.failf("%s: %s: %v", c.Name, what, e.err)
	}
	c.refused = c.refused || e.is(queue.ErrFull) || e.is(queue.ErrSendClosed) || e.is(segment.ErrNoSpace)
	return e.result
}

// call makes a call on the subject, unless there is no room to create it.
func (c *client[H, S]) call(what string, call func(H) result, parts func(result) []part[S]) result {
	if c.open(); !c.isOpen {
		return result{err: segment.ErrNoSpace}
	}
	return c.record(what, func() result { return call(c.handle) }, func(r result) []part[object[S]] { return lift(parts(r)) })
}

// must makes a call that the model does not see, and that cannot fail.
func (c *client[H, S]) must(what string, call func() error) {
	if r := c.record(what, func() result { return result{err: call()} }, func(result) []part[object[S]] { return nil }); r.err != nil {
		c.failf("%s: %s: %v", c.Name, what, r.err)
	}
}

func (c *client[H, S]) attach() {
	if c.segment == nil {
		c.must("attach", func() (err error) {
			c.segment, err = segment.FromFile(blank.file)
			return err
		})
	}
}

func (c *client[H, S]) open() {
	if c.attach(); c.isOpen {
		return
	}
	c.isOpen = c.record("Open", func() (r result) {
		c.handle, r.err = c.subject.open(c.segment)
		return r
	}, func(r result) []part[object[S]] {
		return atomic(r, func(o object[S]) (object[S], bool) {
			if r.err != nil {
				return o, r.is(segment.ErrNoSpace) && !o.exists
			}
			if o.exists = true; c.subject.close != nil {
				o.openers |= 1 << c.Index
			}
			return o, true
		})
	}).err == nil
}

// leave is the part of a close or a death after which the object can be removed.
func (c *client[H, S]) leave(r result) []part[object[S]] {
	return atomic(r, func(o object[S]) (object[S], bool) {
		o.openers &^= 1 << c.Index
		return o, r.err == nil
	})
}

// forfeit returns a part for each loan that the client may have.
func (c *client[H, S]) forfeit() []part[object[S]] {
	return lift(slices.Repeat([]part[S]{func(s S) []S { return c.subject.abandon(s, c.Index) }}, c.loans))
}

func (c *client[H, S]) closing(what string, call func() error) {
	returns := c.forfeit()
	c.record(what, func() result { return result{err: call()} }, func(r result) []part[object[S]] { return append(returns, c.leave(r)...) })
	c.isOpen, c.loans = false, 0
}

func (c *client[H, S]) close() {
	if c.isOpen && c.subject.close != nil {
		c.closing("Close", func() error { return c.subject.close(c.handle) })
	}
}

func (c *client[H, S]) detach() {
	if c.segment != nil {
		c.disturbed = c.disturbed || c.subject.close == nil // nobody is woken for a mutex
		c.closing("detach", c.segment.Close)
		c.segment = nil
	}
}

func (c *client[H, S]) remove() {
	c.attach()
	c.record("Remove", func() result { return result{err: c.subject.remove(c.segment)} }, func(r result) []part[object[S]] {
		// An Open in progress may have made the object or taken a guard, and yet start again.
		return atomic(r, func(o object[S]) (object[S], bool) {
			switch {
			case o.openers != 0 || r.is(segment.ErrBusy):
				return o, r.is(segment.ErrBusy) && (o.openers != 0 || r.rivals > 0)
			case r.is(fs.ErrNotExist):
				return o, !o.exists
			}
			return object[S]{}, r.err == nil && (o.exists || r.rivals > 0)
		})
	})
}

// audit reads the whole segment. Others' calls may keep Check from a verdict, but
// must not look like damage.
func (c *client[H, S]) audit() {
	c.attach()
	c.must("Stats", func() error {
		_, err := c.segment.Stats()
		return err
	})
	c.record("Check", func() result { return result{err: c.segment.Check()} }, func(r result) []part[object[S]] {
		return atomic(r, func(o object[S]) (object[S], bool) { return o, r.err == nil || r.is(segment.ErrBusy) && r.rivals > 0 })
	})
}

func (c *client[H, S]) recover() { c.heal("Recover", func() error { return c.segment.Recover() }) }

// tick does only what the background would, once. That must be enough for a death.
func (c *client[H, S]) tick() { c.heal("Tick", func() error { return c.core().Tick() }) }

func (c *client[H, S]) heal(what string, call func() error) {
	c.attach()
	c.must(what, call)
	e := c.history.entries[len(c.history.entries)-1]
	alone := e.peer == c.Index && e.end == e.begin+1 && !slices.ContainsFunc(c.clients, func(other *client[H, S]) bool { return other.busy != nil })
	if c.isOpen && alone {
		c.history.recovered()
	}
}

func (c *client[H, S]) died() {
	if c.disturbed = true; c.busy != nil {
		c.busy.cut, c.busy.end = true, c.history.now()
		c.busy = nil
	}
	c.history.add(&entry[S]{peer: c.Index, who: c.Name, what: "dies", parts: c.leave}).end = c.history.now()
	returns := c.forfeit()
	c.history.add(&entry[S]{peer: c.Index, who: c.Name, what: "awaits recovery", death: true, parts: func(result) []part[object[S]] { return returns }})
}

// timedOut ends a wait that nothing else will, and the model must then agree that
// the call had to wait. If a waker may have been killed or stopped, the call first
// gets one tick and one more look; otherwise none, so that a lost wake-up shows.
func (c *client[H, S]) timedOut() {
	stopped := c.world.Stopped()
	if (c.disturbed || stopped || c.full) && c.tickedAt != c.history.clock {
		c.tickedAt = c.history.clock
		if err := c.core().Tick(); err != nil {
			c.failf("%s: a tick: %v", c.Name, err)
		}
		return
	}
	if !stopped {
		c.history.recovered()
	}
	c.busy.gaveUp, c.busy.quiet = c.history.now(), !stopped
	c.giveUp()
}

// untilEmpty repeats take for as long as its result is ok.
func untilEmpty[H any, S comparable](take func(*client[H, S]) result) op[H, S] {
	return func(c *client[H, S]) {
		for n := 0; take(c).ok; n++ {
			if n > c.values {
				c.failf("more has come out than went in")
			}
		}
	}
}
