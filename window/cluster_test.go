package window_test

import (
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/casement/casement/window"
	"github.com/casement/casement/window/internal/job"
	"github.com/casement/casement/window/internal/transport"
)

// simulate plays scenarios with a goroutine for each rank, on the nodes that
// leaders describes. All but the MPI binding is the real thing.
func simulate(t *testing.T, leaders []int, all ...scenario) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3 * len(leaders))) // real ranks do not share threads
	c := &cluster{leaders: leaders, inboxes: make([][]transport.Frame, len(leaders))}
	var ranks sync.WaitGroup
	for me := range leaders {
		ranks.Go(func() {
			g, err := window.Join(t.Context(), func(o *job.Options) {
				o.Dial = func() (job.Network, error) { return &network{cluster: c, me: me}, nil }
			})
			if err != nil {
				t.Error(err)
				return
			}
			play(t, g, all...)
		})
	}
	ranks.Wait()
}

type cluster struct {
	leaders []int

	mu       sync.Mutex
	inboxes  [][]transport.Frame
	gathers  []*gathering
	finished int
}

type gathering struct {
	all     [][]byte
	arrived sync.WaitGroup
}

type network struct {
	*cluster
	me, gathered int
	finishing    bool
}

func (n *network) Place() (rank, leader int) { return n.me, n.leaders[n.me] }
func (n *network) Sending() bool             { return false }
func (n *network) Close() error              { return nil }

func (n *network) Send(f transport.Frame) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.inboxes[f.Peer] = append(n.inboxes[f.Peer], transport.Frame{Peer: n.me, Head: f.Head, Body: slices.Concat(f.Body, f.Rest)})
	return nil
}

func (n *network) Poll() (f transport.Frame, ok bool, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if inbox := n.inboxes[n.me]; len(inbox) > 0 {
		f, n.inboxes[n.me], ok = inbox[0], inbox[1:], true
	}
	return f, ok, nil
}

func (n *network) AllGather(mine []byte) ([][]byte, error) {
	n.mu.Lock()
	if n.gathered == len(n.gathers) {
		g := &gathering{all: make([][]byte, len(n.leaders))}
		g.arrived.Add(len(n.leaders))
		n.gathers = append(n.gathers, g)
	}
	g := n.gathers[n.gathered]
	n.mu.Unlock()
	n.gathered++
	g.all[n.me] = mine
	g.arrived.Done()
	g.arrived.Wait()
	return g.all, nil
}

func (n *network) Finish() (bool, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.finishing {
		n.finishing = true
		n.finished++
	}
	return n.finished == len(n.leaders), nil
}
