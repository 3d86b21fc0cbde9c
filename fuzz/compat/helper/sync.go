package main

import (
	"context"
	"sync/atomic"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/sync"
)

func init() {
	workloads["sync"] = func() workload {
		return &syncLoad{must(offptr.Named[guarded](seg, "guarded", nil)).Deref(seg), openLedger[tally]("sync")}
	}
}

// guarded has two words that differ only while the mutex is held.
type guarded struct {
	Mutex         sync.Mutex
	Changed       sync.Event
	First, Second atomic.Uint64
}

type syncLoad struct {
	*guarded
	increments *tally
}

func (s *syncLoad) step(w *worker) {
	if w.IntN(16) != 0 {
		waitBriefly(func(ctx context.Context) error { return s.increment(ctx, 100<<w.IntN(10)) })
		return
	}
	seen := s.Second.Load()
	waitBriefly(func(ctx context.Context) error {
		return s.Changed.Wait(ctx, seg, func() bool { return s.Second.Load() != seen })
	})
}

// increment holds the mutex for a number of looks, so that kills land there.
func (s *syncLoad) increment(ctx context.Context, looks int) error {
	ownerDied, err := s.Mutex.Lock(ctx, seg)
	if err != nil {
		return err
	}
	require(ownerDied || s.First.Load() == s.Second.Load(), "the mutex was taken from its holder, or its death not reported")
	s.increments.count(func() uint64 {
		n := s.First.Add(1)
		for range looks {
			if s.First.Load() != n {
				panic("two hold the mutex")
			}
		}
		s.Second.Store(n)
		return n
	})
	check(s.Mutex.Unlock(seg))
	s.Changed.Notify(seg)
	return nil
}

func (s *syncLoad) audit() {
	check(s.increment(forever, 0))
	s.increments.audit(s.Second.Load())
}

func (s *syncLoad) Close() error { return nil }
func (s *syncLoad) remove()      { check(offptr.RemoveNamed(seg, "guarded")) }
