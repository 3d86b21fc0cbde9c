package main

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/segment"
)

// What queues, maps and waiters cost as they grow or rest.

// backlog times a Push and a Pop by one process on a queue that always holds so many messages.
func backlog(messages uint64) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		q := words{openQueue[uint64](w.attach(), "backlog", int(messages)+queueLimit)}
		w.pin()
		q.produce(w.control, 0, messages)
		w.start()
		var n uint64
		for c := w.control; c.more(); n++ {
			must(q.Push(ctx, valueOf(0, n+messages)))
			v, err := q.Pop(ctx)
			must(err)
			check(v == valueOf(0, n), "message out of order")
		}
		w.finish(totals{ops: n})
	})
}

// committedEach reports the memory that the kernel gave the segment during grow, for each of so many items.
func committedEach(w *worker, items uint64, grow func(*segment.Segment)) {
	s := w.attach()
	before, err := s.Stats()
	must(err)
	grow(s)
	after, err := s.Stats()
	must(err)
	w.start()
	w.report(float64(after.Committed-before.Committed) / float64(items))
}

func queuedBytes(w *worker) {
	committedEach(w, million, func(s *segment.Segment) {
		words{openQueue[uint64](s, "backlog", 2*million)}.produce(w.control, 0, million)
	})
}

func skipListBytes(w *worker) {
	committedEach(w, million, func(s *segment.Segment) { populate(openSkipList(s), million, 0, 1) })
}

// mapBytes fills a map, then so many times deletes the oldest key and inserts one never seen before.
func mapBytes(entries, replacements uint64) func(*worker) {
	return func(w *worker) {
		committedEach(w, entries, func(s *segment.Segment) {
			m := openSharedMap(s)
			populate(m, entries, 0, 1)
			for i := range shrunk(replacements, w.Quick) {
				_, loaded, err := m.LoadAndDelete(2 * i)
				must(err)
				check(loaded, "a key is missing")
				m.insert(2 * (entries + i))
			}
		})
	}
}

// idleWaiter reports the share of a core that a whole process uses while it waits in Pop.
func idleWaiter(w *worker) {
	q := streamQueue[uint64](w)
	go func() {
		_, err := q.Pop(ctx)
		must(err)
		complain("Pop returned from an empty queue")
	}()
	reportIdleness(w)
}

// idleCrowd reports the share of a core that 3,000 idle attachments use, all in one process.
func idleCrowd(w *worker) {
	for range 3000 {
		openQueue[uint64](w.attach(), "idle", queueLimit)
	}
	reportIdleness(w)
}

func reportIdleness(w *worker) {
	time.Sleep(200 * time.Millisecond) // the process's start and the first spin are not idleness
	w.start()
	begin, used := now(), cpuTime()
	time.Sleep(w.Duration)
	w.report(100 * float64(cpuTime()-used) / float64(now()-begin))
}

func cpuTime() time.Duration {
	var t unix.Timespec
	must(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t))
	return time.Duration(t.Nano())
}
