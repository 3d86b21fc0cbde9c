package sync

import (
	"sync/atomic"

	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
)

// The states of a per-call context. A call that has an Offer puts its ticket in the bits above the state.
const (
	idle        = iota
	busy        // a call has it
	offered     // a call has it, and is running a callback: another call may take it away
	maintaining // the pool has it, so briefly that it is worth waiting for
	dormant     // it has given up what it held, and must be prepared again
	quiet       // it is idle, and the call that takes it must tell maintenance
	withdrawn   // the pool is closed
	steppedOut  // a call has it, and is running a callback: that call will not write before it has passed the gate

	frozen    = 8 // is added while the gate is sealed, so that no CAS from the state succeeds
	stateMask = 15
)

// The flags that keep a context from the fast paths.
const (
	isClosing = 1 << iota // the pool is closed
	isBarred              // the segment's gate is shut
)

// Lending is the part of a Call that says who has the context. It has no type parameter, so that Release is inlined.
type Lending struct {
	state   uint64
	flags   uint32
	drain   func() // does nothing unless the pool is closed
	gate    *segment.Gate
	tickets uint64 // the last ticket; whoever has the context writes it
}

// Release gives the context back.
func (l *Lending) Release() {
	shm.StoreRelease(&l.state, idle)
	if atomic.LoadUint32(&l.flags) != 0 {
		l.drain()
	}
}

// releaseAs is Release into some other state in which no call has the context.
func (l *Lending) releaseAs(state uint64) {
	atomic.StoreUint64(&l.state, state)
	if atomic.LoadUint32(&l.flags) != 0 {
		l.drain()
	}
}

// StepOut precedes a user's callback that may take long, which then holds up no backup. Until StepIn, which must
// precede Release, the call may write to the segment only to notify, or to fill a payload that recovery would discard.
func (l *Lending) StepOut() { shm.StoreRelease(&l.state, steppedOut) }

// StepIn undoes StepOut, and waits if a backup has paused the segment. It has no barrier: the gate makes a
// barrier in every goroutine after it has barred the context. So either this call sees the flag, or the gate
// sees that the context is busy.
func (l *Lending) StepIn() {
	shm.StoreRelease(&l.state, busy)
	if atomic.LoadUint32(&l.flags) != 0 {
		l.stepInAtGate(true)
	}
}

// StepInWithin is StepIn for a call that has already stepped in with another context. A backup may be waiting for that
// call, so it does not give way.
func (l *Lending) StepInWithin() {
	shm.StoreRelease(&l.state, busy)
	if atomic.LoadUint32(&l.flags) != 0 {
		l.stepInAtGate(false)
	}
}

func (l *Lending) stepInAtGate(givesWay bool) {
	atomic.StoreUint64(&l.state, steppedOut)
	if givesWay {
		l.gate.GiveWay()
	}
	l.gate.Enter()
	defer l.gate.Leave()
	atomic.StoreUint64(&l.state, busy)
}

// Outside runs a user's callback between StepOut and StepIn.
func Outside[R any](l *Lending, callback func([]byte) R, argument []byte) R {
	l.StepOut()
	defer l.StepIn()
	return callback(argument)
}

// freeze makes sure that nobody writes with the context until it is thawed, or its call has passed the gate. It
// reports false if it cannot.
func (l *Lending) freeze() bool {
	if atomic.LoadUint32(&l.flags)&isBarred == 0 {
		return false
	}
	switch state := atomic.LoadUint64(&l.state); state & stateMask {
	case steppedOut, withdrawn:
		return true
	case idle, quiet, dormant, offered:
		return atomic.CompareAndSwapUint64(&l.state, state, state|frozen)
	}
	return false
}

func (l *Lending) thaw() {
	if state := atomic.LoadUint64(&l.state); state&frozen != 0 {
		atomic.StoreUint64(&l.state, state&^frozen)
	}
}

// Offer lets a call offer its context to other calls while it runs a user's callback. If the pool cannot grow, a call
// made by that callback would otherwise wait for its own caller.
type Offer struct {
	lending *Lending
	ticket  uint64
}

// NewOffer is for the call that has the context. That call must Resume before it releases the context.
func (l *Lending) NewOffer() Offer {
	l.tickets += stateMask + 1
	shm.StoreRelease(&l.state, l.tickets|busy)
	return Offer{l, l.tickets}
}

// Begin offers the context, which the caller must leave alone until Resume.
func (o Offer) Begin() { shm.StoreRelease(&o.lending.state, o.ticket|offered) }

// BeginAndKeep is Begin for a caller that could not go on without the context. No other call can take the context, but
// a backup need not wait for it.
func (o Offer) BeginAndKeep() { shm.StoreRelease(&o.lending.state, o.ticket|steppedOut) }

// Resume ends the offer, and reports whether the caller still has the context. It may be called at any
// time, and more than once.
func (o Offer) Resume() (kept bool) {
	state := &o.lending.state
	return atomic.LoadUint64(state) == o.ticket|busy ||
		atomic.LoadUint32(&o.lending.flags) == 0 && atomic.CompareAndSwapUint64(state, o.ticket|offered, o.ticket|busy) ||
		o.resumeAtGate()
}

func (o Offer) resumeAtGate() (kept bool) {
	state, gate := &o.lending.state, o.lending.gate
	gate.GiveWay()
	gate.Enter()
	defer gate.Leave()
	return atomic.CompareAndSwapUint64(state, o.ticket|offered, o.ticket|busy) || atomic.CompareAndSwapUint64(state, o.ticket|steppedOut, o.ticket|busy)
}
