package main

import (
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
)

// Two workers add to the value of one key. It has neighbours, which an update may have to copy.

const counterKeys, hotKey = 1024, 512

// A counter adds to the value of a key, and returns the sum. The cost of the indirect call is the same for all.
type counter func(key, delta uint64) uint64

func counterRow(name string, open func(*segment.Segment) counter) row {
	ours := newWorkerGroup(2, func(w *worker) {
		add := open(w.attach()).withKeys()
		w.pin()
		w.start()
		w.finish(add.run(w.control))
		if w.Index == 0 {
			w.add(add.contents())
		}
	})
	theirs := newWorkerGroup(1, func(w *worker) {
		add := xsyncCounter().withKeys()
		w.start()
		w.together(2, func(g int) totals {
			pin(g)
			return add.run(w.control)
		})
		w.finish(totals{})
		w.add(add.contents())
	})
	return row{name: name, unit: perSecond, ours: casement(ours.rate), rivals: []rival{beside("xsync.Map (one process)", theirs.rate)}}
}

func (add counter) withKeys() counter {
	for key := range uint64(counterKeys) {
		add(key, 0)
	}
	return add
}

func (add counter) run(c *control) totals {
	var n uint64
	for ; c.more(); n++ {
		add(hotKey, 1)
	}
	return totals{ops: n, count: n}
}

// contents is the totals that cancel the count.
func (add counter) contents() totals { return totals{count: -add(hotKey, 0)} }

func mapCounter(s *segment.Segment) counter {
	m := openSharedMap(s)
	return func(key, delta uint64) uint64 {
		sum, err := m.Update(key, func(old uint64, _ bool) (uint64, hashmap.Op) { return old + delta, hashmap.Set })
		must(err)
		return sum
	}
}

func skipListCounter(s *segment.Segment) counter {
	m, err := skiplist.Open[uint64, uint64](s, "skiplist")
	must(err)
	return func(key, delta uint64) uint64 {
		sum, err := m.Update(key, func(old uint64, _ bool) (uint64, skiplist.Op) { return old + delta, skiplist.Set })
		must(err)
		return sum
	}
}

func cacheCounter(s *segment.Segment) counter {
	c, err := cache.Open[uint64, uint64](s, "cache", 16<<20)
	must(err)
	return func(key, delta uint64) uint64 {
		sum, err := c.Update(key, func(old uint64, left time.Duration, _ bool) (uint64, time.Duration, cache.Op) {
			return old + delta, left, cache.Set
		})
		must(err)
		return sum
	}
}

func xsyncCounter() counter {
	m := xsync.NewMap[uint64, uint64]()
	return func(key, delta uint64) uint64 {
		sum, _ := m.Compute(key, func(old uint64, _ bool) (uint64, xsync.ComputeOp) { return old + delta, xsync.UpdateOp })
		return sum
	}
}
