//go:build sim

package topic_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/casement/casement/internal/object"
	itopic "github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/txn"
)

// simTopic is an open topic, with at most one subscription.
type simTopic struct {
	*topic.Topic[[]byte]
	subscription *topic.Subscription[[]byte]
	isNamed      bool
	hasInHand    bool // the subscription is named, and its last message is not done
	mustRepeat   bool // a transaction has failed to commit that message
}

type (
	simClient = simtest.Client[*simTopic, simModel]
	simOp     = simtest.Op[*simTopic, simModel]
)

// The sizes of a message.
const (
	simSmall  = 8                // a chunk holds three, and later ones seven
	simMedium = 40               // needs a chunk of its own
	simLarge  = simtest.PageSize // needs a run of pages
)

func simPublish(size int) simOp {
	return func(c *simClient) {
		value := c.NewValue()
		c.Call(fmt.Sprint("Publish ", value), func(t *simTopic) simtest.Result {
			return simtest.Result{Err: t.Publish(bytes.Repeat([]byte{byte(value)}, size))}
		}, func(r simtest.Result) simTransitions { return simChanged(r, c.Index, false, []int{value}, []int{size}) })
	}
}

// simTransact publishes messages of some sizes, and commits the client's message in hand, if it has one.
func simTransact(sizes ...int) simOp {
	return func(c *simClient) {
		var values []int
		for range sizes {
			values = append(values, c.NewValue())
		}
		commits := c.IsOpen && c.Handle.hasInHand
		c.Call(fmt.Sprint("Do ", values, ", committing: ", commits), func(t *simTopic) simtest.Result {
			err := txn.Do(c.Context(), c.Segment, func(tx *txn.Tx) (err error) {
				if commits {
					err = t.subscription.CommitIn(tx)
				}
				for i, value := range values {
					err = errors.Join(err, t.In(tx).Publish(bytes.Repeat([]byte{byte(value)}, sizes[i])))
				}
				return err
			})
			t.hasInHand = commits && err != nil
			t.mustRepeat = t.hasInHand
			return simtest.Result{Err: err}
		}, func(r simtest.Result) simTransitions { return simChanged(r, c.Index, commits, values, sizes) })
	}
}

func simCommit(c *simClient) {
	if !c.IsOpen || c.Handle.subscription == nil {
		return
	}
	c.Call("Commit", func(t *simTopic) simtest.Result {
		t.hasInHand, t.mustRepeat = false, false
		return simtest.Result{Err: t.subscription.Commit()}
	}, func(r simtest.Result) simTransitions { return simChanged(r, c.Index, true, nil, nil) })
}

func simUnsubscribe(c *simClient) {
	if !c.IsOpen || c.Handle.subscription == nil {
		return
	}
	c.Call("Unsubscribe", func(t *simTopic) simtest.Result {
		return simtest.Result{Err: t.subscription.Close()}
	}, func(simtest.Result) simTransitions {
		return simTransitions{func(m simModel) []simModel { return simRelease(m, c.Index) }}
	})
	*c.Handle = simTopic{Topic: c.Handle.Topic}
}

func simSubscribe(from topic.Start) simOp {
	return func(c *simClient) {
		simUnsubscribe(c)
		c.Call(fmt.Sprint("Subscribe ", from), func(t *simTopic) (r simtest.Result) {
			t.subscription, r.Err = t.Subscribe(from)
			return r
		}, func(r simtest.Result) simTransitions { return simSubscribed(r, c.Index, from) })
	}
}

func simResume(from topic.Start) simOp {
	return func(c *simClient) {
		simUnsubscribe(c)
		c.Call(fmt.Sprint("Resume ", from), func(t *simTopic) (r simtest.Result) {
			c.Held = 1
			t.subscription, r.Err = t.Resume("reader", from)
			t.isNamed = r.Err == nil
			return r
		}, func(r simtest.Result) simTransitions { return simResumed(r, c.Index, from) })
	}
}

func simForget(c *simClient) {
	c.Call("Forget", func(t *simTopic) simtest.Result { return simtest.Result{Err: t.Forget("reader")} }, simForgotten)
}

func simCloseSend(c *simClient) {
	c.Call("CloseSend", func(t *simTopic) simtest.Result { return simtest.Result{Err: t.CloseSend()} },
		func(r simtest.Result) simTransitions {
			return simtest.Atomic(r, func(m simModel) (simModel, bool) {
				m.isClosed = true
				return m, r.Err == nil
			})
		})
}

// simClear counts the messages, and then raises the mark.
func simClear(c *simClient) {
	c.Call("Clear", func(*simTopic) simtest.Result {
		raw, err := itopic.Kind.Open(object.Of(c.Segment), "topic", object.Options{})
		if err != nil {
			return simtest.Result{Err: err}
		}
		defer raw.Close()
		return simtest.Result{Err: raw.Clear()}
	}, func(r simtest.Result) simTransitions {
		return simtest.Atomic(r, func(m simModel) (simModel, bool) {
			m.cleared = m.length()
			return m, r.Err == nil
		})
	})
}

func simNextOrTry(c *simClient, wait bool) simtest.Result {
	if !c.IsOpen || c.Handle.subscription == nil {
		simSubscribe(topic.Oldest)(c)
	}
	repeats := c.IsOpen && c.Handle.mustRepeat
	return c.Call(fmt.Sprint("Next, waiting: ", wait), func(t *simTopic) simtest.Result {
		next := t.subscription.TryNext
		if wait {
			next = func() ([]byte, int, error) { return t.subscription.Next(c.Context()) }
		}
		message, missed, err := next()
		t.hasInHand, t.mustRepeat = t.isNamed && err == nil, false
		if err != nil {
			return simtest.Result{Err: err}
		}
		if len(message) == 0 || bytes.Count(message, message[:1]) != len(message) {
			c.Failf("the message %.64x is torn", message)
		}
		return simtest.Result{OK: true, N: int(message[0]), Values: []int{missed}}
	}, func(r simtest.Result) simTransitions { return simRead(r, c.Index, repeats) })
}

func simTryNext(c *simClient) simtest.Result { return simNextOrTry(c, false) }

func TestSim(t *testing.T) {
	type ops = []simOp
	seq, times := simtest.Seq[*simTopic, simModel], simtest.Times[*simTopic, simModel]
	publish, medium, large := simPublish(simSmall), simPublish(simMedium), simPublish(simLarge)
	upcoming, latest, oldest := simSubscribe(topic.Upcoming), simSubscribe(topic.Latest), simSubscribe(topic.Oldest)
	resume, readAll := simResume(topic.Oldest), simtest.UntilEmpty(simTryNext)
	next := func(c *simClient) { simNextOrTry(c, true) }
	try := func(c *simClient) { simTryNext(c) }
	// A transaction stages up to two small messages as records, and puts any others in chunks of their own.
	one, records := simTransact(simSmall), simTransact(simSmall, simSmall)
	chunks := simTransact(simSmall, simMedium, simSmall)
	inHand := seq(publish, resume, try)

	simtest.Run(t, simtest.Subject[*simTopic, simModel]{
		Name: "topic",
		Open: func(s *segment.Segment) (*simTopic, error) {
			t, err := topic.Open[[]byte](s, "topic", topic.WithRetention(simRetention))
			return &simTopic{Topic: t}, err
		},
		Close:       func(t *simTopic) error { return t.Close() },
		Remove:      func(s *segment.Segment) error { return topic.Remove(s, "topic") },
		Refusals:    []error{topic.ErrEmpty, io.EOF},
		AddRefusals: []error{topic.ErrSendClosed},
		Release:     simRelease,
		Drain:       seq(resume, readAll, simUnsubscribe, simForget, oldest, readAll),
		Churn:       seq(publish, medium, try),
		Random: ops{
			publish, publish, publish, medium, next, try, try, upcoming, latest, oldest,
			resume, simResume(topic.Upcoming), simUnsubscribe, simForget, simCommit,
			one, records, chunks, seq(resume, try, one),
		},
		Scenarios: []simtest.Scenario[*simTopic, simModel]{
			{Name: "first", Small: true, Before: ops{nil, upcoming}, Race: ops{publish, try}},
			{Name: "wake", Small: true, Before: ops{publish, try, try}, Race: ops{publish, next, next}},
			{Name: "cancel", Small: true, Before: ops{publish, try}, Race: ops{publish, seq(publish, try, try)}},
			{Name: "count", Small: true, Before: ops{times(2, publish), nil}, Race: ops{publish, seq(publish, latest, try)}},
			{Name: "extend", Before: ops{times(3, publish)}, Race: ops{publish, publish}},
			{Name: "start", Small: true, Before: ops{publish, upcoming}, Race: ops{publish, seq(publish, upcoming, publish, try)}},
			{Name: "miss", Before: ops{times(2, publish), seq(try, (*simClient).Trim)}, Race: ops{times(3, medium), times(2, try)}},
			{Name: "follow", Before: ops{times(4, publish), times(3, try)}, Race: ops{times(3, medium), times(2, try)}},
			{Name: "drop", Before: ops{seq(times(3, publish), medium)}, Race: ops{medium, medium}},
			{Name: "large", Before: ops{large}, Race: ops{large, try}},
			{Name: "closesend", Small: true, Before: ops{publish, try}, Race: ops{publish, seq(simCloseSend, next, next)}},
			{Name: "eof", Small: true, Before: ops{nil, upcoming, upcoming}, Race: ops{simCloseSend, next, next}},
			{Name: "resume", Before: ops{publish}, Race: ops{seq(resume, try), seq(resume, try)}},
			{Name: "position", Small: true, Before: ops{seq(times(3, publish), resume, try)}, Race: ops{seq(try, simUnsubscribe), seq(resume, try)}},
			{Name: "forget", Small: true, Before: ops{seq(publish, resume, simUnsubscribe)}, Race: ops{simForget, simResume(topic.Upcoming)}},
			{Name: "heir", Small: true, Dead: 1, Before: ops{nil, nil, seq(times(2, publish), resume, try, try)}, Race: ops{seq(resume, try), simForget}},
			{Name: "clear", Before: ops{times(4, publish), try}, Race: ops{simClear, seq(oldest, try)}},
			{Name: "tx-records", Before: ops{publish, try}, Race: ops{records, seq(try, publish, try, try)}},
			{Name: "tx-chunks", Before: ops{publish, try}, Race: ops{chunks, seq(try, publish, try, try)}},
			{Name: "tx-rivals", Long: true, Before: ops{publish}, Race: ops{records, chunks}},
			{Name: "tx-behind", Before: ops{publish, nil, try}, Race: ops{publish, one, seq(try, try)}},
			{Name: "tx-wake", Before: ops{publish, try}, Race: ops{one, next}},
			{Name: "tx-dropped", Long: true, Before: ops{publish}, Race: ops{one, times(3, medium)}},
			{Name: "tx-heir", Before: ops{inHand}, Race: ops{one, seq(resume, try, try)}},
			{Name: "tx-forget", Before: ops{inHand}, Race: ops{one, seq(simForget, resume, try)}},
			{Name: "tx-closesend", Before: ops{inHand}, Race: ops{seq(one, try), simCloseSend}},
			{Name: "tx-audit", Long: true, Before: ops{inHand}, Race: ops{seq(one, chunks), (*simClient).Audit}},
			{Name: "tx-full", Long: true, Full: true, Before: ops{seq(large, inHand)}, Race: ops{seq(simTransact(simLarge), try), try}},
			{Name: "audit", Before: ops{seq(times(3, publish), resume)}, Race: ops{seq(try, medium, medium, (*simClient).Close), (*simClient).Audit}},
			{Name: "remove", Cold: true, Before: ops{seq(resume, times(4, publish), (*simClient).Close), (*simClient).Attach}, Race: ops{(*simClient).Remove, try}},
			{Name: "full", Full: true, Before: ops{seq(large, publish)}, Race: ops{large, times(2, try)}},
			{Name: "latest", Full: true, Before: ops{seq(large, times(3, publish))}, Race: ops{publish, simPublish(4 * simLarge)}},
		},
	})
}
