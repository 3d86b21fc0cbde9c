package collective

import (
	"context"
	"math/bits"
	"slices"
	"strconv"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/window/internal/message"
)

func nodesOfOne(t *testing.T, n int) []rank {
	var nodes [][]int
	for i := range n {
		nodes = append(nodes, []int{i})
	}
	return newJob(t, nodes...)
}

func mostSent(ranks []rank) (most int) {
	for _, r := range ranks {
		most = max(most, int(r.sent.Swap(0)))
	}
	return most
}

func TestMessagesGrowWithTheLogarithmOfTheNodes(t *testing.T) {
	for _, n := range []int{4, 11, 16, 64} {
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			ranks, ctx, rounds := nodesOfOne(t, n), env.Context(t), bits.Len(uint(n-1))
			var all [][]byte
			for i := range n {
				all = append(all, []byte{byte(i)})
			}
			for name, call := range map[string]func(me int, r rank) error{
				"Barrier":   func(_ int, r rank) error { return r.Synchronize(ctx, barrier) },
				"AllGather": func(me int, r rank) error { return r.gather(ctx, allGather, all[me], all...) },
				"Broadcast": func(me int, r rank) error {
					buf := slices.Clone(all[me])
					err := r.RunInPlace(ctx, Call{Kind: Broadcast, A: 3, B: 1}, nil, buf, (*Team).Broadcast)
					env.Require(buf[0] == 3, "rank %d has %d", me, buf[0])
					return err
				},
				"AllReduce": func(me int, r rank) error {
					sum := append(make([]byte, 0, 8), 1, 0, 0, 0, 0, 0, 0, 0)
					err := r.RunInPlace(ctx, Call{Kind: AllReduce, B: 1}, nil, sum, (*Team).AllReduce)
					env.Require(int(sum[0]) == n, "rank %d has %d", me, sum[0])
					return err
				},
			} {
				together(t, ranks, nil, call)
				env.Equal(t, "the most messages that a node sent in "+name, mostSent(ranks), rounds)
			}
			ranks[n-1].close()
			together(t, ranks[:n-1], message.ErrRankDied, func(_ int, r rank) error { return r.Synchronize(ctx, barrier) })
			env.Equal(t, "a death takes few messages", mostSent(ranks) <= 2*rounds, true)
		})
	}
}

// Others need the leaver to pass their shares on.
func TestLeaderThatLeavesAfterArrivingFailsOnlyTheNextStep(t *testing.T) {
	ranks := nodesOfOne(t, 5)
	ctx, cancel := context.WithCancel(t.Context())
	interrupted := env.Go(func() error { return ranks[0].Synchronize(ctx, barrier) })
	env.Eventually(t, "it has arrived", func() bool {
		x := ranks[0].exchange
		x.mu.Lock()
		defer x.mu.Unlock()
		return x.begun == 1
	})
	cancel()
	env.Is(t, interrupted(), context.Canceled)
	ranks[0].close()
	for _, want := range []error{nil, message.ErrRankDied} {
		together(t, ranks[1:], want, func(_ int, r rank) error { return r.Synchronize(env.Context(t), barrier) })
	}
}
