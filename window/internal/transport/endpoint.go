// Package transport carries requests, replies and plain messages between ranks, over a Wire
// that has to be polled.
//
// Messages from one rank to another arrive, and requests are handled, in the
// order of sending. Whoever holds the poll lock handles what arrives. That is
// usually a caller waiting for its reply, which saves a switch of goroutines;
// otherwise it is the endpoint's own goroutine, which backs off: the longer
// nothing happens, the longer it sleeps between polls.
package transport

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/window/internal/message"
)

// MaxFrame is the longest body that a Wire is given. Longer messages are split.
const MaxFrame = 1<<20 + 4<<10

// largeMessage is the length above which MPI may need many polls to deliver a frame.
const largeMessage = 64 << 10

// Frame is what a Wire carries.
type Frame struct {
	Peer int // the rank that it goes to, or came from
	Head uint64
	Body []byte
	Rest []byte // more of the body, which saves a sender from joining the two; nil in a frame that has come
}

// Wire delivers frames reliably, and in order between any two ranks. Its methods
// do not wait, and are called one at a time.
type Wire interface {
	// Send copies a frame and starts to send it.
	Send(Frame) error
	// Poll makes progress. A frame that it returns is valid until the next Poll.
	Poll() (f Frame, ok bool, err error)
	// Sending reports whether some frame needs more polls to get away.
	Sending() bool
}

// A frame's head is a kind, the flag continued, and above them a call's number.
type kind uint64

const (
	kindRequest kind = iota // its call number is zero if it wants no reply
	kindReply
	kindError      // a reply that holds an error
	kindCancel     // the caller of a request has given up
	kindMessage    // goes to the listener
	kindLargeAhead // precedes a large message, so that the receiver keeps polling while it is on its way

	kindMask  = 7
	continued = 8
	idShift   = 8
)

// Config describes an endpoint's surroundings.
type Config struct {
	Wire       Wire
	Rank, Size int
	// Handle is given each request. It must not wait.
	Handle func(Request)
	// Doorbell returns the word on which a rank of this node sleeps between polls.
	// It returns nil for a rank of another node.
	Doorbell func(rank int) *shm.Counter
	// Gone reports whether a rank will never answer again.
	Gone func(rank int) bool
	// OneNode says that every sender rings the doorbell, so that sleeps can be long.
	OneNode bool
}

// Endpoint is one rank's end of the wire.
type Endpoint struct {
	Config
	life context.Context // ends on Close, or when the wire fails
	end  context.CancelCauseFunc
	polling

	wireMu sync.Mutex
	// wireWaiters counts the goroutines that wait for wireMu. Pollers give way to
	// them, since a busy poller would otherwise win the mutex nearly every time.
	wireWaiters atomic.Int32

	pollMu   sync.Mutex
	partial  map[int][]byte // by sender: the frames so far of a split message
	listener func(Frame)
	early    []Frame // plain messages that came before there was a listener

	mu      sync.Mutex
	lastID  uint64
	calls   map[uint64]*call              // our calls that await a reply, by number
	running map[callID]context.CancelFunc // other ranks' requests that goroutines are answering

	needsYield atomic.Bool // another goroutine has become runnable, and may need the poller's thread
	workers    sync.WaitGroup
}

// Open starts an endpoint. Until Serve, it polls rarely unless a caller is waiting.
func Open(c Config) *Endpoint {
	e := &Endpoint{
		Config:  c,
		partial: map[int][]byte{},
		calls:   map[uint64]*call{},
		running: map[callID]context.CancelFunc{},
	}
	e.wakeUp = make(chan struct{}, 1)
	e.life, e.end = context.WithCancelCause(context.Background())
	e.workers.Go(e.run)
	return e
}

// Close ends all calls and requests. Once it returns, the wire is not used again.
func (e *Endpoint) Close() {
	e.end(fault.ErrClosed)
	e.wakePoller()
	e.pollMu.Lock()
	e.pollMu.Unlock() //nolint:staticcheck // waits for a handler, which may start a worker
	e.workers.Wait()
	_ = e.WithWire(nil)
}

// WithWire calls f while nothing else uses the wire. A failure ends the endpoint.
func (e *Endpoint) WithWire(f func() error) error {
	if !e.wireMu.TryLock() {
		e.wireWaiters.Add(1)
		e.wireMu.Lock()
		e.wireWaiters.Add(-1)
	}
	defer e.wireMu.Unlock()
	if e.life.Err() == nil {
		err := f()
		if err == nil {
			return nil
		}
		e.end(fmt.Errorf("the transport failed: %w", err))
	}
	return context.Cause(e.life)
}

func (e *Endpoint) transmit(to int, k kind, id uint64, body, rest []byte) error {
	var unfinished bool
	err := e.WithWire(func() error {
		if len(body)+len(rest) > largeMessage && !e.OneNode {
			if err := e.Wire.Send(Frame{Peer: to, Head: uint64(kindLargeAhead)}); err != nil {
				return err
			}
		}
		head := uint64(k) | id<<idShift
		for len(body)+len(rest) > MaxFrame {
			n := min(len(body), MaxFrame)
			if err := e.Wire.Send(Frame{to, head | continued, body[:n], rest[:MaxFrame-n]}); err != nil {
				return err
			}
			body, rest = body[n:], rest[MaxFrame-n:]
		}
		err := e.Wire.Send(Frame{to, head, body, rest})
		unfinished = e.Wire.Sending()
		return err
	})
	e.ring(to)
	if unfinished && (k != kindRequest || id == 0) { // a caller polls for itself
		e.markActive()
	}
	return err
}

// Send sends the two parts as one plain message, which goes to the other rank's listener.
func (e *Endpoint) Send(to int, body, rest []byte) error {
	return e.transmit(to, kindMessage, 0, body, rest)
}

// Listen has f shown each plain message, in order. f must not wait, nor keep the body.
func (e *Endpoint) Listen(f func(Frame)) {
	e.pollMu.Lock()
	defer e.pollMu.Unlock()
	for _, frame := range e.early {
		f(frame)
	}
	e.listener, e.early = f, nil
}

func (e *Endpoint) deliver(f Frame) {
	if e.listener != nil {
		e.listener(f)
		return
	}
	f.Body = bytes.Clone(f.Body)
	e.early = append(e.early, f)
}

// poll handles one frame, if one has come and nobody else wants the wire.
func (e *Endpoint) poll() (got bool) {
	if e.wireWaiters.Load() > 0 {
		e.needsYield.Store(true)
		return false
	}
	if !e.pollMu.TryLock() {
		return false
	}
	defer e.pollMu.Unlock()
	return e.pollLocked()
}

// pollInTurn is poll that waits for the wire, so that false means that nothing has come.
func (e *Endpoint) pollInTurn() (got bool) {
	e.pollMu.Lock()
	defer e.pollMu.Unlock()
	for range 2 { // a wire may need one poll to take a frame in and another to hand it over
		if e.pollLocked() {
			return true
		}
	}
	return false
}

func (e *Endpoint) pollLocked() (got bool) {
	var f Frame
	err := e.WithWire(func() (err error) {
		f, got, err = e.Wire.Poll()
		return err
	})
	if err != nil || !got {
		return false
	}
	if f.Peer < 0 || f.Peer >= e.Size {
		return true
	}
	if start, split := e.partial[f.Peer]; split || f.Head&continued != 0 {
		f.Body = append(start, f.Body...)
		if f.Head&continued != 0 {
			e.partial[f.Peer] = f.Body
			e.markActive()
			return true
		}
		delete(e.partial, f.Peer)
	}
	e.dispatch(f)
	return true
}

func (e *Endpoint) dispatch(f Frame) {
	id := f.Head >> idShift
	switch kind(f.Head & kindMask) {
	case kindRequest:
		e.Handle(Request{e, callID{f.Peer, id}, f.Body})
		e.markActive()
		return
	case kindReply:
		e.complete(f.Peer, id, f.Body, nil)
	case kindError:
		err := message.Read(f.Body).Failure()
		if err == nil {
			err = message.ErrMalformed
		}
		e.complete(f.Peer, id, nil, err)
	case kindLargeAhead:
		e.markActive()
	case kindCancel:
		e.cancelRequest(callID{f.Peer, id})
	case kindMessage:
		e.deliver(f)
	}
	if e.parked.Load() > 0 {
		e.needsYield.Store(true)
	}
}
