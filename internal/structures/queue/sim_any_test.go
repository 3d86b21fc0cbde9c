//go:build sim

package queue_test

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// simPair is an urgent queue and another. Under the scheduler, ReceiveAny is woken only by the second.
type (
	simPair       [2]*queue.Queue[int]
	simPairModel  [2]simModel
	simPairClient = simtest.Client[simPair, simPairModel]
	simPairOp     = simtest.Op[simPair, simPairModel]
)

// simOn turns the transitions of one queue into those of the pair.
func simOn(i int, transitions ...simtest.Transition[simModel]) (lifted []simtest.Transition[simPairModel]) {
	for _, transition := range transitions {
		lifted = append(lifted, func(pair simPairModel) (next []simPairModel) {
			for _, q := range transition(pair[i]) {
				pair[i] = q
				next = append(next, pair)
			}
			return next
		})
	}
	return lifted
}

func (pair simPairModel) release(peer int) []simPairModel {
	i := 0
	if pair[0].heldBy(peer) == nil {
		i = 1
	}
	return simOn(i, func(q simModel) []simModel { return q.release(peer) })[0](pair)
}

func simPairPush(i int) simPairOp {
	return func(c *simPairClient) {
		m := c.NewValue()
		c.Call(fmt.Sprint("TryPush ", m, " to ", i), func(qs simPair) (r simtest.Result) {
			r.N, r.Err = simCountOne(qs[i].TryPush(m))
			return r
		}, func(r simtest.Result) []simtest.Transition[simPairModel] {
			return simOn(i, simPushed(c.History(), r, 0, m)...)
		})
	}
}

func simPairPop(c *simPairClient, i int, waits bool) simtest.Result {
	c.Held++
	r := c.Call(fmt.Sprint("Pop from ", i), func(qs simPair) simtest.Result {
		pop := qs[i].TryPop
		if waits {
			pop = func() (int, error) { return qs[i].Pop(c.Context()) }
		}
		m, err := pop()
		if err != nil {
			return simtest.Result{Err: err}
		}
		return simtest.Result{OK: true, Values: []int{m}}
	}, func(r simtest.Result) []simtest.Transition[simPairModel] {
		return simOn(i, simPopped(r, c.Index, 1)...)
	})
	c.Held--
	return r
}

// simReceiveAny keeps its delivery.
func simReceiveAny(c *simPairClient) {
	c.Held++
	index := 0
	c.Call("ReceiveAny", func(qs simPair) simtest.Result {
		i, d, err := queue.ReceiveAny(c.Context(), qs[:]...)
		if err != nil {
			index = 1
			return simtest.Result{Err: err}
		}
		index = i
		return simtest.Result{N: d.Attempts(), OK: true, Values: []int{d.Value()}}
	}, func(r simtest.Result) []simtest.Transition[simPairModel] {
		received := simReceived(r, c.Index, true, false)
		if r.Killed {
			return []simtest.Transition[simPairModel]{func(pair simPairModel) []simPairModel {
				return append(simOn(0, received...)[0](pair), simOn(1, received...)[0](pair)...)
			}}
		}
		if index == 0 || r.HeapFull { // then the first may have lacked a lease
			return simOn(index, received...)
		}
		passedOver := simtest.Atomic(r, func(q simModel) (simModel, bool) { return q, q.mayLookEmpty(r) })
		return append(simOn(0, passedOver...), simOn(1, received...)...)
	})
}

// simRemovePair stands in for the subject's Close and Remove, whose model has one object.
func simRemovePair(c *simPairClient) {
	for i, q := range c.Handle {
		if q == nil {
			continue
		}
		if err := errors.Join(q.Close(), queue.Remove(c.Segment, fmt.Sprint(i))); err != nil {
			c.Failf("%v", err)
		}
	}
}

func simAnySubject() simtest.Suite {
	type ops = []simPairOp
	seq := simtest.Seq[simPair, simPairModel]
	urgent, other, receiveAny := simPairPush(0), simPairPush(1), simReceiveAny
	popOther := func(c *simPairClient) { simPairPop(c, 1, true) }
	drain := func(i int) simPairOp {
		return simtest.UntilEmpty(func(c *simPairClient) simtest.Result { return simPairPop(c, i, false) })
	}
	return simtest.Subject[simPair, simPairModel]{
		Name:      "any",
		IsSeveral: true,
		Open: func(s *segment.Segment) (qs simPair, err error) {
			if qs[0], err = queue.Open[int](s, "0"); err != nil {
				return simPair{}, err
			}
			if qs[1], err = queue.Open[int](s, "1"); err != nil {
				return simPair{}, errors.Join(err, qs[0].Close())
			}
			return qs, nil
		},
		Refusals: []error{queue.ErrEmpty},
		Release:  simPairModel.release,
		Drain:    seq(drain(0), drain(1), simRemovePair),
		Random:   ops{urgent, other, other, receiveAny, receiveAny, popOther},
		Scenarios: []simtest.Scenario[simPair, simPairModel]{
			{Name: "wake", Small: true, Before: ops{seq(other, popOther)}, Race: ops{receiveAny, other}},
			{Name: "baton", Before: ops{seq(other, popOther)}, Race: ops{receiveAny, popOther, seq(urgent, other)}},
		},
	}
}
