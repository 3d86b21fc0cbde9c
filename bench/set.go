package main

import (
	"runtime"
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/skiplist"
)

// The workload of peers/sets.cc: two workers make 90% lookups, 5% inserts and 5% deletes of uniform keys, starting
// from the even keys. Each hash map has a loop of its own, so that an operation costs no indirect call.

const million = 1 << 20

type set interface {
	insert(key uint64)
	each(visit func(key, value uint64) bool)
	run(c *control, m mix) totals
}

func valueFor(key uint64) uint64 { return (key + 1) * golden }

// A mix draws a worker's operations and keeps its totals.
type mix struct {
	totals
	rng  rng
	keys uint64 // the size of their range
}

// An operation is a lookup if its die, from 0 to 99, is under firstInsert.
const firstInsert, firstDelete = 90, 95

func (m *mix) draw() (key, die uint64) {
	r := m.rng.next()
	return uint64(uint32(r)) * m.keys >> 32, (r >> 32) % 100
}

func (m *mix) looked(key, value uint64, found bool) {
	if found && value != valueFor(key) {
		complain("wrong value")
	}
}

func (m *mix) inserted(key uint64, loaded bool) {
	if !loaded {
		m.count, m.sum = m.count+1, m.sum+valueFor(key)
	}
}

func (m *mix) deleted(value uint64, loaded bool) {
	if loaded {
		m.count, m.sum = m.count-1, m.sum-value
	}
}

// populate inserts one of so many shares of the even keys.
func populate(s set, entries uint64, share, shares int) (t totals) {
	for i := uint64(share); i < entries; i += uint64(shares) {
		s.insert(2 * i)
		t.count, t.sum = t.count+1, t.sum+valueFor(2*i)
	}
	return t
}

// contents is the totals that cancel what the set holds.
func contents(s set) (t totals) {
	s.each(func(_, value uint64) bool {
		t.count, t.sum = t.count-1, t.sum-value
		return true
	})
	return t
}

// warmUp runs the mix for a moment, on keys of its own drawing, to fault the set's pages into this process.
func warmUp(s set, worker int, entries uint64) totals {
	var c control
	time.AfterFunc(100*time.Millisecond, func() { c.timeUp.Store(true) })
	t := s.run(&c, mix{rng: newRNG(2 + worker), keys: 2 * entries})
	t.ops = 0
	return t
}

// betweenProcesses runs the mix on a set in the segment. Two workers fill it, and one or both of them are timed.
func betweenProcesses(timed int, entries uint64, open func(*segment.Segment) set) workerGroup {
	return newWorkerGroup(2, func(w *worker) {
		s, entries := open(w.attach()), shrunk(entries, w.Quick)
		w.pin()
		w.add(populate(s, entries, w.Index, w.Processes))
		w.barrier()
		w.add(warmUp(s, w.Index, entries))
		w.start()
		var t totals
		if w.Index < timed {
			t = s.run(w.control, mix{rng: newRNG(w.Index), keys: 2 * entries})
		}
		w.finish(t)
		if w.Index == 0 {
			w.add(contents(s))
		}
	})
}

// betweenThreads runs the mix on a set in one process.
func betweenThreads(entries uint64, open func() set) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		s := open()
		w.together(2, func(g int) totals { return populate(s, entries, g, 2) })
		w.together(2, func(g int) totals { return warmUp(s, g, entries) })
		runtime.GC()
		w.start()
		w.together(2, func(g int) totals {
			pin(g)
			return s.run(w.control, mix{rng: newRNG(g), keys: 2 * entries})
		})
		w.finish(totals{})
		w.add(contents(s))
	})
}

// ordered is a list or a skip list.
type ordered interface {
	Load(key uint64) (uint64, bool, error)
	Store(key, value uint64) error
	LoadOrStore(key, value uint64) (uint64, bool, error)
	LoadAndDelete(key uint64) (uint64, bool, error)
	Range(visit func(key, value uint64) bool) error
}

type sharedList struct{ ordered }

func openList(s *segment.Segment) set {
	l, err := list.Open[uint64, uint64](s, "list")
	must(err)
	return sharedList{l}
}

func openSkipList(s *segment.Segment) set {
	m, err := skiplist.Open[uint64, uint64](s, "skiplist")
	must(err)
	return sharedList{m}
}

func (s sharedList) insert(key uint64)                 { must(s.Store(key, valueFor(key))) }
func (s sharedList) each(visit func(_, _ uint64) bool) { must(s.Range(visit)) }

func (s sharedList) run(c *control, m mix) totals {
	for ; c.more(); m.ops++ {
		key, die := m.draw()
		switch {
		case die < firstInsert:
			value, found, err := s.Load(key)
			must(err)
			m.looked(key, value, found)
		case die < firstDelete:
			_, loaded, err := s.LoadOrStore(key, valueFor(key))
			must(err)
			m.inserted(key, loaded)
		default:
			value, loaded, err := s.LoadAndDelete(key)
			must(err)
			m.deleted(value, loaded)
		}
	}
	return m.totals
}

// sharedMap repeats sharedList, so that its timed calls go through no interface.
type sharedMap struct{ *hashmap.Map[uint64, uint64] }

func openSharedMap(s *segment.Segment) sharedMap {
	m, err := hashmap.Open[uint64, uint64](s, "map")
	must(err)
	return sharedMap{m}
}

func openMap(s *segment.Segment) set { return openSharedMap(s) }

func (s sharedMap) insert(key uint64)                 { must(s.Store(key, valueFor(key))) }
func (s sharedMap) each(visit func(_, _ uint64) bool) { must(s.Range(visit)) }

func (s sharedMap) run(c *control, m mix) totals {
	for ; c.more(); m.ops++ {
		key, die := m.draw()
		switch {
		case die < firstInsert:
			value, found, err := s.Load(key)
			must(err)
			m.looked(key, value, found)
		case die < firstDelete:
			_, loaded, err := s.LoadOrStore(key, valueFor(key))
			must(err)
			m.inserted(key, loaded)
		default:
			value, loaded, err := s.LoadAndDelete(key)
			must(err)
			m.deleted(value, loaded)
		}
	}
	return m.totals
}

type syncMap struct{ *sync.Map }

func newSyncMap() set { return syncMap{new(sync.Map)} }

func (s syncMap) insert(key uint64) { s.Store(key, valueFor(key)) }

func (s syncMap) each(visit func(_, _ uint64) bool) {
	s.Range(func(key, value any) bool { return visit(key.(uint64), value.(uint64)) })
}

func (s syncMap) run(c *control, m mix) totals {
	for ; c.more(); m.ops++ {
		key, die := m.draw()
		switch {
		case die < firstInsert:
			boxed, _ := s.Load(key)
			value, found := boxed.(uint64)
			m.looked(key, value, found)
		case die < firstDelete:
			_, loaded := s.LoadOrStore(key, valueFor(key))
			m.inserted(key, loaded)
		default:
			boxed, _ := s.LoadAndDelete(key)
			value, loaded := boxed.(uint64)
			m.deleted(value, loaded)
		}
	}
	return m.totals
}

type xsyncMap struct{ *xsync.Map[uint64, uint64] }

func newXsyncMap() set { return xsyncMap{xsync.NewMap[uint64, uint64](xsync.WithPresize(million))} }

func (s xsyncMap) insert(key uint64)                 { s.Store(key, valueFor(key)) }
func (s xsyncMap) each(visit func(_, _ uint64) bool) { s.Range(visit) }

func (s xsyncMap) run(c *control, m mix) totals {
	for ; c.more(); m.ops++ {
		key, die := m.draw()
		switch {
		case die < firstInsert:
			value, found := s.Load(key)
			m.looked(key, value, found)
		case die < firstDelete:
			_, loaded := s.LoadOrStore(key, valueFor(key))
			m.inserted(key, loaded)
		default:
			m.deleted(s.LoadAndDelete(key))
		}
	}
	return m.totals
}
