//go:build sim

package queue_test

// Every creator here closes, detaches or dies. So no queue may be left after one tick.

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// simReplies is a queue that has been created with WithAutoRemove.
type simReplies struct {
	name               string
	isEnding, hasEnded bool // its creator has begun to leave, and has left
}

// simParty is a client that may have created one such queue, and have looked one up.
type simParty struct {
	own, found     *queue.Queue[int]
	made, lookedUp *simReplies
}

type simPartyClient = simtest.Client[*simParty, struct{}]

// simLatest returns the ghost state, which is the queue that was last created.
func simLatest(c *simPartyClient) **simReplies { return simtest.Ghost[*simReplies](c) }

func simCreate(c *simPartyClient) {
	made := &simReplies{name: fmt.Sprint(c.NewValue())}
	simUnmodelled(c, "create "+made.name, func(p *simParty) (r simtest.Result) {
		p.own, r.Err = queue.Open[int](c.Segment, made.name, queue.WithAutoRemove(), queue.WithLimit(1))
		if r.Err == nil {
			p.made, *simLatest(c) = made, made
		}
		return r
	})
}

// simLeave makes the creator close its handle, or else its segment.
func simLeave(detach bool) func(*simPartyClient) {
	return func(c *simPartyClient) {
		p := c.Handle
		if p.own == nil {
			return
		}
		p.made.isEnding = true
		if detach {
			c.Detach()
		} else {
			simUnmodelled(c, "close "+p.made.name, func(*simParty) simtest.Result { return simtest.Result{Err: p.own.Close()} })
		}
		p.made.hasEnded, p.own = true, nil
	}
}

// simJudgeReply checks that a call has been refused exactly if the creator has gone.
func simJudgeReply(c *simPartyClient, name string, to *simReplies, call func(*simParty) error) {
	hadEnded := to.hasEnded
	r := simUnmodelled(c, name+" "+to.name, func(p *simParty) simtest.Result { return simtest.Result{Err: call(p)} })
	isRefused := r.Is(fs.ErrNotExist) || r.Is(queue.ErrSendClosed)
	if isRefused && !to.isEnding && simCount(c.History(), "dies") == 0 || name == "Push" && r.Err == nil && hadEnded {
		c.Failf("%s has given %v", name, r.Err)
	}
}

func simLookUp(c *simPartyClient) {
	if to := *simLatest(c); to != nil {
		simJudgeReply(c, "Lookup", to, func(p *simParty) (err error) {
			p.lookedUp = to
			p.found, err = queue.Lookup[int](c.Segment, to.name)
			return err
		})
	}
}

func simReply(c *simPartyClient) {
	if c.IsOpen && c.Handle.found != nil {
		simJudgeReply(c, "Push", c.Handle.lookedUp, func(p *simParty) error { return p.found.TryPush(1) })
	}
}

// simAwaitEnd pushes to a queue that is at its limit, and whose creator is the only other racer.
func simAwaitEnd(c *simPartyClient) {
	isGone := false
	c.Call("Push", func(p *simParty) simtest.Result {
		err := p.found.Push(c.Context(), 1)
		isGone = p.lookedUp.hasEnded || simCount(c.History(), "dies") > 0
		return simtest.Result{Err: err}
	}, func(r simtest.Result) []simtest.Transition[struct{}] {
		return simtest.Atomic(r, func(s struct{}) (struct{}, bool) {
			return s, r.Is(queue.ErrSendClosed) || r.Is(context.Canceled) && (!isGone || r.Overlaps > 0)
		})
	})
}

func simHangUp(c *simPartyClient) {
	if c.IsOpen && c.Handle.found != nil {
		simUnmodelled(c, "hang up", func(p *simParty) simtest.Result { return simtest.Result{Err: p.found.Close()} })
		c.Handle.found = nil
	}
}

func simPatrol(c *simPartyClient) {
	simUnmodelled(c, "Recover", func(*simParty) simtest.Result { return simtest.Result{Err: c.Segment.Recover()} })
}

func simRequireNoneLeft(c *simPartyClient) {
	stats, err := c.Segment.Stats()
	if err != nil || len(stats.Objects) > 0 {
		c.Failf("%+v are left: %v", stats.Objects, err)
	}
}

func simAutoRemoveSubject() simtest.Suite {
	type ops = []simtest.Op[*simParty, struct{}]
	seq := simtest.Seq[*simParty, struct{}]
	create, leave, detach := simCreate, simLeave(false), simLeave(true)
	lookUp, reply, hangUp := simLookUp, simReply, simHangUp
	return simtest.Subject[*simParty, struct{}]{
		Name:     "auto-remove",
		Open:     func(*segment.Segment) (*simParty, error) { return new(simParty), nil },
		Refusals: []error{queue.ErrFull, queue.ErrSendClosed},
		Drain:    simRequireNoneLeft,
		Random:   ops{seq(create, leave), seq(create, lookUp, leave, reply, hangUp), seq(create, detach), seq(lookUp, reply, hangUp)},
		Scenarios: []simtest.Scenario[*simParty, struct{}]{
			{Name: "create", Before: ops{seq(create, leave, simPatrol)}, Race: ops{seq(create, leave), seq(lookUp, reply, hangUp)}},
			{Name: "last-out", Before: ops{create, seq(lookUp, reply)}, Race: ops{leave, seq(simAwaitEnd, hangUp)}},
			{Name: "detach", Before: ops{seq(create, simPatrol)}, Race: ops{detach, seq(lookUp, reply, hangUp)}},
		},
	}
}
