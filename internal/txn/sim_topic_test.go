//go:build sim

package txn_test

// A topic in transactions. Its own scenarios check the dropping of messages; these check that it changes in step with the other objects.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/topic"
)

// topicState is the model of the topic. No message comes twice.
type topicState struct {
	published string // a byte for each message
	done      byte   // the last message that the named position has passed, or zero
}

// isNext reports whether a read that follows a message, or zero, can have this result. Only a full heap drops messages.
func (t topicState) isNext(last byte, r simtest.Result) bool {
	rest := []byte(t.published)
	rest = rest[slices.Index(rest, last)+1:]
	if r.Err != nil {
		return r.Is(topic.ErrEmpty) && len(rest) == 0
	}
	at := slices.Index(rest, byte(r.N))
	return at == 0 || at > 0 && r.HeapFull
}

type topicHandle struct {
	*topic.Topic[int]
	follower *topic.Subscription[int]
	followed int // its last message

	named *topic.Subscription[int]
}

var theTopic = object{
	open: func(s *segment.Segment, hs *handles) error {
		t, err := topic.Open[int](s, "topic")
		if err == nil {
			hs.topic, hs.closers = &topicHandle{Topic: t}, append(hs.closers, t.Close)
		}
		return err
	},
	remove: func(s *segment.Segment) error { return topic.Remove(s, "topic") },
}

var publish = step{"publish",
	func(r *run, v int) error { return r.Handle.topic.In(r.tx).Publish(v) },
	func(m *modelRun, v int) { m.topic.published += string([]byte{byte(v)}) }}

// post is a plain Publish.
func post(c *client) {
	v := c.NewValue()
	c.Call(fmt.Sprint("Publish ", v), func(hs *handles) simtest.Result { return simtest.Result{Err: hs.topic.Publish(v)} },
		func(r simtest.Result) []simtest.Transition[state] {
			return simtest.AtomicUnlessFull(r, func(s state) (state, bool) {
				s.topic.published += string([]byte{byte(v)})
				return s, r.Err == nil
			})
		})
}

// follow reads the client's next message, if there is one.
func follow(c *client) { tryFollow(c) }

func tryFollow(c *client) simtest.Result {
	last := 0
	return c.Call("TryNext", func(hs *handles) (r simtest.Result) {
		t := hs.topic
		if t.follower == nil {
			t.follower, r.Err = t.Subscribe(topic.Oldest)
		}
		if r.Err != nil {
			return r
		}
		last = t.followed
		r.N, _, r.Err = t.follower.TryNext()
		r.OK = r.Err == nil
		if r.OK {
			t.followed = r.N
		}
		return r
	}, func(r simtest.Result) []simtest.Transition[state] {
		return simtest.AtomicUnlessFull(r, func(s state) (state, bool) { return s, s.topic.isNext(byte(last), r) })
	})
}

// relay takes the named position, and marks its next message done in a transaction with more steps.
func relay(steps ...step) op {
	return func(c *client) {
		r := resume(c)
		if !r.OK {
			return
		}
		commit := step{fmt.Sprint("commit ", r.N),
			func(run *run, _ int) error { return run.Handle.topic.named.CommitIn(run.tx) },
			func(m *modelRun, _ int) { m.topic.done = byte(r.N) }}
		do(append([]step{commit}, steps...)...)(c)
		giveUpName(c)
	}
}

// resume keeps the name only if it has found a message.
func resume(c *client) simtest.Result {
	return c.Call("Resume and TryNext", func(hs *handles) (r simtest.Result) {
		t := hs.topic
		t.named, r.Err = t.Resume("relay", topic.Oldest)
		if r.Err != nil {
			return r
		}
		r.N, _, r.Err = t.named.TryNext()
		r.OK = r.Err == nil
		if !r.OK {
			r.Err = errors.Join(r.Err, t.named.Close())
		}
		return r
	}, func(r simtest.Result) []simtest.Transition[state] {
		return simtest.AtomicUnlessFull(r, func(s state) (state, bool) {
			return s, r.Is(segment.ErrBusy) || s.topic.isNext(s.topic.done, r)
		})
	})
}

func giveUpName(c *client) {
	c.Call("close the subscription", func(hs *handles) simtest.Result { return simtest.Result{Err: hs.topic.named.Close()} },
		func(simtest.Result) []simtest.Transition[state] { return nil })
}

func inspectTopic(c *client) {
	simtest.UntilEmpty(tryFollow)(c)
	if resume(c).OK {
		giveUpName(c)
	}
}
