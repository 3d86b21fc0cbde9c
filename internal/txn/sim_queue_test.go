//go:build sim

package txn_test

// A queue in transactions. Its own scenarios check the times of delayed messages; these check that it changes in step with the other objects.

import (
	"fmt"
	"slices"
	"time"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// queueState is the model of the queue. No message comes twice.
type queueState struct {
	waiting string                          // a byte for each message that has never been delivered
	places  [simtest.FirstReusedValue]place // of the others
}

// place is where a message is, outside the log. From heldBy on it names a client.
type place byte

const (
	nowhere place = iota
	delayed
	returned
	heldBy
)

// release gives back one of the messages that a client holds.
func release(s state, client int) []state {
	var next []state
	for message, at := range s.queue.places {
		if at == heldBy+place(client) {
			released := s
			released.queue.places[message] = returned
			next = append(next, released)
		}
	}
	if next == nil {
		return []state{s}
	}
	return next
}

// deliverable returns the messages that a Receive may get.
func (q *queueState) deliverable() (messages []int) {
	for message, at := range q.places {
		if at == delayed || at == returned {
			messages = append(messages, message)
		}
	}
	if q.waiting != "" {
		messages = append(messages, int(q.waiting[0]))
	}
	return messages
}

type queueHandle struct {
	*queue.Queue[int]
	inHand *queue.Delivery[int]
}

var theQueue = object{
	open: func(s *segment.Segment, hs *handles) error {
		q, err := queue.Open[int](s, "queue")
		if err == nil {
			hs.queue, hs.closers = &queueHandle{Queue: q}, append(hs.closers, q.Close)
		}
		return err
	},
	remove: func(s *segment.Segment) error { return queue.Remove(s, "queue") },
}

var (
	push = step{"push",
		func(r *run, v int) error { return r.Handle.queue.In(r.tx).Push(v) },
		func(m *modelRun, v int) { m.queue.waiting += string([]byte{byte(v)}) }}
	pushAfter = step{"push with a delay",
		func(r *run, v int) error { return r.Handle.queue.In(r.tx).PushAfter(v, time.Hour) },
		func(m *modelRun, v int) { m.queue.places[v] = delayed }}

	anHourLater = simtest.MoveClock[*handles, state](time.Hour)
)

// send is a plain TryPush.
func send(c *client) {
	v := c.NewValue()
	c.Call(fmt.Sprint("TryPush ", v), func(hs *handles) simtest.Result { return simtest.Result{Err: hs.queue.TryPush(v)} },
		func(r simtest.Result) []simtest.Transition[state] {
			return simtest.AtomicUnlessFull(r, func(s state) (state, bool) {
				s.queue.waiting += string([]byte{byte(v)})
				return s, r.Err == nil
			})
		})
}

// receive keeps a message in hand, if there is one.
func receive(c *client) { tryReceive(c, false) }

func tryReceive(c *client, areAllDue bool) simtest.Result {
	c.Held++
	result := c.Call("TryReceive", func(hs *handles) (r simtest.Result) {
		hs.queue.inHand, r.Err = hs.queue.TryReceive()
		if r.Err == nil {
			r.N, r.OK = hs.queue.inHand.Value(), true
		}
		return r
	}, func(r simtest.Result) []simtest.Transition[state] {
		return []simtest.Transition[state]{func(s state) (next []state) {
			for _, message := range s.queue.deliverable() {
				if r.Killed || r.OK && r.N == message {
					next = append(next, s.deliver(message, c.Index))
				}
			}
			isReady := func(message int) bool { return areAllDue || s.queue.places[message] != delayed }
			if r.Is(segment.ErrNoSpace) || r.Is(queue.ErrEmpty) && !slices.ContainsFunc(s.queue.deliverable(), isReady) {
				next = append(next, s)
			}
			return next
		}}
	})
	if !result.OK {
		c.Held--
	}
	return result
}

func (s state) deliver(message, client int) state {
	if s.queue.places[message] == nowhere {
		s.queue.waiting = s.queue.waiting[1:]
	}
	s.queue.places[message] = heldBy + place(client)
	return s
}

// consume receives a message, if there is one, and acks it in a transaction with more steps.
func consume(steps ...step) op {
	return func(c *client) {
		r := tryReceive(c, false)
		if !r.OK {
			return
		}
		ack := step{fmt.Sprint("ack ", r.N),
			func(run *run, _ int) error { return run.Handle.queue.inHand.AckIn(run.tx) },
			func(m *modelRun, _ int) { m.queue.places[r.N] = nowhere }}
		do(append([]step{ack}, steps...)...)(c)
	}
}

// drainQueue receives each message that is left. Nothing may overlap it.
func drainQueue(c *client) {
	anHourLater(c)
	simtest.UntilEmpty(func(c *client) simtest.Result {
		r := tryReceive(c, true)
		if r.OK && c.Handle.queue.inHand.Ack() != nil {
			c.Failf("the Ack of %d has failed", r.N)
		}
		c.Held = 0
		return r
	})(c)
}
