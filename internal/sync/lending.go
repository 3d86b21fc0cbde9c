package sync

import (
	"sync/atomic"

	"github.com/casement/casement/internal/shm"
)

// The states of a per-call context. A call that has a Pause puts its ticket in the bits above them.
const (
	idle        = iota
	busy        // a call has it
	paused      // a call has it, and is running a callback: another may take it away
	maintaining // the pool has it, briefly: it is worth waiting for
	dormant     // it has given up what it held, and must be prepared again
	quiet       // it is idle, and the call that takes it must tell maintenance
	withdrawn   // the pool is closed

	stateMask = 7
)

// Lending is the part of a Call that says who has it. It has no type parameter, so that
// Release is inlined.
type Lending struct {
	state   uint64
	closing uint32 // 1 once the pool is closed
	drain   func()
	tickets uint64 // the last ticket; whoever has the context writes it
}

// Release gives the context back.
func (l *Lending) Release() {
	shm.StoreRelease(&l.state, idle)
	if atomic.LoadUint32(&l.closing) != 0 {
		l.drain()
	}
}

// releaseAs is Release into another state in which no call has it.
func (l *Lending) releaseAs(state uint64) {
	atomic.StoreUint64(&l.state, state)
	if atomic.LoadUint32(&l.closing) != 0 {
		l.drain()
	}
}

// Pause lets a call offer its context to others while it runs a user's callback. If the pool
// cannot grow, a call made by that callback would otherwise wait for its own caller.
type Pause struct {
	lending *Lending
	ticket  uint64
}

// NewPause is for the call that has the context. That call must Resume before it releases it.
func (l *Lending) NewPause() Pause {
	l.tickets += stateMask + 1
	shm.StoreRelease(&l.state, l.tickets|busy)
	return Pause{l, l.tickets}
}

// Begin offers the context, which the caller must leave alone until Resume.
func (p Pause) Begin() { shm.StoreRelease(&p.lending.state, p.ticket|paused) }

// Resume reports whether the caller still has the context. It may be called at any time, and again.
func (p Pause) Resume() (kept bool) {
	state := &p.lending.state
	return atomic.LoadUint64(state) == p.ticket|busy || atomic.CompareAndSwapUint64(state, p.ticket|paused, p.ticket|busy)
}
