package window_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
)

func die() {
	check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

func expectDeath(r rank, dead int) {
	for _, err := range []error{
		r.Barrier(r.ctx), r.Node().Barrier(r.ctx), r.Broadcast(r.ctx, 0, nil),
		failure(r.AllGather(r.ctx, nil)), failure(window.Allocate(r.ctx, r.Group, 8)),
	} {
		is(err, window.ErrRankDied)
		mentions(err, fmt.Sprintf("rank %d died", dead))
	}
}

var roles = map[string]func(r rank){
	"rank 1 dies holding locks": func(r rank) {
		shared, private := r.allocate(8), must(window.Create(r.ctx, r.Group, asBytes[int64](0)))
		if r.me == 1 {
			must(shared.Lock(r.ctx, 0))
			must(shared.RLock(r.ctx, 2))
			must(private.Lock(r.ctx, 1))
			words(shared)[0] = 42
		}
		awaitRedelivery := holdDelivery(r, 1)
		r.barrier()
		if r.me == 1 {
			die()
		}
		expectDeath(r, 1)
		equal(must(shared.FetchAdd(r.ctx, 1, 0, 0)), 42)
		is(failure(private.FetchAdd(r.ctx, 1, 0, 1)), window.ErrRankDied)
		is(errors.Join(private.Put(r.ctx, 1, 0, []byte{1}), private.Flush(r.ctx, 1)), window.ErrRankDied)
		if r.me == 0 {
			equal(must(shared.RLock(r.ctx, 0)), true)
			check(shared.RUnlock(0))
			for _, ownerDied := range []bool{true, false} {
				equal(must(shared.Lock(r.ctx, 0)), ownerDied)
				check(shared.Unlock(0))
			}
			equal(must(shared.Lock(r.ctx, 2)), false) // a reader leaves nothing half done
			equal(must(private.Lock(r.ctx, 1)), true)
			awaitRedelivery()
		}
		is(shared.Free(r.ctx), window.ErrRankDied)
		is(shared.Put(r.ctx, 0, 0, nil), window.ErrFreed)
	},
	"rank 1 never joins": func(r rank) { expectDeath(r, 1) },
	"rank 1 dies inside a shell": func(r rank) {
		if r.me == 1 {
			die()
		}
		expectDeath(r, 1)
		must(os.NewFile(3, "pipe").WriteString("\n")) // only now may the shell end
	},
	"rank 1 is stopped holding a lock": func(r rank) {
		w := r.allocate(8)
		if r.me == 1 {
			must(w.Lock(r.ctx, 0))
		}
		pid := must(window.View[int64](must(r.AllGather(r.ctx, asBytes(int64(os.Getpid()))))[1]))[0]
		if r.me == 1 {
			r.waitFor(w, 0, 1)
			check(w.Unlock(0))
			return
		}
		check(syscall.Kill(int(pid), syscall.SIGSTOP))
		long, cancel := context.WithTimeout(r.ctx, 250*time.Millisecond) // several probes
		defer cancel()
		is(failure(w.Lock(long, 0)), context.DeadlineExceeded)
		must(w.Swap(r.ctx, 1, 0, 1))
		check(syscall.Kill(int(pid), syscall.SIGCONT))
		equal(must(w.Lock(r.ctx, 0)), false)
	},
	"ranks die at random": func(r rank) {
		// Survivors keep a lock exclusive while the others are killed in its code.
		w := r.allocate(16)
		if r.me >= 2 {
			time.AfterFunc(time.Duration(rand.N(3000))*time.Microsecond, die)
		}
		for until := 0; r.me >= 2 || until < 300; until++ {
			if must(w.Lock(r.ctx, 0)) {
				must(w.Swap(r.ctx, 0, 0, 0))
			}
			equal(must(w.FetchAdd(r.ctx, 0, 0, 1)), 0)
			equal(must(w.FetchAdd(r.ctx, 0, 0, -1)), 1)
			check(w.Unlock(0))
			ownerDied := must(w.RLock(r.ctx, 0))
			equal(ownerDied || must(w.FetchAdd(r.ctx, 0, 0, 0)) == 0, true)
			check(w.RUnlock(0))
		}
		is(r.Barrier(r.ctx), window.ErrRankDied)
	},
	"join twice": func(r rank) {
		is(failure(window.Join(r.ctx)), segment.ErrBusy)
		check(rankCommand("be alone").Run()) // a rank's child is no rank
		r.barrier()
	},
	"pass a token round": func(r rank) {
		w := r.allocate(8)
		must(w.Swap(r.ctx, r.next(), 0, int64(r.me)))
		must(w.RLock(r.ctx, 0))
		check(w.Fence(r.ctx))
		equal(words(w)[0], int64(r.prev()))
		check(w.RUnlock(0))
		equal(must(w.Lock(r.ctx, 0)), false)
		check(w.Unlock(0))
		check(w.Free(r.ctx))
	},
	"be alone": func(r rank) { equal(r.Size(), 1) },
	"all die": func(r rank) {
		r.allocate(1 << 20)
		must(window.Create(r.ctx, r.Group, nil))
		// Nothing that this process has open or mapped can outlast it.
		held := string(must(os.ReadFile("/proc/self/maps")))
		for _, fd := range must(filepath.Glob("/proc/self/fd/*")) {
			target, _ := os.Readlink(fd)
			held += target + "\n"
		}
		equal(strings.Contains(held, "memfd:casement") && !strings.Contains(held, "/dev/shm"), true)
		r.barrier()
		die()
	},
}

// failures returns how each failed rank ended.
func failures(t *testing.T, err error) map[int]string {
	t.Helper()
	var failed *window.LaunchError
	if !errors.As(err, &failed) {
		t.Fatalf("got %v, want a LaunchError", err)
	}
	is(err, window.ErrRankDied)
	ends := map[int]string{}
	for _, f := range failed.Failures {
		ends[f.Rank] = f.Err.Error()
	}
	return ends
}

const killed = "signal: killed"

func expectFailures(t *testing.T, err error, want map[int]string) {
	t.Helper()
	if got := failures(t, err); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRankDies(t *testing.T) {
	expectFailures(t, launch(t, 3, "rank 1 dies holding locks"), map[int]string{1: killed})
}

func TestRanksDieAtRandom(t *testing.T) {
	for range 3 {
		expectFailures(t, launch(t, 5, "ranks die at random"), map[int]string{2: killed, 3: killed, 4: killed})
	}
}

func TestKillingAllLeavesNothing(t *testing.T) {
	expectFailures(t, launch(t, 2, "all die"), map[int]string{0: killed, 1: killed})
}

func TestRankExitsBeforeJoining(t *testing.T) {
	err := launchEach(t, 3, func(rank int) *exec.Cmd {
		if rank == 1 {
			return exec.Command("sh", "-c", "exit 7")
		}
		return rankCommand("rank 1 never joins")
	})
	expectFailures(t, err, map[int]string{1: "exit status 7"})
	var exit *exec.ExitError
	equal(errors.As(err, &exit) && exit.ExitCode() == 7, true)
}

// The launcher cannot tell of this death, and the shell holds all that the rank inherited.
func TestRankDiesInsideShell(t *testing.T) {
	from, to, err := os.Pipe()
	check(err)
	defer from.Close()
	defer to.Close()
	if err := launchEach(t, 2, func(rank int) *exec.Cmd {
		cmd := rankCommand("rank 1 dies inside a shell")
		cmd.ExtraFiles = []*os.File{to}
		if rank == 1 {
			shell := exec.Command("sh", append([]string{"-c", `"$@"; read line`, "sh"}, cmd.Args...)...)
			shell.Env, shell.Stdin = cmd.Env, from
			return shell
		}
		return cmd
	}); err != nil {
		t.Fatal(err)
	}
}

func TestLaunchedRoles(t *testing.T) {
	for _, role := range []string{"rank 1 is stopped holding a lock", "join twice"} {
		if err := launch(t, 2, role); err != nil {
			t.Errorf("%s: %v", role, err)
		}
	}
}

// More than one word of a lock's readers.
func TestManyRanks(t *testing.T) {
	if err := launch(t, 66, "pass a token round"); err != nil {
		t.Fatal(err)
	}
}

func TestLaunchGivesUp(t *testing.T) {
	var started []*exec.Cmd
	sleeper := func(int) *exec.Cmd {
		started = append(started, exec.Command("sleep", "600"))
		return started[len(started)-1]
	}
	for _, n := range []int{-1, 0, 1025} {
		is(window.Launch(t.Context(), n, sleeper), fs.ErrInvalid)
	}
	is(window.Launch(t.Context(), 1, nil), fs.ErrInvalid)
	err := window.Launch(t.Context(), 3, func(rank int) *exec.Cmd {
		if rank == 2 {
			return exec.Command(filepath.Join(t.TempDir(), "absent"))
		}
		return sleeper(rank)
	})
	is(err, fs.ErrNotExist)
	mentions(err, "starting rank 2")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	is(window.Launch(ctx, 2, sleeper), context.DeadlineExceeded)
	for _, cmd := range started {
		equal(cmd.ProcessState.String(), killed)
	}
}

func TestJoinWithStaleEnvironment(t *testing.T) {
	other := must(os.Create(filepath.Join(t.TempDir(), "other")))
	defer other.Close()
	for _, value := range []string{"nonsense", "1:0:999", fmt.Sprintf("1:0:%d", other.Fd())} {
		t.Setenv("CASEMENT_JOB", value)
		mentions(failure(window.Join(t.Context())), "CASEMENT_JOB")
	}
	must(other.WriteString("still open"))
}
