//go:build sim

package fuzz_test

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

type signals struct {
	Mutex sync.Mutex
	Event sync.Event
	Count uint64 // what waiters wait for
}

func (s *signals) count() *shm.Counter { return (*shm.Counter)(unsafe.Pointer(&s.Count)) }

// signalled is the model of signals.
type signalled struct {
	owner int // a peer's index plus one, or zero
	died  bool
	count int
}

type (
	signaller = client[*signals, signalled]
	signalOp  = op[*signals, signalled]
)

func lock(c *signaller) {
	c.loans = 1
	c.call("Lock", func(s *signals) (r result) {
		r.ok, r.err = s.Mutex.Lock(c.ctx, c.segment)
		return r
	}, func(r result) []part[signalled] {
		return atomic(r, func(s signalled) (signalled, bool) {
			if s.owner != 0 {
				return s, r.is(context.Canceled)
			}
			return signalled{owner: c.Index + 1, count: s.count}, r.err == nil && r.ok == s.died
		})
	})
}

func unlock(c *signaller) {
	c.call("Unlock", func(s *signals) result { return result{err: s.Mutex.Unlock(c.segment)} }, func(r result) []part[signalled] {
		return atomic(r, func(s signalled) (signalled, bool) {
			if s.owner != c.Index+1 {
				return s, r.is(sync.ErrNotOwner)
			}
			return signalled{count: s.count}, r.err == nil
		})
	})
}

func notify(c *signaller) {
	c.call("count and Notify", func(s *signals) result {
		n := s.count().Add(1)
		s.Event.Notify(c.segment)
		return result{n: int(n)}
	}, func(r result) []part[signalled] {
		return atomic(r, func(s signalled) (signalled, bool) {
			s.count++
			return s, r.n == s.count
		})
	})
}

func await(count int) signalOp {
	return func(c *signaller) {
		c.call(fmt.Sprint("Wait for ", count), func(s *signals) result {
			return result{err: s.Event.Wait(c.ctx, c.segment, func() bool { return int(s.count().Load()) >= count })}
		}, func(r result) []part[signalled] {
			return atomic(r, func(s signalled) (signalled, bool) {
				return s, r.err == nil && s.count >= count || r.is(context.Canceled) && s.count < count
			})
		})
	}
}

type signalOps = []signalOp

var _ = join(subject[*signals, signalled]{
	name: "sync",
	open: func(s *segment.Segment) (*signals, error) {
		p, err := offptr.Named[signals](s, "signals", nil)
		return p.Deref(s), err
	},
	remove: func(s *segment.Segment) error { return offptr.RemoveNamed(s, "signals") },
	abandon: func(s signalled, peer int) []signalled {
		if s.owner == peer+1 {
			s.owner, s.died = 0, true
		}
		return []signalled{s}
	},
	drain:  seq(lock, unlock, notify),
	random: signalOps{lock, unlock, seq(lock, unlock), seq(lock, unlock), notify, notify, await(1), await(3)},
	scenarios: []scenario[*signals, signalled]{
		{name: "mutex", small: true, race: signalOps{times(2, seq(lock, unlock)), seq(lock, unlock)}},
		{name: "mutex-queue", small: true, before: signalOps{2: lock}, race: signalOps{seq(lock, unlock), seq(lock, unlock), unlock}},
		{name: "mutex-orphan", small: true, dead: 1, before: signalOps{2: lock}, race: signalOps{seq(lock, unlock), seq(lock, unlock)}},
		{name: "mutex-detach", small: true, before: signalOps{unlock, lock}, race: signalOps{lock, (*signaller).detach}},
		{name: "event", small: true, race: signalOps{await(1), await(2), times(2, notify)}},
		{name: "full", full: true, race: signalOps{seq(await(1), lock, unlock), seq(lock, notify, unlock)}},
	},
})
