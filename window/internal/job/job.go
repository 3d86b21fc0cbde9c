// Package job puts a rank together: its node's memory, its end of the wire, its server and its
// team. A job is one rank alone, the ranks that a launcher has started on one node, or the ranks of
// a Network.
package job

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/agent"
	"github.com/casement/casement/window/internal/collective"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/transport"
)

// Options is what package window's options set.
type Options struct {
	Placement   segment.Placement
	PageAligned bool
	Indirect    bool
	SegmentSize int64 // zero for the default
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

	end      context.CancelCauseFunc
	endpoint *transport.Endpoint
	network  Network    // the wire of a job under MPI, else nil
	queues   *queueWire // the wire of any other job, else nil
	// agentSegment is the agent's own attachment to Segment. It stays open while the rank, having
	// closed its own attachment, still serves other nodes. It is nil in other ranks.
	agentSegment *segment.Segment

	closing atomic.Bool

	mu      sync.Mutex
	regions map[int64]*node.Region // by window
}

// Join makes this process a rank.
func Join(ctx context.Context, o Options) (*Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if o.Dial != nil {
		defer sys.ReserveStandardDescriptors()() // for the network's sockets
		return joinNetwork(ctx, o.Dial, o.segmentSize())
	}
	return joinLocal(o)
}

// start completes a job that has its arena, its segment and a wire.
func (j *Job) start(wire transport.Wire, leaders []int) {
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
	j.Server = agent.NewServer(j.agentSegment)
	j.endpoint = transport.Open(transport.Config{
		Wire: wire, Rank: j.Rank, Size: len(leaders), Handle: j.Server.Handle, OneNode: j.network == nil,
		Doorbell: func(rank int) *shm.Counter {
			if !j.OnNode(rank) {
				return nil
			}
			return j.Arena.Doorbell(j.Places[rank].Index)
		},
		Gone: func(rank int) bool { return j.OnNode(rank) && j.Arena.Gone(j.Places[rank].Index) },
	})
	j.Client = agent.NewClient(j.endpoint)
	j.Team = collective.NewTeam(j.Arena, j.endpoint, nodes)
	if len(nodes) > 1 && j.Rank == j.Members[0] {
		j.endpoint.Serve()
	}
}

// OnNode reports whether a rank is on this node.
func (j *Job) OnNode(rank int) bool { return j.Places[rank].Leader == j.Members[0] }

// AddRegion serves a window's region until RemoveRegion or Close. If the window is private, other
// ranks will ask this rank even if it is no agent.
func (j *Job) AddRegion(id int64, r *node.Region, private bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.Life.Err() != nil {
		r.Unmap()
		return fault.ErrClosed
	}
	j.regions[id] = r
	j.Server.Expose(id, r)
	if private && len(j.Places) > 1 {
		j.endpoint.Serve()
	}
	return nil
}

// RemoveRegion undoes AddRegion, and calls dispose. Close waits until RemoveRegion has returned.
// death is as for agent.Server.Withdraw.
func (j *Job) RemoveRegion(id int64, death error, dispose func(*node.Region)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if r := j.regions[id]; r != nil {
		delete(j.regions, id)
		j.Server.Withdraw(id, death)
		dispose(r)
	}
}

// Close leaves the job. On a Network it serves on until all ranks are leaving.
func (j *Job) Close() error {
	j.end(fault.ErrClosed)
	if j.closing.Swap(true) {
		return fault.ErrClosed
	}
	j.eachRegion((*node.Region).Disable)
	var err error
	if j.network != nil {
		err = j.Client.FlushAll(context.Background())
	}
	j.Team.Close()
	if j.network != nil {
		err = errors.Join(err, closeSegment(j.Segment))
		j.eachRegion(func(r *node.Region) { r.Abandon(j.Rank) })
		err = errors.Join(err, j.Client.Disconnect(), j.serveUntilAllLeave())
	}
	j.endpoint.Close()
	j.eachRegion((*node.Region).Release)
	return errors.Join(err, j.release())
}

func (j *Job) eachRegion(f func(*node.Region)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, r := range j.regions {
		f(r)
	}
}

func (j *Job) serveUntilAllLeave() error {
	j.endpoint.Serve()
	for backoff := time.Millisecond; ; backoff = min(backoff+time.Millisecond, 50*time.Millisecond) {
		var done bool
		err := j.endpoint.WithWire(func() (err error) {
			done, err = j.network.Finish()
			return err
		})
		if done || err != nil {
			return err
		}
		time.Sleep(backoff)
	}
}

// closeSegment closes a segment, unless there is none or it is closed already.
func closeSegment(s *segment.Segment) error {
	if s == nil {
		return nil
	}
	if err := s.Close(); !errors.Is(err, fault.ErrClosed) {
		return err
	}
	return nil
}

// release closes whatever a whole or half-made job has open.
func (j *Job) release() error {
	err := errors.Join(closeSegment(j.Segment), closeSegment(j.agentSegment))
	if j.queues != nil {
		err = errors.Join(err, j.queues.segment.Close())
	}
	if j.Arena != nil {
		err = errors.Join(err, j.Arena.Close())
	}
	if j.network != nil {
		err = errors.Join(err, j.network.Close())
	}
	return err
}
