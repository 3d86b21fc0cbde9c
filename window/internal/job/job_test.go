package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/agent"
	"github.com/casement/casement/window/internal/collective"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/transport"
)

func newLauncher(t *testing.T, ranks int) *Launcher {
	l := env.Must(NewLauncher(ranks, 0))
	t.Cleanup(l.Close)
	return l
}

func keep(t *testing.T, j *Job) *Job {
	t.Cleanup(func() { _ = j.Close() })
	return j
}

// joinAs makes a rank of a launcher's job in this process.
func joinAs(t *testing.T, l *Launcher, rank int) *Job {
	return keep(t, env.Must(joinFiles(l.id, rank, int(l.memberFiles[rank].Fd()), func(k int) *os.File { return l.segments[k] })))
}

func TestLauncherRefusesAWrongNumberOfRanks(t *testing.T) {
	for _, n := range []int{-1, 0, node.MaxMembers + 1} {
		env.Is(t, env.Err(NewLauncher(n, 0)), fs.ErrInvalid)
	}
}

func TestStartPassesItsFilesAfterTheCallers(t *testing.T) {
	l := newLauncher(t, 2)
	cmd := exec.Command("/nonexistent")
	cmd.ExtraFiles = []*os.File{os.Stdin}
	env.Is(t, l.Start(1, cmd), fs.ErrNotExist)
	env.Equal(t, "the variable", cmd.Env[len(cmd.Env)-1], fmt.Sprintf("CASEMENT_JOB=%x:1:4", l.id))
	env.Equal(t, "the files", slices.Equal(cmd.ExtraFiles, []*os.File{os.Stdin, l.memberFiles[1], l.segments[0], l.segments[1]}), true)
	env.Equal(t, "the rank that could not start is gone", l.arena.Gone(1), true)
	env.Equal(t, "the rank that is yet to start is gone", l.arena.Gone(0), false)
}

func TestLaunchedProcessJoinsOnce(t *testing.T) {
	l := newLauncher(t, 2)
	const first = 500 // far above the descriptors that are in use
	for k, f := range []*os.File{l.memberFiles[1], l.segments[0], l.segments[1]} {
		env.Equal(t, "the descriptor", env.Must(unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, first+k)), first+k)
	}
	t.Cleanup(func() { inherited.used = false })
	for _, wrong := range []string{"nonsense", fmt.Sprintf("%x:1:%d", l.id+1, first)} {
		t.Setenv(Variable, wrong)
		env.Is(t, env.Err(Join(t.Context(), Options{})), fs.ErrInvalid, Variable)
	}
	t.Setenv(Variable, fmt.Sprintf("%x:1:%d", l.id, first))
	j := keep(t, env.Must(Join(t.Context(), Options{})))
	env.Equal(t, "rank and members", fmt.Sprint(j.Rank, j.Members), "1 [0 1]")
	env.Equal(t, "what its children would inherit", os.Getenv(Variable), "")
	env.Is(t, env.Err(unix.FcntlInt(first, unix.F_GETFD, 0)), unix.EBADF)
	env.Is(t, env.Err(Join(t.Context(), Options{})), segment.ErrBusy)
}

// addPrivate serves mem as window 1.
func addPrivate(j *Job, mem []byte) error {
	plan := j.Arena.Plan(make([]int64, len(j.Members)), 1)
	env.Check(j.Arena.Commit(plan))
	return j.AddRegion(1, env.Must(j.Arena.Map(plan, 0, mem)), true)
}

func TestRegionIsServedUntilRemoved(t *testing.T) {
	l := newLauncher(t, 2)
	caller, owner := joinAs(t, l, 0), joinAs(t, l, 1)
	env.OK(t, addPrivate(owner, []byte("private")))
	got, target := make([]byte, 4), agent.Target{Server: 1, Window: 1, Part: 1}
	env.OK(t, caller.Client.Get(env.Context(t), target, 3, got))
	env.Equal(t, "the bytes", string(got), "vate")
	owner.RemoveRegion(1, nil, (*node.Region).Release)
	env.Is(t, caller.Client.Get(env.Context(t), target, 3, got), message.ErrFreed)
}

func TestCloseIsADeathToTheOthers(t *testing.T) {
	l := newLauncher(t, 2)
	stays, leaves := joinAs(t, l, 0), joinAs(t, l, 1)
	env.OK(t, leaves.Close())
	env.Is(t, leaves.Close(), segment.ErrClosed)
	env.Is(t, env.Err(leaves.Segment.Stats()), segment.ErrClosed)
	env.Is(t, stays.Team.Synchronize(env.Context(t), collective.Call{Kind: collective.Barrier}), message.ErrRankDied, "rank 1")
	env.Is(t, stays.Client.Get(env.Context(t), agent.Target{Server: 1}, 0, make([]byte, 1)), message.ErrRankDied, "rank 1")
}

// scripted is rank 0's network. Every other rank leads a node of its own, or
// belongs to one that is not rank 0's, and answers each all-gather from a script.
type scripted struct {
	others    [][]message.Writer // by all-gather, then by rank from 1
	sent      [][]byte           // rank 0's part of each all-gather
	finishing int                // calls of Finish
	closed    int
}

func (s *scripted) Place() (rank, leader int)            { return 0, 0 }
func (s *scripted) Send(transport.Frame) error           { return nil }
func (s *scripted) Poll() (transport.Frame, bool, error) { return transport.Frame{}, false, nil }
func (s *scripted) Sending() bool                        { return false }

func (s *scripted) AllGather(mine []byte) ([][]byte, error) {
	all := [][]byte{mine}
	for _, w := range s.others[len(s.sent)] {
		all = append(all, w)
	}
	s.sent = append(s.sent, mine)
	return all, nil
}

// Finish has the other ranks finish at the third call.
func (s *scripted) Finish() (bool, error) {
	s.finishing++
	return s.finishing >= 3, nil
}

func (s *scripted) Close() error {
	s.closed++
	return nil
}

func (s *scripted) join(t *testing.T) (*Job, error) {
	return Join(t.Context(), Options{Dial: func() (Network, error) { return s, nil }})
}

func ledBy(leader int64) message.Writer { return message.Writer(nil).Int(wireVersion).Int(leader) }

var success, failure = message.Writer(nil).Error(nil), message.Writer(nil).Error(fs.ErrPermission)

func TestNetworkJobKnowsItsNodesAndClosesLast(t *testing.T) {
	fine := []message.Writer{success, success, success}
	s := &scripted{others: [][]message.Writer{{ledBy(1), ledBy(2), ledBy(1)}, fine, fine}}
	j := keep(t, env.Must(s.join(t)))
	env.Equal(t, "the places", fmt.Sprint(j.Places), "[{0 0} {1 0} {2 0} {1 1}]")
	env.Equal(t, "on this node", [2]bool{j.OnNode(0), j.OnNode(3)}, [2]bool{true, false})
	env.OK(t, j.Close())
	env.Equal(t, "calls of Finish and Close", [2]int{s.finishing, s.closed}, [2]int{3, 1})
}

func TestFailedJoinClosesTheNetwork(t *testing.T) {
	for want, others := range map[error][][]message.Writer{
		segment.ErrVersion:   {{message.Writer(nil).Int(wireVersion + 1).Int(1)}},
		message.ErrMalformed: {{ledBy(0), ledBy(1)}}, // rank 2's leader is no leader
		fs.ErrPermission:     {{ledBy(1)}, {failure}, {failure}},
	} {
		s := &scripted{others: others}
		env.Is(t, env.Err(s.join(t)), want)
		env.Equal(t, "calls of Close", s.closed, 1)
	}
}

func TestNamedFilesAreTheFallbackAndLeaveNothing(t *testing.T) {
	s := &scripted{others: [][]message.Writer{{ledBy(1)}, {success}, {failure}, {success}, {success}}}
	keep(t, env.Must(s.join(t)))
	r := message.Read(s.sent[3])
	env.OK(t, r.Failure())
	name := fmt.Sprintf("/dev/shm/casement-%016x", uint64(r.Int()))
	for _, want := range []string{name + "-windows", name} {
		env.Equal(t, "the path", r.Text(), want)
		if err := os.Remove(want); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s was left behind", want)
		}
	}
}
