package window_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
	"github.com/casement/casement/window/mpi"
)

// rank is one rank's side of a scenario. Its checks panic, so that they work in
// any goroutine and end the rank.
type rank struct {
	*window.Group
	ctx context.Context
	me  int
}

type scenario struct {
	name string
	run  func(r rank)
}

// scenarios hold for any group, however its ranks are spread over nodes.
func scenarios() []scenario {
	return slices.Concat(groupScenarios, sharedScenarios, onEveryKind(slices.Concat(operationScenarios, stridedOperations)),
		reduceScenarios, containerScenarios, shardedScenarios, typeScenarios)
}

func (s scenario) try(g *window.Group) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s, rank %d: %v\n%s", s.name, g.Rank(), p, debug.Stack())
		}
	}()
	s.run(rank{g, ctx, g.Rank()})
	return nil
}

// play runs scenarios in turn. Closing the group releases the others from a failed rank.
func play(t *testing.T, g *window.Group, all ...scenario) {
	for _, s := range all {
		if err := s.try(g); err != nil {
			t.Error(err)
			break
		}
	}
	if err := g.Close(); err != nil && !errors.Is(err, segment.ErrClosed) {
		t.Error(err)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func failure[T any](_ T, err error) error { return err }

func is(err, want error) {
	if !errors.Is(err, want) {
		panic(fmt.Sprintf("got error %v, want %v", err, want))
	}
}

func mentions(err error, text string) {
	if err == nil || !strings.Contains(err.Error(), text) {
		panic(fmt.Sprintf("got error %v, want one with %q", err, text))
	}
}

func equal[T any](got, want T) {
	if !reflect.DeepEqual(got, want) {
		if diff := cmp.Diff(want, got); diff != "" {
			panic(fmt.Sprintf("-want +got:\n%.2000s", diff))
		}
	}
}

func (r rank) barrier()  { check(r.Barrier(r.ctx)) }
func (r rank) next() int { return (r.me + 1) % r.Size() }
func (r rank) prev() int { return (r.me + r.Size() - 1) % r.Size() }
func (r rank) last() int { return r.Size() - 1 }

// briefly returns a context for a wait that is meant to time out.
func (r rank) briefly() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, 10*time.Millisecond)
	context.AfterFunc(ctx, cancel)
	return ctx
}

func (r rank) allocate(size int64, opts ...window.Option) *window.Window {
	return must(window.Allocate(r.ctx, r.Group, size, opts...))
}

// neighbours returns the ranks of this node.
func (r rank) neighbours() (ranks []int) {
	for _, b := range must(r.Node().AllGather(r.ctx, []byte(strconv.Itoa(r.me)))) {
		ranks = append(ranks, must(strconv.Atoi(string(b))))
	}
	return ranks
}

func (r rank) waitFor(w *window.Window, disp, want int64) {
	must(w.WaitUntil(r.ctx, disp, func(v int64) bool { return v == want }))
}

func words(w *window.Window) []int64 { return must(window.View[int64](w.Local())) }

func asBytes[T any](s ...T) []byte { return must(window.Bytes(s)) }

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// pattern returns bytes that depend on seed.
func pattern(seed, n int) []byte { return bytes.Clone(noise()[101*seed:][:n]) }

// background runs f in a goroutine, and returns a function that waits for it.
func background(f func()) (wait func()) {
	done := make(chan any, 1)
	go func() {
		defer func() { done <- recover() }()
		f()
	}()
	return func() {
		if p := <-done; p != nil {
			panic(p)
		}
	}
}

func TestAlone(t *testing.T) { play(t, must(window.Join(t.Context())), scenarios()...) }

func TestOneNode(t *testing.T) {
	if err := launch(t, 4, "all"); err != nil {
		t.Fatal(err)
	}
}

func TestSimulatedNodes(t *testing.T) {
	for name, leaders := range map[string][]int{"two of two": {0, 0, 2, 2}, "uneven and interleaved": {0, 1, 0, 3, 0}} {
		t.Run(name, func(t *testing.T) { simulate(t, leaders, scenarios()...) })
	}
}

// roleVariable makes the test binary a rank: "all" plays every scenario, "mpi"
// does so under mpiexec, and anything else names one of the launch tests' roles.
const roleVariable = "CASEMENT_TEST_ROLE"

func TestRank(t *testing.T) {
	switch role := os.Getenv(roleVariable); role {
	case "":
		t.Skip("runs only in a process that another test, or mpiexec, has started")
	case "all":
		play(t, must(window.Join(t.Context())), scenarios()...)
	case "mpi":
		play(t, must(mpi.Join(t.Context())), append(scenarios(), mpiScenarios...)...)
	default:
		play(t, must(window.Join(t.Context())), scenario{role, roles[role]})
	}
}

func rankCommand(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^TestRank$")
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// launch runs n ranks in a role, and logs what they print.
func launch(t *testing.T, n int, role string) error {
	return launchEach(t, n, func(int) *exec.Cmd { return rankCommand(role) })
}

var cannotStartItself = sync.OnceValue(func() error { return exec.Command(os.Args[0], "-test.run=^$").Run() })

func needToStartItself(t *testing.T) {
	if err := cannotStartItself(); err != nil {
		env.Lacks(t, "to start the test binary, which an emulator may refuse", err)
	}
}

func launchEach(t *testing.T, n int, command func(rank int) *exec.Cmd) error {
	needToStartItself(t)
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	outputs := make([]bytes.Buffer, n)
	err := window.Launch(ctx, n, func(rank int) *exec.Cmd {
		cmd := command(rank)
		cmd.Stdout, cmd.Stderr = &outputs[rank], &outputs[rank]
		return cmd
	})
	for rank := range outputs {
		t.Logf("rank %d: %s", rank, &outputs[rank])
	}
	return err
}
