//go:build !sim

package node

import (
	"context"
	"testing"
	"unsafe"

	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/rma"
)

// allocate returns each member's view of a window with parts of the given sizes.
func allocate(t *testing.T, sizes ...int64) (regions []*Region) {
	for _, a := range join(t, len(sizes)) {
		plan := a.Plan(sizes, 1)
		env.OK(t, a.Commit(plan))
		r := env.Must(a.Map(plan, 0, nil))
		t.Cleanup(func() {
			if r.life.Err() == nil {
				r.Release()
			}
		})
		regions = append(regions, r)
	}
	return regions
}

func part(r *Region, i int) []byte {
	mem, _ := r.Part(i)
	return mem
}

func TestFastPathFindsTheSameBytes(t *testing.T) {
	for _, sizes := range [][]int64{{16, 16}, {24, 16}} {
		all := allocate(t, sizes...)
		r := all[0]
		r.EnableFastPath(5)
		for rank, want := range map[int]bool{4: false, 5: true, 6: true, 7: false} {
			_, covered := r.Index(rank)
			env.Equal(t, "covered", covered, want)
		}
		copy(part(all[1], 1)[8:], "its word")
		env.Equal(t, "the word", string(r.Bytes8(1, 8)[:]), "its word")
		env.Equal(t, "past the end", r.Bytes8(1, 9), nil)
		env.Equal(t, "before the start", r.Bytes8(1, -1), nil)
		r.Disable()
		_, covered := r.Index(5)
		env.Equal(t, "covered after Disable", covered, false)
	}
}

func TestLastReleaseGivesTheMemoryBack(t *testing.T) {
	all := allocate(t, env.MiB, env.MiB, env.MiB)
	committed := func() int64 {
		_, n, err := all[0].arena.file.Size()
		env.OK(t, err)
		return n
	}
	before, stale := committed(), part(all[0], 0)
	stale[0] = 7
	all[0].Release()
	env.Equal(t, "a released part, to its owner", stale[0], 0)
	env.Equal(t, "a released part, to another", part(all[1], 0)[0], 7)
	kill(all[2].arena)
	all[1].Release()
	if after := committed(); after > before-3*env.MiB {
		t.Errorf("%d of %d bytes are still committed", after, before)
	}
}

func TestWaiterSaysWhichWordItSleepsOn(t *testing.T) {
	all := allocate(t, 16, 16)
	waiter, writer := all[0], all[1]
	ctx := env.Context(t)
	ended := env.Go(func() error {
		return env.Err(waiter.Await(ctx, ctx, rma.Word(part(waiter, 0), 8), 8, func(v int64) bool { return v == 3 }))
	})
	c := &writer.controls[0]
	env.Eventually(t, "it watches the word", func() bool { return c.watched.Load() == 8+1 })
	env.Equal(t, "the writer's slowFlush", *writer.SlowFlush, ^uint64(0))
	rma.Word(part(writer, 0), 8).Store(3)
	writer.NotifyChange(0)
	env.OK(t, ended())
	env.Equal(t, "watched afterwards", c.watched.Load(), 0)
}

// hold is that of the rank that has the member's index.
func hold(r *Region, shared bool) Hold { return Hold{r.arena.self, shared} }

const exclusive, shared = false, true

func mustLock(t *testing.T, r *Region, shared bool) (ownerDied bool) {
	t.Helper()
	ownerDied, err := r.Lock(env.Context(t), t.Context(), 0, hold(r, shared))
	env.OK(t, err)
	return ownerDied
}

func mustWait(t *testing.T, r *Region, shared bool) {
	t.Helper()
	env.Is(t, env.Err(r.Lock(expired(), t.Context(), 0, hold(r, shared))), context.Canceled)
}

func TestWriterExcludesEverybody(t *testing.T) {
	all := allocate(t, 0, 0)
	mustLock(t, all[0], exclusive)
	for _, r := range all {
		mustWait(t, r, exclusive)
		mustWait(t, r, shared)
	}
	env.Is(t, all[1].Unlock(0, hold(all[1], exclusive)), message.ErrNotLocked)
	env.Is(t, all[0].Unlock(0, hold(all[0], shared)), message.ErrNotLocked)
	env.OK(t, all[0].Unlock(0, hold(all[0], exclusive)))
	env.Equal(t, "ownerDied", mustLock(t, all[1], exclusive), false)
}

func TestWriterWaitsForTheLastReader(t *testing.T) {
	all := allocate(t, 0, 0)
	mustLock(t, all[0], shared)
	mustWait(t, all[1], exclusive)
	mustLock(t, all[0], shared) // the writer that gave up has left the writer word free
	env.OK(t, all[0].Unlock(0, hold(all[0], shared)))
	mustWait(t, all[1], exclusive)
	env.OK(t, all[0].Unlock(0, hold(all[0], shared)))
	mustLock(t, all[1], exclusive)
}

func TestLockOfTheDeadPassesOn(t *testing.T) {
	for name, die := range map[string]func(*Region){
		"killed":    func(r *Region) { kill(r.arena) },
		"abandoned": func(r *Region) { r.Abandon(r.arena.self) },
	} {
		t.Run(name, func(t *testing.T) {
			all := allocate(t, 0, 0, 0)
			mustLock(t, all[0], shared)
			die(all[0])
			env.Equal(t, "ownerDied after a reader", mustLock(t, all[1], exclusive), false)
			die(all[1])
			r := all[2]
			for i, mode := range []bool{shared, exclusive, exclusive} {
				env.Equal(t, "ownerDied until a writer unlocks", mustLock(t, r, mode), i < 2)
				env.OK(t, r.Unlock(0, hold(r, mode)))
			}
		})
	}
}

func TestLockWaitEndsWithItsWindow(t *testing.T) {
	all := allocate(t, 0, 0)
	mustLock(t, all[0], exclusive)
	r := all[1]
	env.Is(t, env.Err(r.Lock(env.Context(t), expired(), 0, hold(r, exclusive))), context.Canceled)
	r.Release()
	env.Is(t, env.Err(r.Lock(env.Context(t), t.Context(), 0, hold(r, exclusive))), message.ErrFreed)
}

func TestOnlyAChangeOfTheWatchedWordNotifies(t *testing.T) {
	r := allocate(t, 16)[0]
	// A waiter that is about to sleep sets the eventcount's low bit, and a notification clears it.
	c := &r.controls[0]
	eventcount := (*shm.Counter)(unsafe.Pointer(&c.changed))
	eventcount.Store(1)
	r.watch(c, 8+1)
	for _, disp := range []int64{0, 8} {
		rma.Word(part(r, 0), disp).Store(3)
		r.NotifyChange(0)
		env.Equal(t, "notified", eventcount.Load() != 1, disp == 8)
	}
}
