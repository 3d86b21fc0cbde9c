// Package lane lends per-goroutine state for the length of a call, at the price
// of one CAS. The same CAS keeps Close from pulling memory from under the call.
package lane

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

const (
	idle = iota
	busy
	tidying // briefly: worth waiting for
	retired
)

// Lane is state that one call uses at a time.
type Lane[T any] struct {
	Loan
	V T
	_ [shm.CacheLine]byte
}

// Loan is the part of a lane that says who has it. It is kept this simple so that
// Release is inlined.
type Loan struct {
	state   uint64
	closing uint32
	drain   func()
}

// Release gives the lane back.
func (l *Loan) Release() {
	if shm.StoreRelease(&l.state, idle); atomic.LoadUint32(&l.closing) != 0 {
		l.drain()
	}
}

func (p *Pool[T]) newLane(state uint64, v T) *Lane[T] {
	return &Lane[T]{Loan: Loan{state: state, drain: func() { p.drain() }}, V: v}
}

// Pool is a set of lanes that grows with the number of calls in flight.
type Pool[T any] struct {
	// hints has the lane that last worked for goroutines with similar stack
	// addresses, so that those on different cores keep to different lanes.
	hints  [1 << hintBits]atomic.Pointer[Lane[T]]
	closed atomic.Bool
	lanes  atomic.Pointer[[]*Lane[T]]

	grow   func() (T, error)
	finish func(lanes []*Lane[T])

	mu       sync.Mutex
	growing  int
	finished bool
}

const (
	hintBits  = 5
	stackBits = 11 // the least stack
	// patience bounds the wait for a lane when no more can be made: the holders
	// may be the caller's own callbacks.
	patience = 5 * time.Second
)

// Init gives the pool its first lane. grow makes more; finish runs once, when
// the pool is closed and the last lane has come back.
func (p *Pool[T]) Init(first T, grow func() (T, error), finish func([]*Lane[T])) {
	l := p.newLane(idle, first)
	p.lanes.Store(&[]*Lane[T]{l})
	for i := range p.hints {
		p.hints[i].Store(l)
	}
	p.grow, p.finish = grow, finish
}

// Try returns a lane if one is at hand, else nil.
func (p *Pool[T]) Try() *Lane[T] {
	if l := p.hints[hint(0)].Load(); atomic.CompareAndSwapUint64(&l.state, idle, busy) {
		return l
	}
	return nil
}

// hint hashes the caller's stack address. A goroutine's calls from different
// depths may differ, and then use the same lane through different hints.
func hint(above uintptr) uintptr {
	var onStack byte
	return (uintptr(unsafe.Pointer(&onStack))>>stackBits + above) * (0x9e3779b97f4a7c15 * (1 - shm.Tiny)) >> (64 - hintBits)
}

// Acquire returns a lane, or fault.ErrClosed.
func (p *Pool[T]) Acquire() (*Lane[T], error) {
	if l := p.Try(); l != nil {
		return l, nil
	}
	return p.acquireSlow()
}

func (p *Pool[T]) acquireSlow() (*Lane[T], error) {
	l, err := p.search()
	if err == nil {
		p.hints[hint(0)].Store(l)
		p.hints[hint(1)].Store(l) // a caller's own Try was higher on the stack
	}
	return l, err
}

func (p *Pool[T]) search() (*Lane[T], error) {
	var full error
	var deadline time.Time
	for !p.closed.Load() {
		soon := false
		for _, l := range *p.lanes.Load() {
			state := atomic.LoadUint64(&l.state)
			if state == idle && atomic.CompareAndSwapUint64(&l.state, idle, busy) {
				return l, nil
			}
			soon = soon || state == tidying
		}
		switch {
		case soon:
			runtime.Gosched()
		case full == nil:
			l, err := p.add()
			if !errors.Is(err, fault.ErrNoSpace) && !errors.Is(err, fault.ErrBusy) {
				return l, err
			}
			full, deadline = err, time.Now().Add(patience)
		case shm.Simulated || time.Now().After(deadline):
			return nil, full
		default:
			time.Sleep(100 * time.Microsecond)
		}
	}
	return nil, fault.ErrClosed
}

func (p *Pool[T]) add() (l *Lane[T], err error) {
	p.mu.Lock()
	if p.closed.Load() {
		p.mu.Unlock()
		return nil, fault.ErrClosed
	}
	p.growing++
	p.mu.Unlock()

	v, err := p.grow()

	p.mu.Lock()
	p.growing--
	if err == nil {
		l = p.newLane(busy, v)
		lanes := append(*p.lanes.Load(), l)
		p.lanes.Store(&lanes)
	}
	p.mu.Unlock()
	if p.closed.Load() {
		p.drain()
	}
	return l, err
}

// Tidy calls f for each lane that is idle. The caller must keep Close away.
func (p *Pool[T]) Tidy(f func(*T)) {
	for _, l := range *p.lanes.Load() {
		if atomic.CompareAndSwapUint64(&l.state, idle, tidying) {
			func() {
				defer atomic.StoreUint64(&l.state, idle)
				f(&l.V)
			}()
		}
	}
}

// Close stops lending. It does not wait for the lanes that are out.
func (p *Pool[T]) Close() {
	p.closed.Store(true)
	if p.drain() || shm.Simulated {
		return
	}
	// Release has no barrier, so it and Close can miss each other.
	go func() {
		for pause := 50 * time.Microsecond; !p.drain(); pause = min(2*pause, time.Second) {
			time.Sleep(pause)
		}
	}()
}

// drain retires the idle lanes of a closed pool, finishes if that was all of
// them, and reports whether it was.
func (p *Pool[T]) drain() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	lanes := *p.lanes.Load()
	done := p.growing == 0
	for _, l := range lanes {
		atomic.StoreUint32(&l.closing, 1)
		atomic.CompareAndSwapUint64(&l.state, idle, retired)
		done = done && atomic.LoadUint64(&l.state) == retired
	}
	if done && !p.finished {
		p.finished = true
		p.finish(lanes)
	}
	return done
}
