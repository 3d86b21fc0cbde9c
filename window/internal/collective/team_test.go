package collective

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/transport"
)

// wire is one rank's end of a network of channels.
type wire struct {
	rank    int
	inboxes []chan transport.Frame
	sent    *atomic.Int64
}

func (w wire) Sending() bool { return false }

func (w wire) Send(f transport.Frame) error {
	w.sent.Add(1)
	w.inboxes[f.Peer] <- transport.Frame{Peer: w.rank, Head: f.Head, Body: slices.Concat(f.Body, f.Rest)}
	return nil
}

func (w wire) Poll() (transport.Frame, bool, error) {
	select {
	case f := <-w.inboxes[w.rank]:
		return f, true, nil
	default:
		return transport.Frame{}, false, nil
	}
}

// rank is a team that can be closed before its test ends.
type rank struct {
	*Team
	close func()
	sent  *atomic.Int64 // frames
}

// newJob returns the ranks of a job with the given nodes, all in this process.
func newJob(t *testing.T, nodes ...[]int) []rank {
	size := len(slices.Concat(nodes...))
	ranks, doorbells, inboxes := make([]rank, size), make([]shm.Counter, size), make([]chan transport.Frame, size)
	for i := range inboxes {
		inboxes[i] = make(chan transport.Frame, 100)
	}
	for _, members := range nodes {
		launcher := env.Must(node.Format(env.Must(sys.CreateAnonymous()), len(members), 0))
		for i, me := range members {
			file := env.Must(launcher.MemberFile(i))
			arena := env.Must(node.Attach(env.Must(sys.OpenInherited(int(file.Fd()))), 0))
			env.OK(t, errors.Join(arena.Join(i), file.Close()))
			sent := new(atomic.Int64)
			endpoint := transport.Open(transport.Config{
				Wire: wire{me, inboxes, sent}, Rank: me, Size: size,
				Doorbell: func(rank int) *shm.Counter { return &doorbells[rank] },
			})
			team := NewTeam(arena, endpoint, nodes)
			ranks[me] = rank{team, sync.OnceFunc(team.Close), sent}
			t.Cleanup(func() {
				ranks[me].close()
				endpoint.Close()
				env.OK(t, arena.Close())
			})
		}
		env.OK(t, launcher.Close())
	}
	return ranks
}

// onEveryLayout runs a test on jobs of four ranks.
func onEveryLayout(t *testing.T, test func(t *testing.T, ranks []rank)) {
	for name, nodes := range map[string][][]int{"one node": {{0, 1, 2, 3}}, "three nodes": {{0, 2}, {1}, {3}}} {
		t.Run(name, func(t *testing.T) { test(t, newJob(t, nodes...)) })
	}
}

// together has every rank call f at once, and expects each to get want.
func together(t *testing.T, ranks []rank, want error, f func(me int, r rank) error) {
	t.Helper()
	errs := make([]error, len(ranks))
	env.OK(t, env.Together(len(ranks), func(me int) error {
		errs[me] = f(me, ranks[me])
		return nil
	})())
	for _, err := range errs {
		env.Is(t, err, want)
	}
}

// gather makes an all-gather, and fails unless it returns want.
func (r rank) gather(ctx context.Context, call Call, mine []byte, want ...[]byte) error {
	got, err := Run(ctx, r.Team, call, mine, func() ([][]byte, error) { return r.AllGather(call, mine) })
	if err == nil && !slices.EqualFunc(got, want, bytes.Equal) {
		return fmt.Errorf("rank %d gathered %.8x, want %.8x", r.endpoint.Rank, got, want)
	}
	return err
}

var barrier, allGather = Call{Kind: Barrier}, Call{Kind: AllGather}

func TestAllGatherOfUnequalLengths(t *testing.T) {
	data := [][]byte{env.Pattern(0, node.BufferSize), nil, env.Pattern(2, 2*node.BufferSize+1), {3}}
	onEveryLayout(t, func(t *testing.T, ranks []rank) {
		ctx := env.Context(t)
		together(t, ranks, nil, func(me int, r rank) error { return r.gather(ctx, allGather, data[me], data...) })
	})
}

// Each round has every member look at every other. So only with fewer rounds is the whole linear in the members.
func TestBroadcastTakesFewerRoundsAmongMoreMembers(t *testing.T) {
	data := env.Pattern(1, env.MiB)
	call := Call{Kind: Broadcast, B: env.MiB}
	for size, wantRounds := range map[int]uint64{4: 17, 64: 2} {
		members := make([]int, size)
		for i := range members {
			members[i] = i
		}
		ranks := newJob(t, members)
		together(t, ranks, nil, func(me int, r rank) error {
			buf := make([]byte, len(data))
			if me == 0 {
				copy(buf, data)
			}
			err := r.RunInPlace(context.Background(), call, nil, buf, (*Team).Broadcast)
			env.Require(bytes.Equal(buf, data), "rank %d has other data", me)
			return err
		})
		env.Equal(t, "rounds", ranks[0].arena.Round(), wantRounds)
	}
}

func TestCallOnANodeNeedsNoOther(t *testing.T) {
	ranks, ctx := newJob(t, []int{0, 2}, []int{1}), env.Context(t)
	together(t, []rank{ranks[0], ranks[2]}, nil, func(i int, r rank) error {
		return r.gather(ctx, Call{Kind: AllGather, Node: true}, []byte{byte(i)}, []byte{0}, []byte{1})
	})
}

func TestEveryRankSeesADisagreementAndGoesOn(t *testing.T) {
	onEveryLayout(t, func(t *testing.T, ranks []rank) {
		ctx := env.Context(t)
		for odd := range ranks {
			together(t, ranks, message.ErrMismatch, func(me int, r rank) error {
				if me == odd {
					return r.Synchronize(ctx, Call{Kind: Fence, A: 3})
				}
				return r.Synchronize(ctx, Call{Kind: Fence, A: 1})
			})
			together(t, ranks, nil, func(_ int, r rank) error { return r.Synchronize(ctx, barrier) })
		}
	})
}

func TestDepartureFailsEveryLaterCall(t *testing.T) {
	for leaver := range 3 { // a leader, a rank alone on its node, and one that is no leader
		onEveryLayout(t, func(t *testing.T, ranks []rank) {
			ctx := env.Context(t)
			ranks[leaver].close()
			env.Is(t, ranks[leaver].Synchronize(ctx, barrier), segment.ErrClosed)
			rest := slices.Delete(slices.Clone(ranks), leaver, leaver+1)
			for range 3 {
				together(t, rest, message.ErrRankDied, func(_ int, r rank) error { return r.Synchronize(ctx, barrier) })
			}
		})
	}
}

func TestInterruptedCallIsResumedOnlyByTheSameCall(t *testing.T) {
	team := newJob(t, []int{0})[0].Team
	for _, c := range []struct {
		call       Call
		args, want string
	}{{allGather, "a", "old"}, {allGather, "b", "new"}, {barrier, "a", "new"}} {
		ctx, cancel := context.WithCancel(t.Context())
		proceed := make(chan struct{})
		_, err := Run(ctx, team, allGather, []byte("a"), func() (string, error) {
			cancel()
			<-proceed
			return "old", nil
		})
		close(proceed)
		env.Is(t, err, context.Canceled)
		got, err := Run(env.Context(t), team, c.call, []byte(c.args), func() (string, error) { return "new", nil })
		env.OK(t, err)
		env.Equal(t, "the result", got, c.want)
	}
}

func TestInterruptedBarrierArrivesOnce(t *testing.T) {
	ranks := newJob(t, []int{0, 1})
	ctx, cancel := context.WithCancel(t.Context())
	interrupted := env.Go(func() error { return ranks[0].Synchronize(ctx, barrier) })
	env.AwaitSleepers(t, 1)
	cancel()
	env.Is(t, interrupted(), context.Canceled)
	env.OK(t, ranks[1].Synchronize(env.Context(t), barrier))
	ranks[1].close() // so that a second arrival would fail
	env.OK(t, ranks[0].Synchronize(env.Context(t), barrier))
}

func TestMutexWaiterIsWokenOrGivesUp(t *testing.T) {
	m, live := cancelMutex{unlocked: make(chan struct{}, 1)}, env.Context(t)
	ended, cancel := context.WithCancel(live)
	cancel()
	env.OK(t, m.lock(live, live))
	env.Is(t, m.lock(ended, live), context.Canceled)
	env.Is(t, m.lock(live, ended), segment.ErrClosed)
	waiting := &noticed{Context: live, asked: make(chan struct{}, 1)}
	locked := env.Go(func() error { return m.lock(waiting, live) })
	<-waiting.asked
	m.unlock()
	env.OK(t, locked())
}

// noticed is a context that says when somebody is about to wait for it.
type noticed struct {
	context.Context
	asked chan struct{}
}

func (n *noticed) Done() <-chan struct{} {
	select {
	case n.asked <- struct{}{}:
	default:
	}
	return n.Context.Done()
}
