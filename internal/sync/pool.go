package sync

// A Pool lends a per-call context for the length of a call, at the price of one CAS
// on process-local memory. The same CAS keeps Close from unmapping under the call.
//
// Invariant: finish runs once, when every context is withdrawn, and a context is withdrawn only by a CAS from idle,
// quiet or dormant. So when finish runs, no call has a context, and no call can get a context.
//
// Release has no barrier, so a context may become idle unseen by Close, and be withdrawn only later. But Close
// marks every context before it returns, and a marked context is not lent. So a call that begins after Close has
// returned gets no context.
//
// A backup stops the lending for a while, through the segment's gate: see gate.go in package segment.
// shortage.go says how a call waits when the pool has no context for it.

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
)

// Call is a per-call context: a T that one call uses at a time, and the next call after it.
type Call[T any] struct {
	Lending
	State T
	_     [shm.CacheLine]byte
}

// Pool is a set of per-call contexts that grows with the number of calls in flight.
type Pool[T any] struct {
	// byStack has the context that last worked for goroutines with similar stack addresses, so that goroutines on
	// different cores keep to different contexts.
	byStack [1 << stackHashBits]atomic.Pointer[Call[T]]
	closed  atomic.Bool
	all     atomic.Pointer[[]*Call[T]]

	// all points to onlyFirst until the pool grows, which saves two allocations.
	onlyFirst []*Call[T]
	first     [1]*Call[T]

	gate    *segment.Gate
	prepare func(*Call[T]) error
	finish  func(all []*Call[T])
	onUse   atomic.Pointer[func()] // runs when a call takes a quiet context

	growMu   sync.Mutex // held while a context is being added
	shortage shortage

	background sync.RWMutex // Close holds it, and InBackground shares it

	mu       sync.Mutex
	growing  int // calls of prepare under way
	finished bool
}

const (
	stackHashBits = 5
	minStackBits  = 11 // no goroutine's stack is under 2 KiB
)

// Init gives the pool its first context. prepare fills in each further context. finish runs once, when the pool is
// closed and the last context has come back.
func (p *Pool[T]) Init(gate *segment.Gate, first *Call[T], prepare func(*Call[T]) error, finish func([]*Call[T])) {
	p.gate = gate
	first.Lending = p.lending(idle)
	p.first[0], p.onlyFirst = first, p.first[:]
	p.all.Store(&p.onlyFirst)
	for i := range p.byStack {
		p.byStack[i].Store(first)
	}
	p.prepare, p.finish = prepare, finish
	gate.Add((*lender[T])(p))
}

func (p *Pool[T]) lending(state uint64) Lending {
	return Lending{state: state, gate: p.gate, drain: p.drainIfClosed}
}

// lender is a Pool as a segment.Lender.
type lender[T any] Pool[T]

func (p *lender[T]) Bar() (isNew bool) {
	for _, c := range *p.all.Load() {
		isNew = atomic.OrUint32(&c.flags, isBarred)&isBarred == 0 || isNew
	}
	return isNew
}

func (p *lender[T]) Unbar() {
	for _, c := range *p.all.Load() {
		atomic.AndUint32(&c.flags, ^uint32(isBarred))
	}
}

func (p *lender[T]) Freeze() bool {
	return !slices.ContainsFunc(*p.all.Load(), func(c *Call[T]) bool { return !c.freeze() })
}

func (p *lender[T]) Thaw() {
	for _, c := range *p.all.Load() {
		c.thaw()
	}
}

// TryAcquire is the fast path of Acquire. It returns nil unless a context is at hand.
func (p *Pool[T]) TryAcquire() *Call[T] {
	c := p.byStack[stackHash(0)].Load()
	if atomic.LoadUint32(&c.flags) == 0 && atomic.CompareAndSwapUint64(&c.state, idle, busy) {
		return c
	}
	return nil
}

// stackHash hashes the caller's stack address, plus 2 KiB times above. A goroutine's calls from different depths may
// hash differently, and then still share one context.
func stackHash(above uintptr) uintptr {
	const multiplier = 0x9e3779b97f4a7c15 * shm.Normal // the scheduler's runs must not depend on addresses
	var onStack byte
	return uintptr(uint64(uintptr(unsafe.Pointer(&onStack))>>minStackBits+above) * multiplier >> (64 - stackHashBits))
}

// Acquire returns a context, or fault.ErrClosed. If all contexts are lent and the segment has no room for another, it
// waits a while for a context to come back, and then returns prepare's error.
func (p *Pool[T]) Acquire() (*Call[T], error) {
	if c := p.TryAcquire(); c != nil {
		return c, nil
	}
	p.gate.GiveWay()
	return p.acquireSlow(ContextPatience)
}

// AcquireWithin is Acquire for a step of another call. A backup may be waiting for that call, so it does not give way.
func (p *Pool[T]) AcquireWithin() (*Call[T], error) {
	if c := p.TryAcquire(); c != nil {
		return c, nil
	}
	return p.acquireSlow(ContextPatience)
}

// AcquireAtOnce is Acquire that does not wait, for a caller that has contexts for which other calls may be waiting. It
// follows a failed TryAcquire.
func (p *Pool[T]) AcquireAtOnce() (*Call[T], error) { return p.acquireSlow(0) }

func (p *Pool[T]) acquireSlow(patience time.Duration) (*Call[T], error) {
	c, err := p.search(patience)
	if err == nil {
		p.shortage.handovers.Add(1)
		p.byStack[stackHash(0)].Store(c)
		p.byStack[stackHash(1)].Store(c) // the caller's own TryAcquire was higher on the stack
	}
	return c, err
}

// search finds a context, or adds one. It waits, if it must, only for other calls of this process.
func (p *Pool[T]) search(patience time.Duration) (*Call[T], error) {
	var deadline time.Time
	var handovers uint64
	for !p.closed.Load() {
		c, err := p.searchOnce()
		if c == nil && err == nil {
			p.shortage.awaitMaintenance(&p.closed)
			continue
		}
		if !IsShortage(err) {
			return c, err
		}
		if latest := p.shortage.handovers.Load(); deadline.IsZero() || latest != handovers { // other calls are getting their turns, so ours will come
			deadline, handovers = p.now().Add(patience), latest
		}
		if shm.Simulated || !p.now().Before(deadline) {
			return nil, err
		}
		p.shortage.awaitNextLook(&p.closed)
	}
	return nil, fault.ErrClosed
}

// now is a clock that stands still during a backup's pause.
func (p *Pool[T]) now() time.Time { return time.Now().Add(-p.gate.TimeShut()) }

// searchOnce returns neither a context nor an error if maintenance is about to give a context back.
func (p *Pool[T]) searchOnce() (*Call[T], error) {
	if c := p.takeIdle(); c != nil {
		return c, nil
	}
	p.gate.Enter()
	defer p.gate.Leave()
	if p.has(maintaining) {
		return nil, nil
	}
	c, err := p.growUnlessFutile()
	if IsShortage(err) {
		if c := p.take(offered); c != nil {
			return c, nil
		}
	}
	return c, err
}

// TryAcquireAny returns a context if any is idle, and otherwise nil.
func (p *Pool[T]) TryAcquireAny() *Call[T] {
	if p.closed.Load() {
		return nil
	}
	return p.takeIdle()
}

func (p *Pool[T]) takeIdle() *Call[T] {
	if c := p.take(idle); c != nil {
		return c
	}
	c := p.take(quiet)
	if c != nil {
		(*p.onUse.Load())()
	}
	return c
}

// Borrow runs f with an idle or quiet context, and reports whether it found such a context. A
// quiet context stays quiet.
func (p *Pool[T]) Borrow(f func(*T)) (ran bool) {
	for _, state := range [...]uint64{idle, quiet} {
		if p.closed.Load() {
			break
		}
		if c := p.take(state); c != nil {
			defer c.releaseAs(state)
			f(&c.State)
			return true
		}
	}
	return false
}

// MakeQuiet sees to it that the next call which takes an idle context runs onUse. The pool keeps the first onUse that
// it is given. MakeQuiet reports whether no context has been used since it was last called.
func (p *Pool[T]) MakeQuiet(onUse func()) (wasQuiet bool) {
	p.onUse.CompareAndSwap(nil, &onUse)
	wasQuiet = true
	for _, c := range *p.all.Load() {
		state := atomic.LoadUint64(&c.state)
		wasQuiet = wasQuiet && (state == quiet || state == dormant)
		atomic.CompareAndSwapUint64(&c.state, idle, quiet)
	}
	return wasQuiet
}

// HasSpare reports whether a context is idle, or can be added. It never waits for a context to come back.
func (p *Pool[T]) HasSpare() bool {
	p.gate.Enter()
	defer p.gate.Leave()
	c := p.takeIdle()
	if c == nil {
		c, _ = p.growUnlessFutile()
	}
	if c != nil {
		c.Release()
	}
	return c != nil
}

// take returns a context that was in this state, or nil.
func (p *Pool[T]) take(wanted uint64) *Call[T] {
	for _, c := range *p.all.Load() {
		state := atomic.LoadUint64(&c.state)
		if state&stateMask == wanted && atomic.CompareAndSwapUint64(&c.state, state, busy) {
			return c
		}
	}
	return nil
}

func (p *Pool[T]) has(state uint64) bool {
	return slices.ContainsFunc(*p.all.Load(), func(c *Call[T]) bool { return atomic.LoadUint64(&c.state) == state })
}

// growUnlessFutile returns a context that has become idle, a dormant context, or a new context.
func (p *Pool[T]) growUnlessFutile() (*Call[T], error) {
	if err := p.shortage.standingError(); err != nil {
		return nil, err
	}
	p.growMu.Lock()
	defer p.growMu.Unlock()
	if c := p.takeIdle(); c != nil {
		return c, nil
	}
	if err := p.shortage.standingError(); err != nil {
		return nil, err
	}
	start := p.shortage.beginAttempt()
	grow := p.grow
	if p.has(dormant) {
		grow = p.wake
	}
	c, err := grow()
	p.shortage.endAttempt(start, err)
	return c, err
}

// wake prepares a dormant context again, which the caller then has.
func (p *Pool[T]) wake() (*Call[T], error) {
	c := p.take(dormant)
	if c == nil { // only Close takes dormant contexts without growMu
		return nil, fault.ErrClosed
	}
	err := p.prepare(c)
	if err == nil {
		return c, nil
	}
	atomic.StoreUint64(&c.state, dormant)
	p.drainIfClosed()
	return nil, err
}

// grow adds a context, which the caller then has.
func (p *Pool[T]) grow() (*Call[T], error) {
	p.mu.Lock()
	if p.closed.Load() {
		p.mu.Unlock()
		return nil, fault.ErrClosed
	}
	p.growing++
	p.mu.Unlock()

	c := &Call[T]{Lending: p.lending(busy)}
	err := p.prepare(c)

	p.mu.Lock()
	p.growing--
	if err == nil {
		all := append(*p.all.Load(), c)
		p.all.Store(&all)
	}
	p.mu.Unlock()
	p.drainIfClosed()
	if err != nil {
		return nil, err
	}
	return c, nil
}

// EachIdle calls f for each context that no call has. The caller must keep Close from running meanwhile.
func (p *Pool[T]) EachIdle(f func(*T)) { p.eachIdle(f, false) }

// MakeDormant is EachIdle for an f that gives up all that the context holds. A dormant context is prepared again before
// it is lent, and is among the contexts that finish gets. MakeDormant reports whether all contexts are dormant now.
func (p *Pool[T]) MakeDormant(f func(*T)) (all bool) {
	p.eachIdle(f, true)
	return !slices.ContainsFunc(*p.all.Load(), func(c *Call[T]) bool { return atomic.LoadUint64(&c.state) != dormant })
}

func (p *Pool[T]) eachIdle(f func(*T), makesDormant bool) {
	for _, c := range *p.all.Load() {
		state := atomic.LoadUint64(&c.state)
		if state != idle && state != quiet || !atomic.CompareAndSwapUint64(&c.state, state, maintaining) {
			continue
		}
		if makesDormant {
			state = dormant
		}
		func() {
			defer atomic.StoreUint64(&c.state, state)
			f(&c.State)
		}()
	}
}

// InBackground runs f, which may borrow a context, for one of the library's own goroutines. A user cannot know of those
// goroutines, so Close waits for f. f must be brief, and run none of the user's code.
func (p *Pool[T]) InBackground(f func()) {
	p.background.RLock()
	defer p.background.RUnlock()
	f()
}

// Close ends the lending. It does not wait for the contexts that users' calls have.
func (p *Pool[T]) Close() {
	p.closed.Store(true) // first, since this ends any wait for a context
	p.shortage.wakeWaiters()
	p.background.Lock()
	defer p.background.Unlock()
	if p.drain() || shm.Simulated {
		return
	}
	// Release has no barrier, so Release and Close can miss each other.
	p.drainAfter(50 * time.Microsecond)
}

// drainAfter repeats drain, ever less often, until it succeeds. It uses a timer, since a goroutine that slept would
// outlive a testing/synctest bubble.
func (p *Pool[T]) drainAfter(delay time.Duration) {
	time.AfterFunc(delay, func() {
		if !p.drain() {
			p.drainAfter(min(2*delay, time.Minute))
		}
	})
}

func (p *Pool[T]) drainIfClosed() {
	if p.closed.Load() {
		p.drain()
	}
}

// drain withdraws the idle contexts of a closed pool. If all contexts are then withdrawn, it
// runs finish and reports true.
func (p *Pool[T]) drain() bool {
	p.gate.Enter()
	defer p.gate.Leave()
	p.mu.Lock()
	defer p.mu.Unlock()
	all := *p.all.Load()
	done := p.growing == 0
	for _, c := range all {
		atomic.OrUint32(&c.flags, isClosing)
		atomic.CompareAndSwapUint64(&c.state, idle, withdrawn)
		atomic.CompareAndSwapUint64(&c.state, quiet, withdrawn)
		atomic.CompareAndSwapUint64(&c.state, dormant, withdrawn)
		done = done && atomic.LoadUint64(&c.state) == withdrawn
	}
	if done && !p.finished {
		p.finished = true
		p.gate.Remove((*lender[T])(p))
		p.finish(all)
	}
	return done
}
