package collective

import (
	"context"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/window/internal/message"
)

// The ranks of each node agree, so they learn of the mismatch only after their own rounds.
func TestMismatchBetweenNodesLeavesBuffersAlone(t *testing.T) {
	ranks := newJob(t, []int{0, 1}, []int{2})
	for call, step := range map[Call]func(*Team, Call, []byte) error{
		{Kind: AllReduce, B: 2}:  (*Team).AllReduce,
		{Kind: Broadcast, B: 16}: (*Team).Broadcast,
	} {
		buffers := [][]byte{env.Pattern(0, 16), env.Pattern(1, 16)}
		together(t, ranks, message.ErrMismatch, func(me int, r rank) error {
			if me == 2 {
				return r.Synchronize(env.Context(t), barrier)
			}
			return r.RunInPlace(context.Background(), call, nil, buffers[me], step)
		})
		for me, buf := range buffers {
			env.Same(t, "the buffer after "+call.String(), buf, env.Pattern(uint64(me), 16))
		}
	}
}

// One rank looks before the closing rank arrives, and another afterwards.
func TestCloseDuringACallGivesAllTheSameOutcome(t *testing.T) {
	ranks, ctx := newJob(t, []int{0, 1, 2}), env.Context(t)
	leaver, entered, proceed := ranks[0], make(chan struct{}), make(chan struct{})
	called := env.Go(func() error {
		_, err := Run(context.Background(), leaver.Team, barrier, nil, func() ([][]byte, error) {
			close(entered)
			<-proceed
			return leaver.gatherNode(barrier, nil)
		})
		return err
	})
	<-entered
	closed := env.Go(func() error {
		leaver.close()
		return nil
	})
	<-leaver.life.Done()
	briefly, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	_ = ranks[1].Synchronize(briefly, barrier) // it is repeated below
	close(proceed)
	_, _ = called(), closed()
	for _, want := range []error{nil, message.ErrRankDied} {
		together(t, ranks[1:], want, func(_ int, r rank) error { return r.Synchronize(ctx, barrier) })
	}
}
