package window_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
)

var groupScenarios = []scenario{
	{"a barrier lets nobody through early", func(r rank) {
		w := r.allocate(8)
		for round := int64(1); round <= 50; round++ {
			must(w.FetchAdd(r.ctx, r.last(), 0, 1))
			r.barrier()
			equal(must(w.FetchAdd(r.ctx, r.last(), 0, 0)), round*int64(r.Size()))
			r.barrier()
		}
		check(w.Free(r.ctx))
	}},
	{"a flush orders puts to two kinds of window, as shmem_fence does", func(r rank) {
		data, flag := must(window.Create(r.ctx, r.Group, asBytes[int64](0))), r.allocate(8)
		for round := int64(1); round <= 20; round++ {
			check(data.Put(r.ctx, r.next(), 0, asBytes(round)))
			check(data.Flush(r.ctx, r.next()))
			must(flag.Swap(r.ctx, r.next(), 0, round))
			r.waitFor(flag, 0, round)
			equal(words(data)[0], round)
			r.barrier()
		}
		check(errors.Join(data.Free(r.ctx), flag.Free(r.ctx)))
	}},
	{"broadcast", func(r rank) {
		for i, n := range []int{0, 1, 16 << 10, 16<<10 + 1, 1<<20 + 9000} {
			root, buf := i%r.Size(), make([]byte, n)
			if r.me == root {
				buf = pattern(i, n)
			}
			check(r.Broadcast(r.ctx, root, buf))
			equal(buf, pattern(i, n))
		}
	}},
	{"all-gather of different lengths", func(r rank) {
		all := must(r.AllGather(r.ctx, pattern(r.me, r.me*20_000)))
		equal(len(all), r.Size())
		for rank, b := range all {
			equal(string(b), string(pattern(rank, rank*20_000)))
		}
	}},
	{"the node's group", func(r rank) {
		node, ranks := r.Node(), r.neighbours()
		equal(ranks[node.Rank()], r.me)
		equal(slices.IsSorted(ranks) && node.Node() == node && node.Segment() == r.Segment(), true)
		check(node.Close()) // does nothing
		for _, w := range []*window.Window{
			must(window.Allocate(r.ctx, node, 8)), must(window.Create(r.ctx, node, asBytes[int64](0))),
		} {
			check(w.Put(r.ctx, (node.Rank()+1)%node.Size(), 0, asBytes(int64(r.me))))
			check(w.Fence(r.ctx))
			equal(words(w)[0], int64(ranks[(node.Rank()+node.Size()-1)%node.Size()]))
			check(w.Free(r.ctx))
		}
	}},
	{"ranks that disagree all get an error, and go on", func(r rank) {
		if r.Size() == 1 {
			return
		}
		a, b := r.allocate(8), r.allocate(8)
		allocate := func(opts ...window.Option) error { return failure(window.Allocate(r.ctx, r.Group, 8, opts...)) }
		for _, calls := range [][2]func() error{
			{func() error { return r.Barrier(r.ctx) }, func() error { return allocate() }},
			{func() error { return a.Fence(r.ctx) }, func() error { return b.Fence(r.ctx) }},
			{func() error { return a.Fence(r.ctx) }, func() error { return a.Free(r.ctx) }},
			{func() error { return allocate() }, func() error { return allocate(window.WithPageAlignment()) }},
			{func() error { return r.Broadcast(r.ctx, 0, nil) }, func() error { return r.Broadcast(r.ctx, -5, nil) }},
			{func() error { return r.Broadcast(r.ctx, 0, nil) }, func() error { return r.Broadcast(r.ctx, 0, []byte{1}) }},
		} {
			for _, odd := range []int{0, r.last()} {
				if r.me == odd {
					is(calls[1](), window.ErrMismatch)
				} else {
					is(calls[0](), window.ErrMismatch)
				}
			}
		}
		if ranks := r.neighbours(); r.me == 0 && len(ranks) > 1 {
			mentions(r.Node().Barrier(r.ctx), "rank 0 calls Barrier on its node, but")
		} else {
			is(r.Barrier(r.ctx), window.ErrMismatch)
		}
		check(a.Free(r.ctx))
		check(b.Free(r.ctx))
	}},
	{"one rank's failure is every rank's", func(r rank) {
		for i, want := range []error{window.ErrRange, window.ErrRange, segment.ErrNoSpace} {
			mine := int64(8)
			if r.me == r.last() {
				mine = []int64{-1, 1 << 62, 1<<40 - 1}[i]
			}
			is(failure(window.Allocate(r.ctx, r.Group, mine)), want)
		}
		is(failure(window.Allocate(r.ctx, r.Group, 8, window.WithPlacement(9))), fs.ErrInvalid)
		is(failure(window.Create(r.ctx, r.Group, nil, window.WithPlacement(segment.RequireSymmetric))), segment.ErrNotSymmetric)
		is(r.Broadcast(r.ctx, r.Size(), nil), window.ErrRange)
	}},
	{"a collective call that timed out can be resumed or passed over", func(r rank) {
		if r.Size() == 1 {
			return
		}
		w := r.allocate(8)
		// Rank 0 lets the others in only after it has timed out.
		step := int64(0)
		early := func(call func(context.Context) error) {
			step++
			if r.me != 0 {
				r.waitFor(w, 0, step)
				return
			}
			is(call(r.briefly()), context.DeadlineExceeded)
			is(call(r.briefly()), context.DeadlineExceeded)
			for rank := range r.Size() {
				must(w.Swap(r.ctx, rank, 0, step))
			}
		}
		early(r.Barrier)
		r.barrier()
		early(func(ctx context.Context) error { return failure(window.Allocate(ctx, r.Group, 16)) })
		check(r.allocate(16).Free(r.ctx))
		early(r.Barrier)
		if r.me != 0 {
			r.barrier()
		}
		check(w.Free(r.ctx))
	}},
}

// mpiScenarios come last, since .ci/mpi says how many nodes it has made.
var mpiScenarios = []scenario{
	{"MPI reports the nodes", func(r rank) {
		if want := os.Getenv("CASEMENT_TEST_NODES"); want != "" {
			equal(fmt.Sprint(r.Size()/r.Node().Size()), want)
		}
	}},
	{"MPI leaves signals to Go", func(rank) {
		if os.Getenv("PMI_SIZE") != "" { // MPICH handles this one; Open MPI leaves it to Go, which ignores it
			check(syscall.Kill(os.Getpid(), syscall.SIGUSR1))
		}
		defer func() { mentions(recover().(error), "nil pointer") }()
		var p *int
		*p = 1
	}},
	leaving(-1),
}

// leaving has one rank, counted from the end if negative, close while it holds things.
func leaving(leaver int) scenario {
	return scenario{"a rank leaves", func(r rank) {
		leaver := (leaver + r.Size()) % r.Size()
		w := r.allocate(16)
		if r.me == leaver {
			for rank := range r.Size() {
				must(w.Lock(r.ctx, rank))
			}
		}
		awaitRedelivery := holdDelivery(r, leaver)
		r.barrier()
		if r.me == leaver {
			check(w.Put(r.ctx, r.next(), 8, asBytes[int64](7)))
			check(r.Close())
			is(r.Barrier(r.ctx), segment.ErrClosed)
			is(w.Put(r.ctx, 0, 0, nil), segment.ErrClosed)
			return
		}
		for range 2 {
			err := r.Barrier(r.ctx)
			is(err, window.ErrRankDied)
			mentions(err, fmt.Sprintf("rank %d died", leaver))
		}
		equal(must(w.Lock(r.ctx, r.me)), true)
		check(w.Unlock(r.me))
		if r.prev() == leaver {
			r.waitFor(w, 8, 7)
			awaitRedelivery()
		}
		must(w.FetchAdd(r.ctx, leaver, 0, 1)) // its part is still there
	}}
}

func TestLeaving(t *testing.T) {
	for leaver := range 4 {
		simulate(t, []int{0, 0, 2, 2}, leaving(leaver))
	}
	simulate(t, []int{0, 0, 0}, leaving(0))
}

func TestFreeAndCloseWakeWaiters(t *testing.T) {
	g := must(window.Join(t.Context()))
	play(t, g, scenario{"free", func(r rank) {
		for _, end := range []struct {
			call func(*window.Window) error
			want error
		}{
			{func(w *window.Window) error { return w.Free(r.ctx) }, window.ErrFreed},
			{func(*window.Window) error { return r.Close() }, segment.ErrClosed},
		} {
			w := r.allocate(1 << 16)
			must(w.Lock(r.ctx, 0))
			waits := []func(){
				background(func() { is(failure(w.Lock(r.ctx, 0)), end.want) }),
				background(func() { is(failure(w.RLock(r.ctx, 0)), end.want) }),
				background(func() { is(failure(w.WaitUntil(r.ctx, 0, func(v int64) bool { return v != 0 })), end.want) }),
				background(func() {
					var err error
					for src := make([]byte, 1<<16); err == nil; {
						err = w.Put(r.ctx, 0, 0, src)
					}
					is(err, end.want)
				}),
			}
			time.Sleep(5 * time.Millisecond) // most likely they are asleep now; the outcome is the same if not
			check(end.call(w))
			for _, wait := range waits {
				wait()
			}
			equal(w.Local(), nil)
		}
	}})
}

func TestJoinOptionsAreDefaults(t *testing.T) {
	is(failure(window.Join(t.Context(), window.WithPlacement(-1))), fs.ErrInvalid)
	play(t, must(window.Join(t.Context(), window.WithPlacement(segment.RequireSymmetric))), scenario{"defaults", func(r rank) {
		equal(r.allocate(8).Symmetric(), true)
		equal(r.allocate(8, window.WithPlacement(segment.Anywhere)).Symmetric(), false)
		equal(must(window.Create(r.ctx, r.Group, nil)).Symmetric(), false)
	}})
}

// Simulated ranks share an address space, so no address can be free for two of them.
func TestSymmetricPlacementFails(t *testing.T) {
	simulate(t, []int{0, 0, 2}, scenario{"symmetric", func(r rank) {
		is(failure(window.Allocate(r.ctx, r.Group, 8, window.WithPlacement(segment.RequireSymmetric))), segment.ErrNotSymmetric)
		w := r.allocate(8, window.WithPlacement(segment.PreferSymmetric))
		equal(w.Symmetric(), false)
		must(w.Swap(r.ctx, r.next(), 0, 5))
		r.waitFor(w, 0, 5)
		check(w.Free(r.ctx))
	}})
}

func TestFreeGivesMemoryBack(t *testing.T) {
	simulate(t, []int{0, 0}, scenario{"free", func(r rank) {
		const size = 8 << 20
		w := r.allocate(size)
		// A second mapping of the same pages shows whether they are still there.
		twin := must(unix.MremapPtr(unsafe.Pointer(&w.Local()[0]), 0, nil, size, unix.MREMAP_MAYMOVE))
		defer func() { check(unix.MunmapPtr(twin, size)) }()
		w.Local()[size-1] = 1
		view := unsafe.Slice((*byte)(twin), size)
		equal(view[size-1], 1)
		check(w.Free(r.ctx))
		r.barrier()
		equal(view[size-1], 0)
	}})
}

func TestMetadataDoesNotGrowWithRanks(t *testing.T) {
	simulate(t, []int{0, 0, 0, 3, 3}, scenario{"metadata", func(r rank) {
		equal(r.allocate(100).SizesKept(), 0)
		equal(r.allocate(100, window.WithPageAlignment()).SizesKept(), 0)
		equal(r.allocate(int64(r.me)).SizesKept(), r.Size())
	}})
}
