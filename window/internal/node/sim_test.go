//go:build sim

package node_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/window/internal/node"
)

// simMember is a simulated rank.
type simMember struct {
	*sim.Peer
	world  *sim.World
	index  int
	arena  *node.Arena
	region *node.Region

	ctx      context.Context // is cancelled when only a stopped member can end its wait
	timeOuts int
}

func (m *simMember) must(err error) {
	if err != nil {
		m.world.Failf("%s: %v", m.Name, err)
	}
}

// simNode returns the members of a new arena, each with a window of no data.
func simNode(w *sim.World, n int) (members []*simMember) {
	launcher := &simMember{Peer: w.Peer("launcher"), world: w}
	var file *sys.File
	launcher.Do(func() {
		var err error
		file, err = sys.CreateAnonymous()
		launcher.must(err)
		_, err = node.Format(file, n, 0)
		launcher.must(err)
	})
	shared, err := file.Share("arena")
	launcher.must(err)
	defer shared.Close()
	for i := range n {
		m := &simMember{Peer: w.Peer(string(rune('a' + i))), world: w, index: i}
		m.Do(func() { m.join(int(shared.Fd()), n) })
		members = append(members, m)
	}
	for _, m := range members {
		m.watchTimeOuts(members)
	}
	return members
}

func (m *simMember) join(fd, n int) {
	file, err := sys.OpenInherited(fd)
	m.must(err)
	m.arena, err = node.Attach(file, 0)
	m.must(err)
	m.must(m.arena.Join(m.index))
	plan := m.arena.Plan(make([]int64, n), 1)
	m.must(m.arena.Commit(plan))
	m.region, err = m.arena.Map(plan, 0, nil)
	m.must(err)
}

// watchTimeOuts fails the run if a sleep must time out, unless a death or a stop excuses that.
func (m *simMember) watchTimeOuts(all []*simMember) {
	ctx, cancel := context.WithCancel(context.Background())
	m.ctx = ctx
	m.TimedOut = func() {
		m.timeOuts++
		switch {
		case m.world.Stopped():
			cancel()
		case !anyDead(all):
			m.world.Failf("%s has lost a wake-up", m.Name)
		case m.timeOuts > 2*len(all):
			m.world.Failf("%s waits for the dead", m.Name)
		}
	}
}

func anyDead(all []*simMember) bool {
	for _, m := range all {
		if m.Dead() {
			return true
		}
	}
	return false
}

// simBarrier has each member pass some rounds, with data that names it and the round.
func simBarrier(n, rounds int) func(*sim.World) {
	return func(w *sim.World) {
		members := simNode(w, n)
		begun, arrived := make([]int, n), make([]int, n) // ghost state: the last round of each
		hasLeft := make([]bool, n)
		for _, m := range members {
			m.Go(sim.AtOnce, func() {
				for round := 1; round <= rounds; round++ {
					begun[m.index] = round
					m.arena.Contribute(node.Tag{Kind: uint64(round)}, 1, []byte{byte(10*round + m.index)})
					arrived[m.index] = round
					absent, err := m.arena.Await(m.ctx)
					if absent >= 0 && (!members[absent].Dead() && !hasLeft[absent] || arrived[absent] >= round) {
						w.Failf("%s takes member %d for absent from round %d", m.Name, absent, round)
					}
					if absent >= 0 || err != nil {
						hasLeft[m.index] = true
						m.arena.Leave()
						return
					}
					m.checkRound(round, begun)
				}
			})
		}
		w.Race()
	}
}

func (m *simMember) checkRound(round int, begun []int) {
	for i := range begun {
		tag, data := m.arena.Tag(i), m.arena.Buffer(i)
		if begun[i] < round || tag.Kind != uint64(round) || int(data[0]) != 10*round+i {
			m.world.Failf("in round %d, %s reads %v and %d from member %d, who has begun round %d", round, m.Name, tag, data[0], i, begun[i])
		}
	}
}

// simHolders is the ghost state of a lock.
type simHolders struct {
	isShared map[*simMember]bool // those in their critical sections
	isTorn   bool                // a writer has entered, and none has left since
}

// use takes the lock, checks it against the other holders, and releases it.
func (h *simHolders) use(m *simMember, all []*simMember, shared bool) {
	hold := node.Hold{Rank: m.index, Shared: shared}
	ownerDied, err := m.region.Lock(m.ctx, m.ctx, 0, hold)
	if err != nil {
		m.must(ignoreIf(m.ctx.Err() != nil, err))
		return
	}
	for other, isShared := range h.isShared {
		if !other.Dead() && (!shared || !isShared) {
			m.world.Failf("%s and %s both hold the lock", m.Name, other.Name)
		}
	}
	if h.isTorn && !ownerDied || ownerDied && !anyDead(all) {
		m.world.Failf("%s is told that the owner died: %t", m.Name, ownerDied)
	}
	h.isShared[m], h.isTorn = shared, h.isTorn || !shared
	m.world.Mark()
	delete(h.isShared, m)
	h.isTorn = h.isTorn && shared
	m.must(m.region.Unlock(0, hold))
}

func ignoreIf(isExpected bool, err error) error {
	if isExpected {
		return nil
	}
	return err
}

// simLock has a member for each word of a program, whose letters are its reads and writes in turn.
// Afterwards one more member must get the lock.
func simLock(programs ...string) func(*sim.World) {
	return func(w *sim.World) {
		members, holders := simNode(w, len(programs)+1), simHolders{isShared: map[*simMember]bool{}}
		for i, program := range programs {
			m := members[i]
			m.Go(sim.AtOnce, func() {
				for _, letter := range program {
					holders.use(m, members, letter == 'r')
				}
			})
		}
		w.Race()
		last := members[len(programs)]
		last.Do(func() { holders.use(last, members, false) })
	}
}

func TestSim(t *testing.T) {
	suites := []simtest.Suite{
		simtest.Custom{Name: "barrier/two", Small: true, Run: simBarrier(2, 3)},
		simtest.Custom{Name: "barrier/three", Run: simBarrier(3, 2)},
	}
	for _, programs := range [][]string{{"w", "w"}, {"w", "r"}, {"ww", "r"}, {"r", "r", "w"}} {
		name := fmt.Sprint("lock/", strings.Join(programs, "-"))
		suites = append(suites, simtest.Custom{Name: name, Small: len(programs) == 2, Run: simLock(programs...)})
	}
	simtest.Run(t, suites...)
}
