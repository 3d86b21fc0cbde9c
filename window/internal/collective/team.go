// Package collective runs the calls that all ranks make together. Each is one or
// more steps, such as an all-gather of bytes, labelled so that everyone sees a disagreement.
//
// The ranks of a node gather through the slots in its arena. Between nodes, their
// leaders (the lowest ranks) exchange messages, and each passes the result to its node.
package collective

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/transport"
)

// Team is one rank's side of the collective calls of a job.
type Team struct {
	arena    *node.Arena
	endpoint *transport.Endpoint
	nodes    [][]int   // the ranks of each node, in order
	members  []int     // the ranks of our node
	exchange *exchange // nil unless this rank is the leader of one of several nodes
	life     context.Context
	end      context.CancelFunc

	mu cancelMutex // held during a call; guards the fields below
	// A rank cannot take back its arrival, so a call whose context ends carries on
	// in the background, and has the use of the fields below until it is done.
	pending *pending

	// After a death, every call on the node fails with nodeErr, and every call across nodes with
	// jobErr.
	nodeErr, jobErr error
}

// pending is a call that runs in the background. result and err are set before done is closed.
type pending struct {
	call   Call
	args   string
	done   chan struct{}
	result any
	err    error
}

// NewTeam returns the team of the rank that has joined arena.
func NewTeam(arena *node.Arena, endpoint *transport.Endpoint, nodes [][]int) *Team {
	t := &Team{arena: arena, endpoint: endpoint, nodes: nodes, mu: cancelMutex{unlocked: make(chan struct{}, 1)}}
	t.members = nodes[slices.IndexFunc(nodes, func(ranks []int) bool { return slices.Contains(ranks, endpoint.Rank) })]
	t.life, t.end = context.WithCancel(context.Background())
	if len(nodes) > 1 && t.isLeader() {
		var leaders []int
		for _, ranks := range nodes {
			leaders = append(leaders, ranks[0])
		}
		t.exchange = newExchange(endpoint, leaders)
	}
	return t
}

// Run makes a collective call. f makes the call's steps, with the methods in job.go. If ctx ends, f
// carries on. The next Run waits for f, and takes f's result if call and args are the same.
func Run[R any](ctx context.Context, t *Team, call Call, args []byte, f func() (R, error)) (result R, err error) {
	if err := t.enter(ctx); err != nil {
		return result, err
	}
	defer t.mu.unlock()
	resumed, err := t.resume(ctx, call, args)
	if err == nil && resumed == nil {
		if ctx.Done() == nil {
			return f()
		}
		t.detach(call, args, func() (any, error) { return f() })
		resumed, err = t.resume(ctx, call, args)
	}
	if err != nil {
		return result, err
	}
	result, _ = resumed.result.(R)
	return result, resumed.err
}

// RunInPlace is Run for a single step whose result replaces buf. If ctx ends, buf is unchanged.
func (t *Team) RunInPlace(ctx context.Context, call Call, args, buf []byte, step func(*Team, Call, []byte) error) error {
	if err := t.enter(ctx); err != nil {
		return err
	}
	defer t.mu.unlock()
	resumed, err := t.resume(ctx, call, args)
	if err == nil && resumed == nil {
		if ctx.Done() == nil {
			return step(t, call, buf)
		}
		work := bytes.Clone(buf) // the step may outlast the caller's wait
		t.detach(call, args, func() (any, error) { return work, step(t, call, work) })
		resumed, err = t.resume(ctx, call, args)
	}
	if err != nil {
		return err
	}
	result := resumed.result.([]byte)
	if resumed.err == nil && !bytes.Equal(buf, result) { // the buf of a broadcast's root may only be read
		copy(buf, result)
	}
	return resumed.err
}

// Synchronize is Run for a single step that carries no data.
func (t *Team) Synchronize(ctx context.Context, call Call) error {
	if !t.onNode(call) {
		_, err := Run(ctx, t, call, nil, func() ([][]byte, error) { return t.AllGather(call, nil) })
		return err
	}
	if err := t.enter(ctx); err != nil {
		return err
	}
	defer t.mu.unlock()
	if resumed, err := t.resume(ctx, call, nil); err != nil {
		return err
	} else if resumed != nil {
		return resumed.err
	}
	if t.nodeErr != nil {
		return t.nodeErr
	}
	t.arena.Contribute(call.tag(), 0, nil)
	err := t.await(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		t.detach(call, nil, func() (any, error) { return nil, t.await(context.Background()) })
	}
	return err
}

func (t *Team) enter(ctx context.Context) error {
	if t.life.Err() != nil {
		return fault.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return t.mu.lock(ctx, t.life)
}

func (t *Team) detach(call Call, args []byte, f func() (any, error)) {
	p := &pending{call: call, args: string(args), done: make(chan struct{})}
	t.pending = p
	go func() {
		defer close(p.done)
		p.result, p.err = f()
	}()
}

// resume waits for the pending call, if any, and returns that call if it has the same call and
// args.
func (t *Team) resume(ctx context.Context, call Call, args []byte) (*pending, error) {
	p := t.pending
	if p == nil {
		return nil, nil
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	t.pending = nil
	if p.call != call || p.args != string(args) {
		return nil, nil
	}
	return p, nil
}

// Close ends the call in progress, and fails the other ranks' later calls. It leaves the arena only
// when the call in progress has ended. If this rank arrived after leaving, a round could complete
// for some ranks after it had failed for others.
func (t *Team) Close() {
	t.end()
	t.arena.StopWaiting()
	_ = t.mu.lock(context.Background(), context.Background())
	_, _ = t.resume(context.Background(), Call{}, nil)
	t.arena.Leave()
	t.peerDied(message.Died(t.endpoint.Rank))
}

func (t *Team) onNode(call Call) bool { return call.Node || len(t.nodes) == 1 }

func (t *Team) isLeader() bool { return t.endpoint.Rank == t.members[0] }

// peerDied makes all calls across nodes fail from now on.
func (t *Team) peerDied(death error) {
	if t.jobErr == nil {
		t.jobErr = death
	}
	if t.exchange != nil {
		t.exchange.announce(t.jobErr)
	}
}
