package sync

// Between spinning and sleeping, a waiter yields its thread to other goroutines, or its core to
// other processes.
//
//   - The thread. A goroutine in a futex wait counts against GOMAXPROCS until the runtime's monitor
//     notices, which takes tens of microseconds or more. runtime.Gosched lets other goroutines run at once.
//     But if none is runnable it wakes an idle thread to look for work, so the waiter asks the runtime first.
//   - The core. sched_yield takes under a microsecond on an idle core, and is the quickest way to
//     the other side if that side shares the core.
//
// Whoever is yielded to may be busy, and keep the thread or the core for a whole time slice, whereas a sleeper that is
// woken runs at once. So yields are timed, and suspended while they are slow. The whole process shares these timings,
// since it is the machine that is busy. No wake-up depends on them.

import (
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/sys"
)

// The time slices of Linux and of Go are longer than these limits.
var (
	coreYields   = yieldBackoff{slow: 500 * time.Microsecond}
	threadYields = yieldBackoff{slow: 5 * time.Millisecond}
)

// yield makes the nth yield of a wait. It reports false if it is better to sleep.
func (w *Waiter) yield(nth int) bool {
	const timeOneIn = 8 // the clock would add a tenth to a round trip on one core
	const coreEvery = 4 // the other goroutines may be waiting too, for a process that needs this core
	if w.Queue.pace != nil {
		return yieldInProcess(nth)
	}
	if w.turns >= maxTurns {
		return false
	}
	if nth == 1 && !coreYields.isWary() && !runQueue.wasInUse() && rand.N(timeOneIn) != 0 {
		sys.Yield()
		return true
	}
	t := now()
	if nth == yields && runQueue.isInUse(t) {
		w.extraYields = w.Queue.yielding.worth(maxExtraYields)
		w.wasShortOfThreads = true
	}
	if nth%coreEvery == 0 && w.yieldCore(t) {
		return true
	}
	w.skippedYields = !w.yieldThread(t) && !w.yieldCore(t)
	return !w.skippedYields
}

// yieldCore yields the core. It reports false if such yields are suspended.
func (w *Waiter) yieldCore(t uptime) bool {
	if w.Queue.streaming.Load() {
		sys.Yield()
		return true
	}
	if !coreYields.allows(t) {
		return false
	}
	sys.Yield()
	coreYields.record(t, now()-t)
	return true
}

// maxTurns is how many yields of the thread, by any waiter, a wait outlasts before it sleeps: some milliseconds' worth.
// Thousands of waiters that start together would otherwise yield only to each other, hundreds of times each.
const maxTurns = 16384

// threadYieldCount is how many yields of the thread the process has made.
var threadYieldCount atomic.Int64

// yieldThread yields the thread. It reports false if nobody wants the thread, or such yields are suspended.
func (w *Waiter) yieldThread(t uptime) bool {
	if !threadYields.allows(t) || !runQueue.hasGoroutines(t) {
		return false
	}
	ours := threadYieldCount.Add(1)
	runtime.Gosched()
	turns := threadYieldCount.Load() - ours + 1 // a long line of other waiters is not one busy goroutine
	w.turns += turns
	threadYields.record(t, (now()-t)/time.Duration(turns))
	return true
}

// A runQueueMonitor knows whether goroutines are waiting for a thread.
type runQueueMonitor struct {
	askedAt atomic.Int64 // the uptime at which it last asked the runtime
	foundAt atomic.Int64 // the uptime at which goroutines were last found waiting; zero once that is long ago

	asking sync.Mutex // guards length
	length [1]metrics.Sample
}

var runQueue = runQueueMonitor{length: [...]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}}

// wasInUse is what isInUse last said.
func (r *runQueueMonitor) wasInUse() bool { return r.foundAt.Load() != 0 }

// isInUse reports whether goroutines have had to wait lately.
func (r *runQueueMonitor) isInUse(t uptime) bool {
	const lately = 5 * time.Millisecond
	found := r.foundAt.Load()
	if found != 0 && t-uptime(found) > lately {
		r.foundAt.CompareAndSwap(found, 0)
	}
	return r.wasInUse()
}

// hasGoroutines reports whether any goroutines are waiting now. Asking the runtime takes as long as a yield, so while
// the answer is no it seldom asks.
func (r *runQueueMonitor) hasGoroutines(t uptime) bool {
	const seldom = 200 * time.Microsecond
	isInUse := r.isInUse(t)
	if !isInUse && t-uptime(r.askedAt.Load()) < seldom {
		return false
	}
	if !r.asking.TryLock() {
		return isInUse
	}
	defer r.asking.Unlock()
	r.askedAt.Store(int64(t))
	metrics.Read(r.length[:])
	if r.length[0].Value.Uint64() == 0 {
		return false
	}
	r.foundAt.Store(int64(t))
	return true
}
