package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

func newMove(out *output) *cobra.Command {
	var m move
	cmd := &cobra.Command{
		Use:   "move NAME FROM TO",
		Short: "Move messages from one queue to another, exactly once",
		Long: `Move the messages of one queue to another of the same type, as when replaying
dead letters. However move ends, each message is in exactly one of the two.

A message arrives as a new one, with no attempts, failures or last error. One
that is delayed keeps its due time. One that a receiver holds stays.

It moves no more than FROM had at the start, so it ends even if workers fail the
messages back. It waits while TO is full.`,
		Example: `  casement move jobs failed work
  casement move -n 10 jobs failed work`,
		Args:              arguments(cobra.ExactArgs(3)),
		ValidArgsFunction: completeUpTo(2, only(iqueue.Kind)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			m.from, m.to = args[1], args[2]
			if m.from == m.to {
				return usagef("FROM and TO are both %.300q", m.from)
			}
			m.most, err = countOf(cmd, m.most)
			if err != nil {
				return err
			}
			return m.run(cmd.Context(), out, args[0])
		},
	}
	cmd.Flags().IntVarP(&m.most, "count", "n", 0, "move at most `N` messages")
	cmd.Flags().BoolVar(&m.noWait, "no-wait", false, "stop with status 6 when TO is full")
	return cmd
}

type move struct {
	from, to          string
	most              int
	noWait, hasWaited bool
	outcome           *moveOutcome // nil unless there is something to tell
}

type moveOutcome struct {
	Moved int `json:"moved"`
	Left  int `json:"left"`
}

func (m *move) run(ctx context.Context, out *output, name string) error {
	ctx, cancel := untilSignal(ctx) // so that it can say how far it has come
	defer cancel(nil)
	err := useQueue("casement move", name, m.from, func(s *segment.Segment, source *iqueue.Raw) error {
		return m.between(ctx, s, source)
	})
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	var unprinted error
	switch {
	case m.outcome == nil:
	case out.json:
		unprinted = printJSON(m.outcome)
	default:
		_, unprinted = fmt.Printf("moved %d to %s; %d left in %s\n", m.outcome.Moved, shown(m.to), m.outcome.Left, shown(m.from))
	}
	return cmp.Or(err, unprinted)
}

func (m *move) between(ctx context.Context, s *segment.Segment, source *iqueue.Raw) error {
	target, err := iqueue.OpenRaw(object.Of(s), m.to, object.Options{})
	if err != nil {
		return err
	}
	if err := s.Recover(); err != nil { // the dead may hold messages, an earlier move among them
		return err
	}
	moved, err := source.MoveTo(ctx, target, m.most, m.mayWait)
	if errors.Is(err, segment.ErrTypeMismatch) {
		return fmt.Errorf(`%w; "pop --json | push --json" converts messages`, err)
	}
	left, uncounted := source.Len()
	if uncounted == nil {
		m.outcome = &moveOutcome{moved, left}
	}
	return cmp.Or(err, uncounted)
}

func (m *move) mayWait() bool {
	if !m.noWait && !m.hasWaited {
		m.hasWaited = true
		warn(fmt.Errorf("waiting for room in %.300q", m.to))
	}
	return !m.noWait
}
