package main

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

func init() {
	queues := func(name, peer string) rival {
		return rival{sides: []side{native(name, "queues-1024", peer, "kill")}}
	}
	addSuite(suite{name: "kill", order: 3, rows: []row{
		{
			name: "queue-wedged", unit: percent, atMost: new(0.0), rounds: 1, anyMode: true,
			ours: casement(killTrial{group: newWorkerGroup(3, sendOrCheckOrder), replaced: 2}.percentWedged),
			rivals: []rival{
				queues("rte_ring", "rte-ring"),
				queues("ck_ring", "ck-ring"),
				queues("Boost message_queue", "boost-mq"),
				queues("Boost lockfree::queue", "boost-lockfree"),
			},
		},
		{
			name: "alloc-wedged", unit: percent, atMost: new(0.0), rounds: 1, anyMode: true,
			ours:   casement(killTrial{group: newWorkerGroup(2, churnForever), replaced: -1}.percentWedged),
			rivals: []rival{{sides: []side{boostAllocator("kill")}}},
		},
		{
			name: "map-wedged", unit: percent, atMost: new(0.0), rounds: 1, anyMode: true,
			ours:   casement(killTrial{group: newWorkerGroup(2, mixForever), replaced: -1}.percentWedged),
			rivals: []rival{{sides: []side{boostMap("kill")}}},
		},
	}})
}

// A killTrial is the method of wedges in peers/harness.h. It kills a random worker 2 to 22 ms after all are
// running. The structure is wedged if some worker then completes nothing between 150 and 300 ms after the kill.
type killTrial struct {
	group    workerGroup // its workers count their operations in control.progress
	replaced int         // the worker that is started again if it is the one killed
}

// clearlyAlive is a count of operations that a wedged queue could not absorb, and ends a trial early.
const clearlyAlive = 10 * queueLimit

func (k killTrial) percentWedged(t trial) (float64, error) {
	wedged := 0
	for range t.trials {
		alive, err := k.survives(t)
		if err != nil {
			return 0, err
		}
		if !alive {
			wedged++
		}
	}
	return 100 * float64(wedged) / float64(t.trials), nil
}

func (k killTrial) survives(t trial) (bool, error) {
	const window = 150 * time.Millisecond
	s, err := newLauncher(k.group, t)
	if err != nil {
		return false, err
	}
	defer s.close()
	if err := s.launchAll(); err != nil {
		return false, err
	}
	if err := s.await("start", s.allAdvance(1)); err != nil {
		return false, err
	}
	time.Sleep(2*time.Millisecond + rand.N(20*time.Millisecond))
	victim := rand.N(k.group.processes)
	s.kill(victim)
	if victim == k.replaced {
		if err := s.launch(victim); err != nil {
			return false, err
		}
	}
	if alive, err := s.poll(window, s.allAdvance(clearlyAlive)); alive || err != nil {
		return alive, err
	}
	return s.poll(window, s.allAdvance(1))
}

// allAdvance returns a test of whether every running worker has completed so many operations from now on.
func (s *launcher) allAdvance(by uint64) func() bool {
	var base [maxSpinning]uint64
	for i := range base {
		base[i] = atomic.LoadUint64(&s.progress[i].done)
	}
	return func() bool {
		for i, c := range s.workers {
			if c != nil && atomic.LoadUint64(&s.progress[i].done) < base[i]+by {
				return false
			}
		}
		return true
	}
}

// sendOrCheckOrder makes workers 0 and 1 send the even and the odd numbers, and worker 2 check that none is lost,
// repeated or out of order.
func sendOrCheckOrder(w *worker) {
	q, done := streamQueue[uint64](w), &w.progress[w.Index].done
	w.pin()
	if w.Index < 2 {
		for v := uint64(2 + w.Index); ; v += 2 {
			must(q.Push(ctx, v))
			*done++
		}
	}
	for last := [2]uint64{}; ; *done++ {
		v, err := q.Pop(ctx)
		must(err)
		check(last[v%2] == 0 || v == last[v%2]+2, "message lost, repeated or out of order")
		last[v%2] = v
	}
}

func churnForever(w *worker) { newChurn(w).run(w.control, &w.progress[w.Index].done) }

// mixForever is the trial of peers/flat.cc: the mix of set.go, on so few keys that the survivor soon needs them all.
func mixForever(w *worker) {
	s, m := openSharedMap(w.attach()), mix{rng: newRNG(w.Index), keys: 1024}
	w.pin()
	for done := &w.progress[w.Index].done; ; *done++ {
		switch key, die := m.draw(); {
		case die < firstInsert:
			value, found, err := s.Load(key)
			must(err)
			m.looked(key, value, found)
		case die < firstDelete:
			s.insert(key)
		default:
			must(s.Delete(key))
		}
	}
}
