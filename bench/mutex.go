package main

import (
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/sync"
)

// lockAndCount is the workload of peers/mutex.cc.
func lockAndCount(w *worker) {
	type guarded struct {
		Mutex   sync.Mutex
		Counter uint64
	}
	s := w.attach()
	p, err := offptr.Named[guarded](s, "guarded", nil)
	must(err)
	g := p.Deref(s)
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
