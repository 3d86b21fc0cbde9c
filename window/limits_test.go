package window_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"testing"
	"unsafe"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
)

func init() {
	// The rounds add up to more than any of the limits.
	roles["allocate and free"] = func(r rank) {
		debug.SetGCPercent(-1)
		for range 300 {
			w, large := r.allocate(4096), r.allocate(8<<20)
			equal(words(w)[0], 0)
			words(w)[0] = 1
			check(w.Free(r.ctx))
			check(large.Free(r.ctx))
		}
	}
	roles["launch two"] = func(r rank) {
		check(window.Launch(r.ctx, 2, func(int) *exec.Cmd {
			cmd := rankCommand("pass a token round")
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			return cmd
		}))
	}
	roles["rank 2 dies while rank 0 frees"] = func(r rank) {
		w := must(window.Create(r.ctx, r.Group, asBytes[int64](0)))
		flag := r.allocate(8)
		switch r.me {
		case 0:
			is(w.Free(r.ctx), window.ErrRankDied)
			must(flag.Swap(r.ctx, 1, 0, 1))
			r.waitFor(flag, 0, 1)
		case 1:
			r.waitFor(flag, 0, 1)
			is(failure(w.FetchAdd(r.ctx, 0, 0, 1)), window.ErrRankDied)
			must(flag.Swap(r.ctx, 0, 0, 1))
		default:
			die()
		}
	}
}

// under runs a rank alone, under some limits of the shell's.
func under(t *testing.T, limits, role string) {
	if env.Race {
		t.Skip("the race detector maps terabytes")
	}
	needToStartItself(t)
	cmd := rankCommand(role)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", limits + ` && exec "$@"`, "sh"}, cmd.Args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%.3000s", err, out)
	}
}

func TestJobRunsUnderABatchSystemsLimits(t *testing.T) {
	under(t, "ulimit -v 16777216", "launch two")
	under(t, "ulimit -f 16777216", "launch two")
}

func TestFreedWindowsDoNotAddUp(t *testing.T) {
	limits := map[string]string{"addresses": "ulimit -v 3000000", "data": "ulimit -d 500000", "file": "ulimit -f 500000"}
	for name, limit := range limits {
		t.Run(name, func(t *testing.T) { under(t, limit, "allocate and free") })
	}
}

func TestFreeThatADeathCutShortIsADeathToTheOthers(t *testing.T) {
	expectFailures(t, launch(t, 3, "rank 2 dies while rank 0 frees"), map[int]string{2: killed})
}

func TestSegmentSize(t *testing.T) {
	for _, size := range []int64{-1, 0, 1000, 1 << 41} {
		is(failure(window.Join(t.Context(), window.WithSegmentSize(size))), fs.ErrInvalid)
	}
	play(t, must(window.Join(t.Context(), window.WithSegmentSize(8<<20))), scenario{"size", func(r rank) {
		equal(must(r.Segment().QuickStats()).Size, 8<<20)
		check(r.allocate(16 << 20).Free(r.ctx))
		is(failure(window.Allocate(r.ctx, r.Group, 8, window.WithSegmentSize(8<<20))), fs.ErrInvalid)
		is(failure(window.Allocate(r.ctx, r.Group, 1<<39)), segment.ErrNoSpace)
	}})
}

func TestWindowsAreLeftOutOfCoreDumps(t *testing.T) {
	needToStartItself(t) // an emulator has mappings of its own
	play(t, must(window.Join(t.Context())), scenario{"flags", func(r rank) {
		r.allocate(8)
		w := r.allocate(1 << 20) // which does not begin its file's mappings
		start := fmt.Sprintf("\n%x-", uintptr(unsafe.Pointer(&w.Local()[0])))
		_, mapping, _ := strings.Cut(string(must(os.ReadFile("/proc/self/smaps"))), start)
		_, flags, _ := strings.Cut(mapping, "VmFlags:")
		flags, _, _ = strings.Cut(flags, "\n")
		equal(strings.Contains(flags, " dd"), true)
	}})
}
