package main

import (
	"context"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
)

// A waitKind opens the object of a name, and returns a call that waits on it for ever.
type waitKind func(s *segment.Segment, name string) (wait func() error)

func init() {
	anyOf := func(report func(*worker)) measurer {
		return longer(10, newWorkerGroup(1, func(w *worker) { awaitAnyOf(w, 1000); report(w) }).figure)
	}
	rows := []row{
		bounded("any-1000-idle", percent, anyOf(reportIdleness), 2),
		bounded("any-1000-threads", threads, anyOf(reportThreads), 32),
	}
	for _, k := range []struct {
		name string
		kind waitKind
	}{
		{"pop", waitInPop}, {"push", waitInPush}, {"next", waitInNext}, {"compute", waitInLoadOrCompute},
		{"permit", waitInAcquire}, {"mutex", waitInLock}, {"event", waitInEvent},
	} {
		idle := func(c crowd) measurer { return longer(10, newWorkerGroup(1, c.idleness).figure) }
		start := func(c crowd) measurer { return newWorkerGroup(1, c.startingCost).figure }
		rows = append(rows,
			bounded(k.name+"-5000-start", microseconds, start(crowd{k.kind, 1, 1, 5000}), 40e3),
			bounded(k.name+"-20000-start", microseconds, start(crowd{k.kind, 1, 1, 20_000}), 40e3),
			bounded(k.name+"-handles-idle", percent, idle(crowd{k.kind, 1, 10_000, 1}), 2),
			bounded(k.name+"-objects-idle", percent, idle(crowd{k.kind, 1000, 1, 1}), 2))
	}
	for _, pairs := range []int{16, 256, 2000} {
		rows = append(rows, versus("replies-"+strconv.Itoa(pairs), nanoseconds, conversations(pairs).cost, "1 pair", conversations(1).cost).local())
	}
	addSuite(suite{name: "waiting", order: 2, rows: rows})
}

var threads = unit{"threads", 1, lower}

// A crowd is goroutines that wait: so many on each handle, of so many on each object.
type crowd struct {
	kind                         waitKind
	objects, handles, goroutines int
}

// open returns one call for each goroutine.
func (c crowd) open(w *worker) (waits []func() error) {
	s := w.attach()
	for object := range shrunkCount(w, c.objects) {
		for range shrunkCount(w, c.handles) {
			wait := c.kind(s, strconv.Itoa(object))
			for range shrunkCount(w, c.goroutines) {
				waits = append(waits, wait)
			}
		}
	}
	return waits
}

func shrunkCount(w *worker, n int) int {
	if w.Quick {
		return min(n, 100)
	}
	return n
}

// startWaiting returns when the process has calmed down, or after some seconds.
func startWaiting(waits ...func() error) {
	const window = 30 * time.Millisecond
	for _, wait := range waits {
		go func() {
			must(wait())
			complain("a wait has ended")
		}()
	}
	for range 200 {
		used := cpuTime()
		time.Sleep(window)
		if cpuTime()-used < window/10 {
			return
		}
	}
}

// startingCost reports the CPU time that it takes, for each goroutine, until all sleep.
func (c crowd) startingCost(w *worker) {
	waits := c.open(w)
	w.start()
	used := cpuTime()
	startWaiting(waits...)
	w.report(float64(cpuTime()-used) / float64(len(waits)))
}

func (c crowd) idleness(w *worker) {
	startWaiting(c.open(w)...)
	reportIdleness(w)
}

func awaitAnyOf(w *worker, n int) {
	s, queues := w.attach(), make([]*queue.Queue[uint64], shrunkCount(w, n))
	for i := range queues {
		queues[i] = openQueue[uint64](s, strconv.Itoa(i), queueLimit)
	}
	startWaiting(func() error {
		_, _, err := queue.ReceiveAny(ctx, queues...)
		return err
	})
}

func reportThreads(w *worker) {
	w.start()
	w.report(float64(pprof.Lookup("threadcreate").Count()))
}

func orFatal[T any](v T, err error) T {
	must(err)
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func waitInPop(s *segment.Segment, name string) func() error {
	q := openQueue[uint64](s, name, 1)
	return func() error { return errorOf(q.Pop(ctx)) }
}

func waitInPush(s *segment.Segment, name string) func() error {
	q := openQueue[uint64](s, name, 1)
	_ = q.TryPush(1) // or else it is full already
	return func() error { return q.Push(ctx, 1) }
}

func waitInNext(s *segment.Segment, name string) func() error {
	t := orFatal(topic.Open[uint64](s, name))
	return func() error {
		_, _, err := orFatal(t.Subscribe(topic.Upcoming)).Next(ctx)
		return err
	}
}

// The first to call it computes for ever, and the others wait.
func waitInLoadOrCompute(s *segment.Segment, name string) func() error {
	c := orFatal(cache.Open[int, int](s, name, 1<<20, cache.WithComputeTimeout(time.Hour)))
	compute := func(context.Context) (int, time.Duration, error) { select {} }
	go func() { must(errorOf(c.LoadOrCompute(ctx, 0, compute))) }()
	return func() error { return errorOf(c.LoadOrCompute(ctx, 0, compute)) }
}

func waitInAcquire(s *segment.Segment, name string) func() error {
	m := orFatal(sync.OpenSemaphore(s, name, 1))
	orFatal(m.TryAcquire())
	return func() error { return errorOf(m.Acquire(ctx)) }
}

func waitInLock(s *segment.Segment, name string) func() error {
	m := orFatal(offptr.Named[sync.Mutex](s, name, nil)).Deref(s)
	_, _, err := m.TryLock(s)
	must(err)
	return func() error { return errorOf(m.Lock(ctx, s)) }
}

func waitInEvent(s *segment.Segment, name string) func() error {
	e := orFatal(offptr.Named[sync.Event](s, name, nil)).Deref(s)
	return func() error { return e.Wait(ctx, s, func() bool { return false }) }
}

// conversations times round trips between two processes, by pairs of goroutines that each have two queues of their own.
func conversations(pairs int) workerGroup {
	return newWorkerGroup(2, func(w *worker) {
		s, conns := w.attach(), make([]queueConn, pairs)
		for i := range conns {
			name := func(side int) string { return strconv.Itoa(2*i + side) }
			conns[i] = queueConn{openQueue[uint64](s, name(w.Index), 16), openQueue[uint64](s, name(1-w.Index), 16)}
		}
		w.start()
		defer w.finish(totals{})
		w.together(pairs, func(i int) (t totals) {
			l := conns[i]
			if w.Index == 1 {
				for v := l.receive(); v != 0; v = l.receive() {
					l.send(v)
				}
				return t
			}
			for ; w.more(); t.ops++ {
				l.send(1)
				l.receive()
			}
			l.send(0)
			return t
		})
	})
}
