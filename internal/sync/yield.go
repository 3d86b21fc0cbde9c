package sync

// Between spinning and sleeping, a waiter offers its thread to other goroutines, and its core to
// other processes.
//
//   - The thread. A goroutine in a futex wait counts against GOMAXPROCS until the runtime's monitor
//     notices, which takes tens of microseconds or more. runtime.Gosched lets others run at once. But
//     if there are none it wakes an idle thread to look for some, so the waiter asks the runtime first.
//   - The core. sched_yield takes under a microsecond on an idle core, and is the quickest way to
//     the other side if that shares the core.
//
// Whoever takes either offer may be busy, and keep what it gets for a whole time slice, whereas a
// sleeper that is woken would have run at once. So the offers are timed, and suspended while they are slow.
// All of this state is hints, and one for the process, since it is the machine that is busy.

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/sys"
)

// uptime is the time since the process started.
type uptime = time.Duration

func now() uptime { return time.Since(processStart) }

// A breaker suspends an offer that has been slow twice in a short while. Once may be an accident.
type breaker struct {
	resumeAt   atomic.Int64 // an uptime
	suspension atomic.Int64 // the time.Duration of the next
	wary       atomic.Int32 // how many more quick offers it takes to forget a slow one
}

func (b *breaker) allows(t uptime) bool { return t >= uptime(b.resumeAt.Load()) }

// record follows an offer. The suspensions grow, until retrying wastes under 1% of the time.
func (b *breaker) record(began, ended uptime, slow time.Duration) {
	const quickToForget, growth, longest = 32, 8, 1024
	if ended-began < slow {
		if b.wary.Load() > 0 {
			b.wary.Add(-1)
		}
		return
	}
	if !b.allows(ended) { // the same delay has hit another goroutine
		return
	}
	if b.wary.Swap(quickToForget) <= 0 {
		b.suspension.Store(0)
		return
	}
	suspension := min(max(growth*time.Duration(b.suspension.Load()), 64*slow), longest*slow)
	b.suspension.Store(int64(suspension))
	b.resumeAt.Store(int64(ended + suspension))
}

var coreOffers breaker

// offerCore reports false if such offers are suspended.
func offerCore(t uptime) bool {
	const slow = 500 * time.Microsecond // Linux's time slices are longer
	if !coreOffers.allows(t) {
		return false
	}
	sys.Yield()
	coreOffers.record(t, now(), slow)
	return true
}

var threadOffers struct {
	breaker
	count   atomic.Int64 // of those made
	lastAt  atomic.Int64 // the uptime of the last
	askedAt atomic.Int64 // and of the last question to the runtime

	asking   sync.Mutex // guards runnable
	runnable [1]metrics.Sample
}

// isShortOfThreads reports whether goroutines have had to wait for a thread lately.
func isShortOfThreads(t uptime) bool {
	const lately = 5 * time.Millisecond
	last := uptime(threadOffers.lastAt.Load())
	return last != 0 && t-last < lately
}

// offerThread reports false if nobody wants the thread, or such offers are suspended.
func offerThread(t uptime) bool {
	const slow = 5 * time.Millisecond // Go's time slices are longer
	o := &threadOffers
	if !o.allows(t) || !hasRunnableGoroutines(t) {
		return false
	}
	o.lastAt.Store(int64(t))
	before := o.count.Add(1)
	runtime.Gosched()
	turns := time.Duration(o.count.Load() - before + 1) // a long line of other waiters is not one busy goroutine
	o.record(t, t+(now()-t)/turns, slow)
	return true
}

// hasRunnableGoroutines takes about as long as a sched_yield, so while the answer is no it seldom asks.
func hasRunnableGoroutines(t uptime) bool {
	const seldom = 200 * time.Microsecond
	o := &threadOffers
	isShort := isShortOfThreads(t)
	if !isShort && t-uptime(o.askedAt.Load()) < seldom {
		return false
	}
	if !o.asking.TryLock() {
		return isShort
	}
	defer o.asking.Unlock()
	o.askedAt.Store(int64(t))
	o.runnable[0].Name = "/sched/goroutines/runnable:goroutines"
	metrics.Read(o.runnable[:])
	return o.runnable[0].Value.Uint64() > 0
}
