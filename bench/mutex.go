package main

import (
	"time"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

type guarded struct {
	Mutex   sync.Mutex
	Counter uint64
}

func openGuarded(w *worker) (*segment.Segment, *guarded) {
	s := w.attach()
	p, err := offptr.Named[guarded](s, "guarded", nil)
	must(err)
	return s, p.Deref(s)
}

// lockAndCount is the workload of peers/mutex.cc.
func lockAndCount(w *worker) {
	s, g := openGuarded(w)
	w.pin()
	w.start()
	var n uint64
	for c := w.control; c.more(); n++ {
		ownerDied, err := g.Mutex.Lock(ctx, s)
		must(err)
		check(!ownerDied, "a live owner was taken for dead")
		g.Counter++
		must(g.Mutex.Unlock(s))
	}
	w.finish(totals{ops: n, count: n})
	if w.Index == 0 {
		w.add(totals{count: -g.Counter})
	}
}

// acquireAndCount is lockAndCount with a semaphore of one permit.
func acquireAndCount(w *worker) {
	s, g := openGuarded(w)
	semaphore, err := sync.OpenSemaphore(s, "semaphore", 1)
	must(err)
	w.pin()
	w.start()
	var n uint64
	for c := w.control; c.more(); n++ {
		permit, err := semaphore.Acquire(ctx)
		must(err)
		g.Counter++
		must(permit.Release())
	}
	w.finish(totals{ops: n, count: n})
	if w.Index == 0 {
		w.add(totals{count: -g.Counter})
	}
}

// waitBesideHog reports the 95th percentile of one worker's waits for a mutex that the
// other holds for 200 µs at a time, and takes again at once.
func waitBesideHog(w *worker) {
	const hold = 200 * time.Microsecond
	s, g := openGuarded(w)
	isHog := w.Index == 0
	w.pin()
	w.start()
	var waits []float64
	for c := w.control; c.more() || len(waits) == 0; {
		begin := now()
		_, err := g.Mutex.Lock(ctx, s)
		must(err)
		locked := now()
		waits = append(waits, float64(locked-begin))
		for isHog && now()-locked < hold {
			relax(0)
		}
		must(g.Mutex.Unlock(s))
		if !isHog {
			time.Sleep(time.Millisecond)
		}
	}
	if isHog {
		w.finish(totals{})
		return
	}
	w.report(quantile(waits, 0.95))
}
