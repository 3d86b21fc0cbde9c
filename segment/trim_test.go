package segment_test

import (
	"io/fs"
	"testing"

	"github.com/casement/casement/internal/object"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func pass(t *testing.T, q *queue.Queue[[]byte], size int) {
	t.Helper()
	message := make([]byte, 4*env.KiB)
	for range size / len(message) {
		env.OK(t, q.TryPush(message))
	}
	for range size / len(message) {
		env.Must(q.TryPop())
	}
}

func TestTrimGivesMemoryBackAndItIsUsedAgain(t *testing.T) {
	const burst = 24 * env.MiB
	s := testseg.New(t, 32*env.MiB)
	q := env.Must(queue.Open[[]byte](s, "q"))
	for range 2 {
		pass(t, q, burst)
		env.OK(t, s.Trim())
		stats := testseg.Rest(t, s)
		if stats.Committed > burst/20 || stats.Used > env.MiB/2 || stats.Loose != 0 {
			t.Fatalf("after Trim: %+v", stats)
		}
	}
	env.OK(t, q.Close())
	env.OK(t, queue.Remove(s, "q"))
	whole := env.Must(offptr.MakeSlice[byte](s, 31*env.MiB))
	if committed := testseg.Committed(s); committed < 31*env.MiB {
		t.Errorf("only %d bytes are committed", committed)
	}
	env.OK(t, offptr.FreeSlice(s, whole))
}

func TestTrimCompactsFirst(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	st := newMapStore(s, "m")
	st.fill(t, always(400))
	st.deleteIf(t, func(key int) bool { return key%10 != 0 })
	env.OK(t, s.Trim())
	if stats := testseg.Rest(t, s); stats.Committed > stats.Used+env.MiB {
		t.Errorf("%d bytes are committed for %d in use", stats.Committed, stats.Used)
	}
	st.verify(t)
}

func TestSecondFreeIsRefusedAfterTrim(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	first, block := env.Must(offptr.MakeSlice[byte](s, 200*env.KiB)), env.Must(offptr.MakeSlice[byte](s, 200*env.KiB))
	env.OK(t, offptr.FreeSlice(s, block))
	env.OK(t, s.Trim())
	env.Is(t, offptr.FreeSlice(s, block), fs.ErrInvalid)
	env.OK(t, offptr.FreeSlice(s, first))
}

func TestTrimOfAClosedSegment(t *testing.T) {
	s := testseg.New(t, env.MiB)
	env.OK(t, s.Close())
	env.Is(t, s.Trim(), segment.ErrClosed)
}

// The trimmer's rules are tested in the heap, with a clock that the test moves.
func TestMemoryGoesBackUnasked(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for ten seconds")
	}
	t.Parallel()
	const burst = 64 * env.MiB
	s := testseg.New(t, env.GiB)
	pass(t, env.Must(queue.Open[[]byte](s, "q")), burst)
	env.Eventually(t, "nine tenths are back", func() bool { return testseg.Committed(s) < burst/10 })
}

func TestTicksMergeSlabsThatStaySparse(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	st := newMapStore(s, "m")
	st.fill(t, always(1000))
	st.deleteIf(t, func(key int) bool { return key%8 != 0 })
	a := object.Of(s)
	env.Eventually(t, "the slabs are merged", func() bool {
		a.Compactor.Tick()
		return a.Segment.Heap.UsedPages() < a.Segment.Heap.PageCount/2
	})
	st.verify(t)
}

func TestQuickStats(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	q, m, l := env.Must(queue.Open[int](s, "q")), newMapStore(s, "m"), newListStore(s, "l")
	env.Must(offptr.Named[int](s, "v", nil))
	for i := range 5000 {
		env.OK(t, q.TryPush(i))
		env.OK(t, m.keys.Store(i%3000, pattern[:500]))
	}
	env.Must(q.TryPop())
	env.OK(t, q.CloseSend())
	env.OK(t, l.keys.Store(1, nil))
	full, quick := testseg.Rest(t, s), env.Must(s.QuickStats())

	want := full
	want.Used, want.Loose, want.Peers = quick.Used, -1, quick.Peers
	want.Objects[0].Len = -1 // the list's
	env.Same(t, "stats", quick, want)
	env.Equal(t, "added and closed", [2]any{quick.Objects[2].Added, quick.Objects[2].SendClosed}, [2]any{int64(5000), true})
	if quick.Used < full.Used || quick.Used > full.Used*5/4 {
		t.Errorf("%d bytes in whole pages, for %d in blocks", quick.Used, full.Used)
	}
}
