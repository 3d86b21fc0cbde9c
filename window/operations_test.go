package window_test

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/casement/casement/window"
)

// operation is a scenario for a window whose parts have size bytes, all zero.
type operation struct {
	name string
	size int64
	run  func(r rank, w *window.Window)
}

func onEveryKind(operations []operation) (all []scenario) {
	for _, o := range operations {
		all = append(all, scenario{o.name + " on Allocate", func(r rank) {
			w := r.allocate(o.size)
			o.run(r, w)
			check(w.Free(r.ctx))
		}}, scenario{o.name + " on Create", func(r rank) {
			w := must(window.Create(r.ctx, r.Group, asBytes(make([]int64, o.size/8)...)))
			o.run(r, w)
			check(w.Free(r.ctx))
		}})
	}
	return all
}

const large = 2<<20 + 4096 // more than two messages

var operationScenarios = []operation{
	{"put and get", large, func(r rank, w *window.Window) {
		for _, n := range []int{0, 1, 8, 1000, large - 3} {
			check(w.Put(r.ctx, r.next(), 3, pattern(r.me, n)))
			back := make([]byte, n)
			check(w.Get(r.ctx, r.next(), 3, back)) // sees our put without a flush
			equal(back, pattern(r.me, n))
			r.barrier()
			equal(w.Local()[3:][:n], pattern(r.prev(), n))
			r.barrier()
		}
	}},
	{"a put that overlaps its source", large, func(r rank, w *window.Window) {
		const n = 1 << 20
		for _, shift := range [][2]int64{{0, 5}, {5, 0}} {
			copy(w.Local()[shift[0]:], pattern(1, n))
			check(w.Put(r.ctx, r.me, shift[1], w.Local()[shift[0]:][:n]))
			equal(w.Local()[shift[1]:][:n], pattern(1, n))
		}
	}},
	{"more puts than may be in flight", 8, func(r rank, w *window.Window) {
		for i := range int64(3000) {
			check(w.Put(r.ctx, r.next(), 0, asBytes(i)))
		}
		check(w.FlushAll(r.ctx))
		check(w.Fence(r.ctx))
		equal(words(w)[0], 2999)
	}},
	{"vectors", large, func(r rank, w *window.Window) {
		blocks := func(seed int) []window.Block {
			return []window.Block{
				{Disp: large - 5, Data: pattern(seed, 5)}, {Disp: 7}, {Disp: 100, Data: pattern(seed, 2<<20)}, {Data: pattern(seed+1, 9)},
			}
		}
		check(w.PutVector(r.ctx, r.next(), blocks(r.me)))
		check(w.Fence(r.ctx))
		for _, b := range blocks(r.prev()) {
			equal(string(w.Local()[b.Disp:][:len(b.Data)]), string(b.Data))
		}
		back := blocks(99)
		check(w.GetVector(r.ctx, r.next(), back))
		equal(back, blocks(r.me))
	}},
	{"strided_putget_indexed_shared", 4 * 8 * 16 * 8, func(r rank, w *window.Window) {
		// A patch of 2 planes of 3 rows of 5 goes to [1][2][4] of a 4×8×16 array.
		value := func(rank, z, y, x int) int64 { return int64(1 + 1000*rank + 100*z + 10*y + x) }
		var patch, back [2][3][5]int64
		var want [4][8][16]int64
		for i := range 2 * 3 * 5 {
			z, y, x := i/15, i/5%3, i%5
			patch[z][y][x], want[1+z][2+y][4+x] = value(r.me, z, y, x), value(r.prev(), z, y, x)
		}
		const corner = ((1*8+2)*16 + 4) * 8
		strides := []window.Stride{{Count: 3, Local: 5 * 8, Remote: 16 * 8}, {Count: 2, Local: 15 * 8, Remote: 128 * 8}}
		check(w.PutStrided(r.ctx, r.next(), corner, asBytes(patch[:]...), 5*8, strides...))
		check(w.Fence(r.ctx))
		equal(w.Local(), asBytes(want))
		check(w.GetStrided(r.ctx, r.next(), corner, asBytes(back[:]...), 5*8, strides...))
		equal(back, patch)
		check(w.PutStrided(r.ctx, r.next(), 0, nil, 8, window.Stride{Count: 0, Local: 8, Remote: 8}))
	}},
	{"accumulate", 48, func(r rank, w *window.Window) {
		n := int64(r.Size())
		for range 50 {
			for i, op := range []window.Op{window.Sum, window.Min, window.Max} {
				v := []int64{3, -int64(r.me) - 1, int64(r.me) + 1}[i]
				check(window.Accumulate(r.ctx, w, r.last(), int64(8*i), []int64{v}, op))
				check(window.Accumulate(r.ctx, w, r.last(), int64(24+8*i), []float64{float64(v) / 2}, op))
			}
		}
		check(w.Fence(r.ctx))
		if r.me == r.last() {
			equal(words(w)[:3], []int64{150 * n, -n, n})
			equal(must(window.View[float64](w.Local()))[3:], []float64{float64(75 * n), float64(-n) / 2, float64(n) / 2})
		}
	}},
	{"a long accumulate", 1<<20 + 64, func(r rank, w *window.Window) {
		ones := slices.Repeat([]int64{1}, len(words(w)))
		check(window.Accumulate(r.ctx, w, r.next(), 0, ones, window.Sum))
		check(w.Fence(r.ctx))
		equal(w.Local(), asBytes(ones...))
	}},
	{"near and far atomics on one word", 8, func(r rank, w *window.Window) {
		// Every number is drawn once, while the owner keeps adding and taking away.
		const each = 100
		numbers := make([]int64, 2*each)
		wait := background(func() {
			for i := range each {
				numbers[i] = must(w.FetchAdd(r.ctx, 0, 0, 1)) % (1 << 32)
			}
		})
		for i, guess := each, int64(0); i < 2*each; {
			found := must(w.CompareAndSwap(r.ctx, 0, 0, guess, guess+1))
			if found == guess {
				numbers[i] = found % (1 << 32)
				i++
			}
			guess = found
			for k := 0; r.me == 0 && k < 200; k++ {
				must(w.FetchAdd(r.ctx, 0, 0, 1<<32))
				must(w.FetchAdd(r.ctx, 0, 0, -1<<32))
			}
		}
		wait()
		all := must(window.View[int64](slices.Concat(must(r.AllGather(r.ctx, asBytes(numbers...)))...)))
		slices.Sort(all)
		for i, number := range all {
			equal(number, int64(i))
		}
	}},
	{"a rank is served while it computes or sleeps", 16, func(r rank, w *window.Window) {
		for i, pause := range []time.Duration{0, time.Millisecond} {
			must(w.FetchAdd(r.ctx, 0, int64(8*i), 1))
			for r.me == 0 && atomic.LoadInt64(&words(w)[i]) < int64(r.Size()) {
				check(r.ctx.Err())
				time.Sleep(pause)
			}
			r.barrier()
		}
	}},
	{"waiters on several words", 64, func(r rank, w *window.Window) {
		var waits []func()
		for i := range int64(8) {
			waits = append(waits, background(func() { r.waitFor(w, 8*i, i+1) }))
		}
		time.Sleep(2 * time.Millisecond) // most likely they are asleep now; the outcome is the same if not
		for i := range int64(8) {
			check(w.Put(r.ctx, r.next(), 8*i, asBytes(i+1)))
		}
		check(w.Flush(r.ctx, r.next()))
		for _, wait := range waits {
			wait()
		}
	}},
	{"wait until", 16, func(r rank, w *window.Window) {
		is(failure(w.WaitUntil(r.briefly(), 0, func(int64) bool { return false })), context.DeadlineExceeded)
		for lap := int64(1); lap <= 20; lap++ {
			if r.me != 0 {
				r.waitFor(w, 0, lap)
				equal(words(w)[1], -lap)
			}
			check(w.Put(r.ctx, r.next(), 8, asBytes(-lap)))
			must(w.Swap(r.ctx, r.next(), 0, lap))
			if r.me == 0 {
				r.waitFor(w, 0, lap)
			}
		}
	}},
	{"locks", 16, func(r rank, w *window.Window) {
		const each = 25
		target := r.last()
		work := func() {
			for range each {
				pair := make([]int64, 2)
				equal(must(w.Lock(r.ctx, target)), false)
				check(w.Get(r.ctx, target, 0, asBytes(pair...)))
				check(w.Put(r.ctx, target, 0, asBytes(pair[0]+1)))
				check(w.Put(r.ctx, target, 8, asBytes(pair[1]+1)))
				check(w.Unlock(target))

				must(w.RLock(r.ctx, target))
				check(w.Get(r.ctx, target, 0, asBytes(pair[:1]...)))
				check(w.Get(r.ctx, target, 8, asBytes(pair[1:]...)))
				equal(pair[0], pair[1])
				check(w.RUnlock(target))
			}
		}
		wait := background(work)
		work()
		wait()
		r.barrier()
		equal(must(w.FetchAdd(r.ctx, target, 0, 0)), int64(2*each*r.Size()))

		must(w.RLock(r.ctx, target)) // everybody at once
		r.barrier()
		is(failure(w.Lock(r.briefly(), target)), context.DeadlineExceeded)
		is(w.Unlock(target), window.ErrNotLocked)
		check(w.RUnlock(target))
		is(w.RUnlock(target), window.ErrNotLocked)
		must(w.Lock(r.ctx, target)) // the waiter that gave up has left nothing behind
		check(w.Unlock(target))
	}},
	{"linked_list", listSize, func(r rank, w *window.Window) { appendAll(r, w, appendByCAS) }},
	{"linked_list_fop", listSize, func(r rank, w *window.Window) { appendAll(r, w, appendBySwap) }},
	{"linked_list_lockall", listSize, func(r rank, w *window.Window) {
		for rank := range r.Size() {
			must(w.RLock(r.ctx, rank))
		}
		appendAll(r, w, appendByCAS)
		for rank := range r.Size() {
			check(w.RUnlock(rank))
		}
	}},
	{"mutex_bench", 32, func(r rank, w *window.Window) {
		// A queue lock: each waiter waits on a word of its own.
		const last, successor, blocked, count, each = 0, 8, 16, 24, 40
		me := int64(r.me + 1)
		for range each {
			must(w.Swap(r.ctx, r.me, successor, 0))
			must(w.Swap(r.ctx, r.me, blocked, 1))
			before := must(w.Swap(r.ctx, 0, last, me))
			if before != 0 {
				must(w.Swap(r.ctx, int(before-1), successor, me))
				r.waitFor(w, blocked, 0)
			}
			n := []int64{0}
			check(w.Get(r.ctx, r.last(), count, asBytes(n...)))
			check(w.Put(r.ctx, r.last(), count, asBytes(n[0]+1)))
			check(w.Flush(r.ctx, r.last()))
			if must(w.CompareAndSwap(r.ctx, 0, last, me, 0)) != me {
				after := must(w.WaitUntil(r.ctx, successor, func(v int64) bool { return v != 0 }))
				must(w.Swap(r.ctx, int(after-1), blocked, 0))
			}
		}
		r.barrier()
		equal(must(w.FetchAdd(r.ctx, r.last(), count, 0)), int64(each*r.Size()))
	}},
	{"bad input", 64, func(r rank, w *window.Window) {
		ones := slices.Repeat([]byte{1}, 16)
		for _, rank := range []int{r.me, r.next(), r.last()} {
			for _, disp := range []int64{-8, 64, math.MaxInt64 - 7, math.MinInt64} {
				everyOperation(r, w, rank, disp, window.ErrRange)
			}
			is(w.Put(r.ctx, rank, 49, ones), window.ErrRange)
			is(w.PutVector(r.ctx, rank, []window.Block{{Data: ones}, {Disp: 60, Data: ones}}), window.ErrRange)
			for _, s := range [][3]int64{{2, 8, 57}, {3, 8, 8}, {-1, 8, 8}, {2, 8, -8}, {1<<62 + 1, 0, 4}, {2, 0, math.MaxInt64}} {
				is(w.PutStrided(r.ctx, rank, 0, ones, 8, window.Stride{Count: int(s[0]), Local: s[1], Remote: s[2]}), window.ErrRange)
			}
			is(w.PutStrided(r.ctx, rank, 0, ones, -1), window.ErrRange)
			is(failure(w.FetchAdd(r.ctx, rank, 4, 1)), window.ErrMisaligned)
			is(window.Accumulate(r.ctx, w, rank, 4, []float64{1}, window.Sum), window.ErrMisaligned)
			is(window.Accumulate(r.ctx, w, rank, 0, []float64{1}, 3), fs.ErrInvalid)
		}
		for _, rank := range []int{-1, r.Size()} {
			everyOperation(r, w, rank, 0, window.ErrRange)
			everySynchronisation(r, w, rank, window.ErrRange)
		}
		is(failure(w.WaitUntil(r.ctx, 4, func(int64) bool { return true })), window.ErrMisaligned)
		is(failure(w.WaitUntil(r.ctx, 64, func(int64) bool { return true })), window.ErrRange)
		is(failure(window.Ptr[int64](0).Get(r.ctx, w)), window.ErrRange)
		check(w.Fence(r.ctx))
		equal(w.Local(), make([]byte, 64))

		freed := r.allocate(64)
		check(freed.Free(r.ctx))
		everyOperation(r, freed, r.next(), 0, window.ErrFreed)
		everySynchronisation(r, freed, r.next(), window.ErrFreed)
		is(failure(freed.WaitUntil(r.ctx, 0, func(int64) bool { return true })), window.ErrFreed)
		for _, call := range []func(context.Context) error{freed.FlushAll, freed.Fence, freed.Free} {
			is(call(r.ctx), window.ErrFreed)
		}
	}},
}

func everyOperation(r rank, w *window.Window, rank int, disp int64, want error) {
	word := asBytes[int64](1)
	blocks := []window.Block{{Disp: disp, Data: word}}
	for _, err := range []error{
		w.Put(r.ctx, rank, disp, word), w.Get(r.ctx, rank, disp, word),
		w.PutVector(r.ctx, rank, blocks), w.GetVector(r.ctx, rank, blocks),
		w.PutStrided(r.ctx, rank, disp, word, 8), w.GetStrided(r.ctx, rank, disp, word, 8),
		failure(w.FetchAdd(r.ctx, rank, disp, 1)), failure(w.Swap(r.ctx, rank, disp, 1)),
		failure(w.CompareAndSwap(r.ctx, rank, disp, 0, 1)), window.Accumulate(r.ctx, w, rank, disp, []int64{1}, window.Max),
		failure(window.At[int64](w, rank, disp)),
	} {
		is(err, want)
	}
}

func everySynchronisation(r rank, w *window.Window, rank int, want error) {
	for _, err := range []error{
		w.Flush(r.ctx, rank), failure(w.Lock(r.ctx, rank)), failure(w.RLock(r.ctx, rank)), w.Unlock(rank), w.RUnlock(rank),
	} {
		is(err, want)
	}
}

type element struct {
	Value int64
	Next  window.Ptr[element]
}

// Element 0 of rank 0 is the head. The last word of the last rank may point to the last element.
const (
	listLength  = 30
	elementSize = int64(unsafe.Sizeof(element{}))
	listSize    = (listLength + 2) * elementSize
)

func nextOf(p window.Ptr[element]) window.Ptr[window.Ptr[element]] {
	return window.Field[window.Ptr[element]](p, unsafe.Offsetof(element{}.Next))
}

func appendByCAS(r rank, w *window.Window, from, added window.Ptr[element]) {
	for !from.IsNil() {
		from = must(window.CompareAndSwapPtr(r.ctx, w, nextOf(from), 0, added))
	}
}

func appendBySwap(r rank, w *window.Window, _, added window.Ptr[element]) {
	head := must(window.At[element](w, 0, 0))
	last := must(window.At[window.Ptr[element]](w, r.last(), listSize-8))
	before := cmp.Or(must(window.SwapPtr(r.ctx, w, last, added)), head)
	equal(must(window.SwapPtr(r.ctx, w, nextOf(before), added)), 0)
}

func appendAll(r rank, w *window.Window, add func(r rank, w *window.Window, from, added window.Ptr[element])) {
	head := must(window.At[element](w, 0, 0))
	for i, from := int64(1), head; i <= listLength; i++ {
		p := must(window.At[element](w, r.me, i*elementSize))
		check(p.Put(r.ctx, w, element{Value: i}))
		add(r, w, from, p)
		from = p
	}
	check(w.Fence(r.ctx))
	seen := make([]int64, r.Size())
	for p := must(window.LoadPtr(r.ctx, w, nextOf(head))); !p.IsNil(); {
		e := must(p.Get(r.ctx, w))
		seen[p.Rank()]++
		equal(e.Value, seen[p.Rank()])
		p = e.Next
	}
	equal(seen, slices.Repeat([]int64{listLength}, r.Size()))
}
