// Package job puts a rank together: its node's memory, its end of the wire, its
// server and its team. A job is one rank alone, the ranks that a launcher has
// started on one node, or those of a Network.
package job

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/agent"
	"github.com/casement/casement/window/internal/collective"
	"github.com/casement/casement/window/internal/link"
	"github.com/casement/casement/window/internal/node"
)

// SegmentSize is the ceiling of a node's segment.
const SegmentSize = 64 << 30

// Options is what package window's options set.
type Options struct {
	Placement   segment.Placement
	PageAligned bool
	Indirect    bool
	// Dial, if not nil, makes Join use a Network.
	Dial func() (Network, error)
}

// Place says where a rank runs.
type Place struct {
	Leader int // the lowest rank of its node, which is the node's agent
	Index  int // among the ranks of its node
}

// Job is one rank's part in a job.
type Job struct {
	Rank    int
	Places  []Place // by rank
	Members []int   // the ranks of this node
	Arena   *node.Arena
	Segment *segment.Segment
	Team    *collective.Team
	Client  *agent.Client
	Server  *agent.Server
	Life    context.Context // ends, with ErrClosed, when Close begins

	end     context.CancelCauseFunc
	link    *link.Endpoint
	network Network // or else
	mail    *mail

	closing atomic.Bool

	mu      sync.Mutex
	regions map[int64]*node.Region // nil once closed
}

// Join makes this process a rank.
func Join(ctx context.Context, o Options) (*Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if o.Dial != nil {
		return joinNetwork(ctx, o.Dial)
	}
	return joinLocal()
}

// start completes a job that has its arena, its segment and a wire.
func (j *Job) start(wire link.Wire, leaders []int) {
	var nodes [][]int
	nodeOf := map[int]int{}
	for rank, leader := range leaders {
		if rank == leader {
			nodeOf[leader] = len(nodes)
			nodes = append(nodes, nil)
		}
		ranks := &nodes[nodeOf[leader]]
		j.Places = append(j.Places, Place{leader, len(*ranks)})
		*ranks = append(*ranks, rank)
	}
	j.Members = nodes[nodeOf[leaders[j.Rank]]]
	j.Life, j.end = context.WithCancelCause(context.Background())
	j.regions = map[int64]*node.Region{}
	j.Server = agent.NewServer(j.Segment)
	j.link = link.Open(link.Config{
		Wire: wire, Rank: j.Rank, Size: len(leaders), Handle: j.Server.Handle, OneNode: j.network == nil,
		Bell: func(rank int) *shm.Counter {
			if !j.Near(rank) {
				return nil
			}
			return j.Arena.Bell(j.Places[rank].Index)
		},
		Gone: func(rank int) bool { return j.Near(rank) && j.Arena.Gone(j.Places[rank].Index) },
	})
	j.Client = agent.NewClient(j.link)
	j.Team = collective.NewTeam(j.Arena, j.link, nodes)
	if len(nodes) > 1 && j.Rank == j.Members[0] {
		j.link.Serve()
	}
}

// Near reports whether a rank is on this node.
func (j *Job) Near(rank int) bool { return j.Places[rank].Leader == j.Members[0] }

// Adopt serves a window's region until Disown or Close. If it is private, other
// ranks will ask this one even if it is no agent.
func (j *Job) Adopt(id int64, r *node.Region, private bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.regions == nil {
		r.Unmap()
		return fault.ErrClosed
	}
	j.regions[id] = r
	j.Server.Expose(id, r)
	if private && len(j.Places) > 1 {
		j.link.Serve()
	}
	return nil
}

// Disown undoes Adopt, and calls dispose unless Close has disposed of the region.
func (j *Job) Disown(id int64, dispose func(*node.Region)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if r := j.regions[id]; r != nil {
		delete(j.regions, id)
		j.Server.Withdraw(id)
		dispose(r)
	}
}

// Closing is a quick look at whether Life has ended.
func (j *Job) Closing() bool { return j.closing.Load() }

// Close leaves the job. On a Network it serves on until all ranks are leaving.
func (j *Job) Close() error {
	if j.end(fault.ErrClosed); j.closing.Swap(true) {
		return fault.ErrClosed
	}
	var err error
	if j.network != nil {
		err = j.Client.FlushAll(context.Background())
	}
	j.Team.Close()
	if j.network != nil {
		j.mu.Lock()
		for _, r := range j.regions {
			r.Abandon(j.Rank)
		}
		j.mu.Unlock()
		err = errors.Join(err, j.Client.Goodbye(), j.linger())
	}
	j.link.Close()
	j.mu.Lock()
	for _, r := range j.regions {
		r.Release()
	}
	j.regions = nil
	j.mu.Unlock()
	return errors.Join(err, j.release())
}

func (j *Job) linger() error {
	j.link.Serve()
	for nap := time.Millisecond; ; nap = min(nap+time.Millisecond, 50*time.Millisecond) {
		var done bool
		err := j.link.WithWire(func() (err error) {
			done, err = j.network.Finish()
			return err
		})
		if done || err != nil {
			return err
		}
		time.Sleep(nap)
	}
}

// release closes whatever a whole or half-made job has open.
func (j *Job) release() (err error) {
	if j.mail != nil {
		err = j.mail.segment.Close()
	}
	if j.Segment != nil {
		// A user may have closed it already.
		if closing := j.Segment.Close(); !errors.Is(closing, fault.ErrClosed) {
			err = errors.Join(err, closing)
		}
	}
	if j.Arena != nil {
		err = errors.Join(err, j.Arena.Close())
	}
	if j.network != nil {
		err = errors.Join(err, j.network.Close())
	}
	return err
}
