//go:build sim

package queue_test

// Dead letters are checked against a ledger of what the clients have begun and done, since
// a model of the contents cannot tell a death from a Close.

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/casement/casement/internal/object"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// simAttempts is how often a message may fail.
const simAttempts = 2

// simWorker is a handle with a dead-letter queue.
type simWorker struct {
	*queue.Queue[int]
	segment   *segment.Segment
	held      []*queue.Delivery[int]
	isClosing bool
	from, to  *iqueue.Raw // for a move
}

// hasDied is for a worker whose delivery has gone to another, unsettled.
func (w *simWorker) hasDied() bool { return !w.isClosing && !object.Of(w.segment).Segment.Closed() }

// simFate is the ledger's record of a message.
type simFate struct {
	isPushed, isAcking bool
	nacks, failures    int        // those that have begun, and those that are certain
	holder             *simWorker // which has not begun to settle it
	deaths             int        // of its holders, that are certain
	isOnTrial          bool       // that holder got it as a suspect
}

type (
	simLedger       [256]simFate
	simWorkerClient = simtest.Client[*simWorker, struct{}]
)

// simUnmodelled makes a call that only the ledger judges.
func simUnmodelled[H any](c *simtest.Client[H, struct{}], name string, call func(H) simtest.Result) simtest.Result {
	return c.Call(name, call, func(simtest.Result) []simtest.Transition[struct{}] { return nil })
}

func simCount(history []*simtest.Entry, name string) (n int) {
	for _, e := range history {
		if e.Name == name {
			n++
		}
	}
	return n
}

func simWorkerPush(c *simWorkerClient) {
	m := c.NewValue()
	r := simUnmodelled(c, fmt.Sprint("TryPush ", m), func(w *simWorker) simtest.Result { return simtest.Result{Err: w.TryPush(m)} })
	simtest.Ghost[simLedger](c)[m].isPushed = r.Err == nil
}

func simWorkerReceive(c *simWorkerClient) {
	r := simUnmodelled(c, "TryReceive", func(w *simWorker) simtest.Result {
		d, err := w.TryReceive()
		if err != nil {
			return simtest.Result{Err: err}
		}
		w.held = append(w.held, d)
		return simtest.Result{OK: true, N: d.Value()}
	})
	if !r.OK {
		return
	}
	ledger := simtest.Ghost[simLedger](c)
	fate := &ledger[r.N]
	hasLostHolder := fate.holder != nil && fate.holder.hasDied()
	if hasLostHolder {
		fate.deaths++
	}
	if hasLostHolder && fate.isOnTrial {
		fate.failures++
	}
	isSuspect := hasLostHolder && fate.deaths > 1
	if fate.failures >= simAttempts {
		c.Failf("message %d is delivered after %d failures", r.N, fate.failures)
	}
	if isSuspect && slices.ContainsFunc(ledger[:], func(f simFate) bool { return f.holder == c.Handle && f.isOnTrial }) {
		c.Failf("message %d is its second suspect", r.N)
	}
	fate.holder, fate.isOnTrial = c.Handle, isSuspect
}

// simWorkerSettle acks or nacks the client's oldest delivery, if it has one.
func simWorkerSettle(c *simWorkerClient, isAck bool) {
	if !c.IsOpen || len(c.Handle.held) == 0 {
		return
	}
	d := c.Handle.held[0]
	c.Handle.held = c.Handle.held[1:]
	fate := &simtest.Ghost[simLedger](c)[d.Value()]
	fate.holder = nil
	if isAck {
		fate.isAcking = true
		simUnmodelled(c, fmt.Sprint("Ack ", d.Value()), func(*simWorker) simtest.Result { return simtest.Result{Err: d.Ack()} })
		return
	}
	fate.nacks++
	simUnmodelled(c, fmt.Sprint("Nack ", d.Value()), func(*simWorker) simtest.Result { return simtest.Result{Err: d.Nack()} })
	fate.failures++
}

// simWorkerCrash closes the handle in a panic, and opens another.
func simWorkerCrash(c *simWorkerClient) {
	simUnmodelled(c, "crashes", func(w *simWorker) (r simtest.Result) {
		func() {
			defer func() { _ = recover() }()
			defer w.Close()
			panic("poison")
		}()
		for _, d := range w.held {
			fate := &simtest.Ghost[simLedger](c)[d.Value()]
			fate.holder, fate.deaths = nil, fate.deaths+1
		}
		w.held = nil
		w.Queue, r.Err = simOpenWorker(w.segment)
		return r
	})
}

func simOpenWorker(s *segment.Segment) (*queue.Queue[int], error) {
	return queue.Open[int](s, "queue", queue.WithDeadLetter("dead", simAttempts))
}

func simWorkerAck(c *simWorkerClient)  { simWorkerSettle(c, true) }
func simWorkerNack(c *simWorkerClient) { simWorkerSettle(c, false) }

// simWorkerDrain takes two messages at a time, so that it meets a suspect during a trial. In a
// full heap dead letters stay behind, and are popped by a handle that does not forward them.
func simWorkerDrain(c *simWorkerClient) {
	for c.IsOpen {
		simtest.Times(2, simWorkerReceive)(c)
		if len(c.Handle.held) == 0 {
			break
		}
		simtest.Times(2, simWorkerAck)(c)
	}
	c.MoveClock(time.Hour)
	left, dead := simPopAll(c, "queue"), simPopAll(c, "dead")
	if simCount(c.History(), "Remove") == 0 {
		simJudgeDeadLetters(c, left, dead)
	}
}

func simPopAll(c *simWorkerClient, name string) (messages []int) {
	q, err := queue.Lookup[int](c.Segment, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for err == nil {
		var m int
		m, err = q.TryPop()
		messages = append(messages, m)
	}
	if !errors.Is(err, queue.ErrEmpty) || q.Close() != nil {
		c.Failf("popping %q: %v", name, err)
	}
	return messages[:len(messages)-1]
}

func simJudgeDeadLetters(c *simWorkerClient, left, dead []int) {
	deaths := simCount(c.History(), "dies") + simCount(c.History(), "crashes")
	blamed := 0
	for m, fate := range simtest.Ghost[simLedger](c) {
		copies := len(slices.DeleteFunc(slices.Concat(left, dead), func(other int) bool { return other != m }))
		if copies == 0 && fate.isPushed && !fate.isAcking {
			c.Failf("message %d is lost", m)
		}
		if copies > 1 {
			c.Failf("message %d is there %d times: %v are dead letters and %v are left", m, copies, dead, left)
		}
		if copies > 0 {
			blamed += max(simAttempts-fate.nacks, 0)
		}
	}
	// The first two deaths make suspects, and each later one may count against one message.
	if blamed > max(deaths-2, 0) {
		c.Failf("after %d deaths, %v are dead letters and %v are left", deaths, dead, left)
	}
	if len(left) > 0 && !slices.ContainsFunc(c.History(), func(e *simtest.Entry) bool { return e.HeapFull }) {
		c.Failf("%v are left", left)
	}
}

func simDeadLetterSubject() simtest.Suite {
	type C = simWorkerClient
	type ops = []simtest.Op[*simWorker, struct{}]
	seq, times := simtest.Seq[*simWorker, struct{}], simtest.Times[*simWorker, struct{}]
	push, receive, ack, nack := simWorkerPush, simWorkerReceive, simWorkerAck, simWorkerNack
	notice := func(c *C) {
		simUnmodelled(c, "Recover", func(*simWorker) simtest.Result { return simtest.Result{Err: c.Segment.Recover()} })
	}
	lastChance := seq(push, receive, nack, receive)
	twoLastChances := seq(times(2, push), times(2, receive), times(2, nack), times(2, receive))
	// A Close that a panic runs is a death, so one client can make both messages suspects.
	twoSuspects := seq(twoLastChances, simWorkerCrash, times(2, receive))

	return simtest.Subject[*simWorker, struct{}]{
		Name: "dead-letter",
		Open: func(s *segment.Segment) (*simWorker, error) {
			q, err := simOpenWorker(s)
			return &simWorker{Queue: q, segment: s}, err
		},
		Close: func(w *simWorker) error {
			w.isClosing = true
			return w.Close()
		},
		Remove: func(s *segment.Segment) error {
			_ = queue.Remove(s, "dead") // if that is left, the harness finds a leak
			return queue.Remove(s, "queue")
		},
		Refusals: []error{queue.ErrEmpty},
		Drain:    simWorkerDrain,
		Random:   ops{push, push, receive, receive, ack, nack, seq(receive, nack), seq(push, receive), lastChance},
		Scenarios: []simtest.Scenario[*simWorker, struct{}]{
			{Name: "forward", Small: true, Before: ops{lastChance}, Race: ops{nack, seq(receive, ack)}},
			{Name: "trial", Dead: 1, Before: ops{2: twoSuspects}, Race: ops{seq(notice, times(2, receive), ack, receive), seq(receive, nack)}},
			{Name: "close", Dead: 1, Before: ops{1: twoSuspects}, Race: ops{seq(notice, receive, (*C).Close)}},
			{Name: "full", Full: true, Before: ops{lastChance}, Race: ops{nack, receive}},
		},
	}
}
