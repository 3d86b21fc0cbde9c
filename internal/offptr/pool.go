package offptr

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
)

// GuardPool is a domain whose guards lie in a fixed array outside the heap, so that they are available in a full
// segment. They join the list one by one, as they are needed, which keeps scans short. Each guard is lent for one call.
type GuardPool struct {
	Domain
	segment *segment.Segment
	array   Ptr[Record]
	returns atomic.Uint64 // how often this attachment has given a guard back
	napping atomic.Int64  // how many of its goroutines wait for a guard
}

// NewGuardPool returns a view of the pool at a place.
func NewGuardPool(s *segment.Segment, env *Env, place segment.PoolPlace, hooks Hooks) *GuardPool {
	return &GuardPool{
		Domain:  Domain{Env: env, Hooks: hooks, Guards: shm.At[GuardList](s.Mem, place.ListAt), isPool: true},
		segment: s,
		array:   Ptr[Record](place.GuardsAt),
	}
}

// With runs f with a guard and a reference on the segment, and turns damage into an error. If every guard is lent it
// waits a while, even for guards that other peers have.
func (p *GuardPool) With(f func(*Guard) error) error {
	const patience = 5 * time.Second
	return p.with(patience, f)
}

// TryWith is With that does not wait, for a caller that the guards' owners may be waiting for.
func (p *GuardPool) TryWith(f func(*Guard) error) error { return p.with(0, f) }

// with gives up only if no guard has come back meanwhile. Among thousands of goroutines, one may lose every race for long.
func (p *GuardPool) with(patience time.Duration, f func(*Guard) error) error {
	returns := p.returns.Load()
	for waited := time.Duration(0); ; waited += p.nap() { // maintenance takes back the guards of the dead
		if isLent, err := p.lend(f); isLent || err != nil {
			return err
		}
		if now := p.returns.Load(); now != returns {
			returns, waited = now, 0
		}
		if waited >= patience {
			return fmt.Errorf("%w: %d other calls are stuck in the directory", fault.ErrBusy, segment.PoolGuards)
		}
	}
}

// lend runs f with a guard, if any is free.
func (p *GuardPool) lend(f func(*Guard) error) (isLent bool, err error) {
	err = p.segment.Do(func() error {
		g := p.tryTake()
		if g == nil {
			return nil
		}
		isLent = true
		defer func() {
			g.Release()
			p.returns.Add(1)
			*g = Guard{} // so that the Guard keeps no segment alive
			unusedGuards.Put(g)
		}()
		return f(g)
	})
	return isLent, err
}

// nap sleeps, and returns the time that counts as waiting. A long oversleep does not count, since a stop of this process
// holds up the guards' owners too.
//
// The more goroutines wait, the less often each looks. Go runs a goroutine whose timer has fired ahead of others, so a
// crowd that polled quickly would starve the guards' owners.
func (p *GuardPool) nap() time.Duration {
	const shortest, perWaiter, longest = time.Millisecond, 100 * time.Microsecond, time.Second
	const mostOverslept = 50 * time.Millisecond
	others := p.napping.Add(1) - 1
	defer p.napping.Add(-1)
	d := min(shortest+time.Duration(others)*perWaiter, longest)
	watch := shm.StartStopwatch()
	watch.Sleep(d)
	return min(watch.Elapsed(), d+mostOverslept)
}

// tryTake returns a guard, or nil if all are lent.
func (p *GuardPool) tryTake() *Guard {
	for {
		if g := p.Take(); g != nil || !p.extend() {
			return g
		}
	}
}

// extend lists the array's next guard, and reports whether the array had another guard. Peers that extend the list at
// once write the same values.
func (p *GuardPool) extend() bool {
	first := p.Guards.first.Load()
	next := p.array
	if first != 0 {
		next = first + segment.GuardSize
	}
	if next-p.array >= segment.PoolGuards*segment.GuardSize || (next-p.array)%segment.GuardSize != 0 {
		p.requireAllListed()
		return false
	}
	next.Deref(p.Mem).next.Store(first)
	p.Guards.first.CompareAndSwap(first, next)
	return true
}

// requireAllListed abandons the operation unless the list is the whole array, from its end.
func (p *GuardPool) requireAllListed() {
	want := p.array + (segment.PoolGuards-1)*segment.GuardSize
	for at := range p.Guards.All(p.Mem) {
		if at != want {
			break
		}
		if at == p.array {
			return
		}
		want -= segment.GuardSize
	}
	fault.Corrupt("the pool of guards at %#x is out of order", p.array)
}
