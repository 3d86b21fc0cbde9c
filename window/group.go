package window

import (
	"bytes"
	"context"
	"fmt"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/collective"
	"github.com/casement/casement/window/internal/job"
)

// Group is the ranks of a job, or the ranks of one node, as one rank sees them.
type Group struct {
	job      *job.Job
	rank     int
	places   []job.Place // by rank in this group
	node     *Group
	defaults job.Options
	windows  int64 // how many have been made; counted inside collective calls
}

// Join makes this process a rank of the job that [Launch] started, without waiting for the
// others. A launched process can join once. A process that was not launched gets a group of
// one.
func Join(ctx context.Context, opts ...Option) (*Group, error) {
	o := configure(job.Options{}, opts)
	if err := validate(o); err != nil {
		return nil, wrap("Join", err)
	}
	j, err := job.Join(ctx, o)
	if err != nil {
		return nil, wrap("Join", err)
	}
	o.SegmentSize = 0 // the other options are defaults for windows
	node := &Group{job: j, rank: j.Places[j.Rank].Index, defaults: o}
	for _, rank := range j.Members {
		node.places = append(node.places, j.Places[rank])
	}
	node.node = node
	return &Group{job: j, rank: j.Rank, places: j.Places, node: node, defaults: o}, nil
}

// Rank returns this process's number in the group, from 0.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks, dead ones included.
func (g *Group) Size() int { return len(g.places) }

// Node returns the group of the ranks that share memory with this rank, numbered in the
// same order. Those ranks must interleave their collective calls on the two groups alike.
func (g *Group) Node() *Group { return g.node }

// Segment returns the node's segment, for containers. It is closed with the group.
// See [WithSegmentSize] for its ceiling.
func (g *Group) Segment() *segment.Segment { return g.job.Segment }

// Close leaves the job, and ends this rank's use of its windows and containers.
// To the other ranks it is like a death, except that puts already made arrive.
// Under MPI it then waits until all ranks have called it, serving them meanwhile.
// Closing a group from [Group.Node] does nothing.
func (g *Group) Close() error {
	if g == g.node {
		return nil
	}
	return wrap("Close", g.job.Close())
}

func (g *Group) checkRank(rank int) error {
	if rank < 0 || rank >= len(g.places) {
		return fmt.Errorf("rank %d is %w: the group has %d", rank, ErrRange, len(g.places))
	}
	return nil
}

// jobRank translates a rank of this group.
func (g *Group) jobRank(rank int) int {
	if g == g.node {
		return g.job.Members[rank]
	}
	return rank
}

func (g *Group) call(kind collective.Kind, a, b int64) collective.Call {
	return collective.Call{Kind: kind, Node: g == g.node, A: a, B: b}
}

// afterFlush makes a collective call once this rank's puts are complete. A put that has
// failed is reported afterwards, since the other ranks are waiting.
func (g *Group) afterFlush(ctx context.Context, call func() error) error {
	failure := g.job.Client.FlushAll(ctx)
	if err := call(); err != nil {
		return err
	}
	return failure
}

// run makes a collective call of several steps. See [collective.Run].
func run[R any](ctx context.Context, g *Group, call collective.Call, args []byte, steps func() (R, error)) (result R, err error) {
	err = g.afterFlush(ctx, func() (err error) {
		result, err = collective.Run(ctx, g.job.Team, call, args, steps)
		return err
	})
	return result, err
}

func (g *Group) synchronize(ctx context.Context, call collective.Call) error {
	return g.afterFlush(ctx, func() error { return g.job.Team.Synchronize(ctx, call) })
}

// Barrier waits until every rank has called it. What any rank stored or put
// before it is visible to all after it. It is collective.
func (g *Group) Barrier(ctx context.Context) error {
	return wrap("Barrier", g.synchronize(ctx, g.call(collective.Barrier, 0, 0)))
}

// Broadcast copies root's buf into the buf of every other rank, which must have the same
// length. It is collective, and includes a barrier. After [ErrRankDied], part of it may
// have been copied.
func (g *Group) Broadcast(ctx context.Context, root int, buf []byte) error {
	var given []byte
	if g.rank == root {
		given = buf
	}
	err := g.inPlace(ctx, g.call(collective.Broadcast, int64(root), int64(len(buf))), given, buf, (*collective.Team).Broadcast)
	if err == nil {
		err = g.checkRank(root)
	}
	return wrap("Broadcast", err)
}

// inPlace makes a collective call whose result replaces buf. args is what this rank gives.
func (g *Group) inPlace(
	ctx context.Context, call collective.Call, args, buf []byte, step func(*collective.Team, collective.Call, []byte) error,
) error {
	return g.afterFlush(ctx, func() error { return g.job.Team.RunInPlace(ctx, call, args, buf, step) })
}

// AllGather returns what each rank has given, by rank. Lengths may differ. It is
// collective, and includes a barrier.
func (g *Group) AllGather(ctx context.Context, mine []byte) ([][]byte, error) {
	call := g.call(collective.AllGather, 0, 0)
	if ctx.Done() != nil { // the call may outlast the caller's wait
		mine = bytes.Clone(mine)
	}
	all, err := run(ctx, g, call, mine, func() ([][]byte, error) { return g.job.Team.AllGather(call, mine) })
	return all, wrap("AllGather", err)
}
