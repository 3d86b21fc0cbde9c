//go:build !sim

package inmemory_test

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
)

func inMemory(t *testing.T, size int64) *segment.Segment {
	return testseg.Keep(t, env.Must(segment.InMemory(size)))
}

// eachKind runs a test on a segment in memory, and on one in a file where there are such.
func eachKind(t *testing.T, test func(*testing.T, *segment.Segment)) {
	t.Run("in memory", func(t *testing.T) { test(t, inMemory(t, 4*env.MiB)) })
	if sys.CheckPlatform() == nil {
		t.Run("in a file", func(t *testing.T) {
			name := t.TempDir() + "/s"
			s := testseg.Keep(t, env.Must(segment.Create(name, 4*env.MiB, segment.WithLogger(new(env.Log).Logger()))))
			env.OK(t, segment.Remove(name))
			test(t, s)
		})
	}
}

func needsReservedAddresses(t *testing.T) {
	if runtime.GOARCH == "wasm" || runtime.GOOS == "plan9" {
		t.Skip("the whole ceiling is on Go's heap")
	}
}

func TestBadCalls(t *testing.T) {
	for _, size := range []int64{math.MinInt64, 0, env.MiB - 1, 1<<40 + 1} {
		env.Is(t, env.Err(segment.InMemory(size)), fs.ErrInvalid, "in-memory segment", "size")
	}
	env.Is(t, env.Err(segment.InMemory(env.MiB, segment.WithPlacement(9))), fs.ErrInvalid, "placement")
	s := testseg.Keep(t, env.Must(segment.InMemory(env.MiB+1, nil, segment.WithMode(0o640))))
	env.Is(t, env.Err(s.File()), errors.ErrUnsupported, "in-memory segment", "no file", "Reopen")
	env.Is(t, env.Err(s.Reopen(segment.WithPlacement(segment.RequireSymmetric))), segment.ErrNotSymmetric)
	env.Equal(t, "peers after a failed Reopen", len(testseg.Rest(t, s).Peers), 1)
	testseg.Fill(t, s) // up to a ceiling that is no whole page
	env.OK(t, s.Check())
	env.OK(t, s.Close())
	env.Is(t, env.Err(s.Reopen()), segment.ErrClosed, "in-memory segment")
	env.Is(t, s.Close(), segment.ErrClosed)
}

func TestEveryAttachmentIsSymmetric(t *testing.T) {
	s := testseg.Keep(t, env.Must(segment.InMemory(env.MiB, segment.WithPlacement(segment.RequireSymmetric))))
	other := testseg.Attach(t, s)
	env.Equal(t, "symmetric", s.Symmetric() && other.Symmetric() && s.Base() == other.Base(), true)
}

func TestContentsOutliveTheFirstAttachment(t *testing.T) {
	eachKind(t, func(t *testing.T, s *segment.Segment) {
		env.OK(t, env.Must(hashmap.Open[string, int](s, "m")).Store("k", 7))
		for range 3 {
			next := testseg.Attach(t, s)
			env.Equal(t, "peers", len(env.Must(next.Stats()).Peers), 2)
			env.OK(t, s.Close())
			s = next
			env.Eventually(t, "one peer is left", func() bool { return len(env.Must(s.Stats()).Peers) == 1 })
		}
		v, _, err := env.Must(hashmap.Lookup[string, int](s, "m")).Load("k")
		env.Equal(t, "the value", [2]any{v, err}, [2]any{7, nil})
		env.OK(t, s.Check())
	})
}

func TestCloseStandsForADeath(t *testing.T) {
	eachKind(t, func(t *testing.T, s *segment.Segment) {
		ctx, victim := env.Context(t), testseg.Attach(t, s)
		jobs := env.Must(queue.Open[int](s, "jobs"))
		env.OK(t, jobs.Push(ctx, 1))
		env.Must(env.Must(queue.Open[int](victim, "jobs")).Receive(ctx))
		env.Must(env.Must(sync.OpenSemaphore(victim, "gpu", 1)).Acquire(ctx))
		env.Must(queue.Open[int](victim, "replies", queue.WithAutoRemove()))
		mutex := env.Must(offptr.Named[sync.Mutex](victim, "mutex", nil))
		env.Must(mutex.Deref(victim).Lock(ctx, victim))

		env.OK(t, victim.Close())
		env.Equal(t, "attempts", env.Must(jobs.Receive(ctx)).Attempts(), 2)
		env.Must(env.Must(sync.OpenSemaphore(s, "gpu", 1)).Acquire(ctx))
		env.Equal(t, "ownerDied", env.Must(mutex.Deref(s).Lock(ctx, s)), true)
		env.OK(t, s.Recover())
		env.Is(t, env.Err(queue.Lookup[int](s, "replies")), fs.ErrNotExist)
		env.OK(t, s.Check())
	})
}

// Close waits for the attachment's goroutine, which may be in a tick.
func TestPeerIsGoneWhenCloseReturns(t *testing.T) {
	stacks := make([]byte, env.MiB)
	ticking := func() int { return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "AwaitTick(") }
	others, s := ticking(), inMemory(t, 4*env.MiB)
	mutex := env.Must(offptr.Named[sync.Mutex](s, "mutex", nil)).Deref(s)
	for range 200 {
		victim := env.Must(s.Reopen())
		locked, _, err := mutex.TryLock(victim)
		env.Equal(t, "locked", [2]any{locked, err}, [2]any{true, nil})
		env.OK(t, victim.Close())
		env.Equal(t, "only the survivor ticks", ticking() <= others+1, true)
	}
}

// usage returns how many bytes the process has mapped, and how many of those are in memory. Both are zero unless it is Linux's.
func usage() (mapped, resident int64) {
	statm, _ := os.ReadFile("/proc/self/statm")
	if pages := strings.Fields(string(statm)); runtime.GOOS == "linux" && len(pages) > 1 {
		mapped, resident = env.Must(strconv.ParseInt(pages[0], 10, 64)), env.Must(strconv.ParseInt(pages[1], 10, 64))
	}
	return mapped * int64(os.Getpagesize()), resident * int64(os.Getpagesize())
}

func TestMemoryFollowsUse(t *testing.T) {
	needsReservedAddresses(t)
	const block, slack = 128 * env.MiB, 32 * env.MiB
	_, before := usage()
	s := inMemory(t, int64(env.Scale(64, 1))*env.GiB) // an emulator takes memory for each page that is mapped
	expect := func(when string, want int64) {
		t.Helper()
		_, resident := usage()
		if committed := env.Must(s.Stats()).Committed; committed < want || committed > want+slack || resident-before > want+slack {
			t.Fatalf("%s: %d bytes are committed and %d more are resident, want about %d", when, committed, resident-before, want)
		}
	}
	expect("at first", 0)
	for round := range 2 {
		p := env.Must(offptr.MakeSlice[byte](s, block))
		for i, bytes := 0, p.Deref(s); i < block; i += env.KiB {
			env.Equal(t, "a new byte", bytes[i], 0)
			bytes[i] = byte(round + 1)
		}
		expect("in use", block)
		env.OK(t, offptr.FreeSlice(s, p))
		env.OK(t, s.Trim())
		expect("after Trim", 0)
	}
	env.OK(t, s.Check())
}

// Were their addresses kept, a few hundred of the largest segments would use up all that a process has.
func TestSegmentsLeaveNothing(t *testing.T) {
	needsReservedAddresses(t)
	size := int64(1 << 40)
	if testing.Short() && runtime.GOOS == "linux" { // for an emulator
		size = 64 * env.MiB
	}
	churn := func(segments int) {
		for range segments {
			s := env.Must(segment.InMemory(size))
			other := env.Must(s.Reopen())
			env.OK(t, env.Must(queue.Open[int](s, "q")).Push(t.Context(), 1))
			env.Must(env.Must(queue.Open[int](other, "q")).Receive(t.Context()))
			env.OK(t, errors.Join(s.Close(), other.Close()))
		}
	}
	measure := func() (heap uint64, mapped int64) {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		mapped, _ = usage()
		return m.HeapAlloc, mapped
	}
	churn(1)
	heapBefore, mappedBefore := measure()
	goroutines := runtime.NumGoroutine()
	churn(env.Scale(1000, 200))
	env.Eventually(t, "all is freed", func() bool {
		heap, mapped := measure()
		return heap < heapBefore+256*env.KiB && mapped < mappedBefore+env.GiB && runtime.NumGoroutine() <= goroutines
	})
}
