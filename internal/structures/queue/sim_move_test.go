//go:build sim

package queue_test

// A move is judged at the end: each message is in one of the two queues, unless a worker has taken it.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// simOpenBoth opens the handles for a move. The target is "dead", as in the scenarios of dead letters.
func simOpenBoth(c *simWorkerClient) {
	simUnmodelled(c, "opens both", func(w *simWorker) (r simtest.Result) {
		opts := object.Options{Types: []*layout.Type{layout.MustDescribe[int](nil)}}
		w.from, r.Err = iqueue.OpenRaw(object.Of(w.segment), "queue", opts)
		if r.Err == nil {
			w.to, r.Err = iqueue.OpenRaw(object.Of(w.segment), "dead", opts)
		}
		return r
	})
}

func simMove(c *simWorkerClient) {
	simUnmodelled(c, "MoveTo", func(w *simWorker) simtest.Result {
		_, err := w.from.MoveTo(context.Background(), w.to, math.MaxInt, func() bool { return false })
		return simtest.Result{Err: err}
	})
}

func simPushDelayed(c *simWorkerClient) {
	m := c.NewValue()
	r := simUnmodelled(c, fmt.Sprint("PushAfter ", m), func(w *simWorker) simtest.Result {
		return simtest.Result{Err: w.PushAfter(context.Background(), m, time.Minute)}
	})
	simtest.Ghost[simLedger](c)[m].isPushed = r.Err == nil
}

func simJudgeMove(c *simWorkerClient) {
	for len(c.Handle.held) > 0 && c.IsOpen {
		simWorkerAck(c)
	}
	c.MoveClock(time.Hour)
	found := slices.Concat(simPopAll(c, "queue"), simPopAll(c, "dead"))
	for m, fate := range simtest.Ghost[simLedger](c) {
		copies := len(slices.DeleteFunc(slices.Clone(found), func(other int) bool { return other != m }))
		if copies > 1 || copies == 0 && fate.isPushed && !fate.isAcking && simCount(c.History(), "Remove") == 0 {
			c.Failf("message %d is there %d times", m, copies)
		}
	}
}

func simMoveSubject() simtest.Suite {
	type ops = []simtest.Op[*simWorker, struct{}]
	seq := simtest.Seq[*simWorker, struct{}]
	push, receive := simWorkerPush, simWorkerReceive
	return simtest.Subject[*simWorker, struct{}]{
		Name: "move",
		Open: func(s *segment.Segment) (*simWorker, error) {
			q, err := queue.Open[int](s, "queue")
			return &simWorker{Queue: q, segment: s}, err
		},
		Close: func(w *simWorker) error {
			if w.to != nil {
				return errors.Join(w.from.Close(), w.to.Close(), w.Close())
			}
			return w.Close()
		},
		Remove: func(s *segment.Segment) error {
			_ = queue.Remove(s, "dead") // if that is left, the harness finds a leak
			return queue.Remove(s, "queue")
		},
		Refusals: []error{queue.ErrEmpty, fault.ErrFull},
		Drain:    simJudgeMove,
		Scenarios: []simtest.Scenario[*simWorker, struct{}]{
			{Name: "each-part", Long: true, Before: ops{seq(simOpenBoth, push, receive, simWorkerNack, push, simPushDelayed)}, Race: ops{simMove, receive}},
		},
	}
}
