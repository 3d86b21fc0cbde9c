// Package link carries requests, replies and letters between ranks, over a Wire
// that has to be polled.
//
// Messages from one rank to another arrive, and requests are handled, in the
// order of sending. Whoever holds the poll lock handles what arrives. That is
// usually a caller waiting for its reply, which saves a switch of goroutines;
// otherwise it is the endpoint's own goroutine, which naps for longer the longer
// nothing happens.
package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/window/internal/message"
)

// MaxFrame is the longest body that a Wire is given. Longer messages are split.
const MaxFrame = 1<<20 + 4<<10

// long is the length above which MPI may need many polls to deliver a frame.
const long = 64 << 10

// Frame is what a Wire carries.
type Frame struct {
	Peer int // the rank that it goes to, or came from
	Head uint64
	Body []byte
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
	request kind = iota // numbered zero if it wants no reply
	reply
	refusal // a reply that holds an error
	cancel
	letter
	herald // goes ahead of a long message, whose progress its receiver cannot see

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
	// Bell returns the word on which a rank of this node naps, and nil for others.
	Bell func(rank int) *shm.Counter
	// Gone reports whether a rank will never answer again.
	Gone func(rank int) bool
	// OneNode says that every sender rings the bell, so that naps can be long.
	OneNode bool
}

// Endpoint is one rank's end of the wire.
type Endpoint struct {
	Config
	life context.Context
	end  context.CancelCauseFunc
	pace

	wireMu sync.Mutex
	queued atomic.Int32 // waiting for wireMu, which a busy poller would hardly let them have

	pollMu  sync.Mutex
	partial map[int][]byte // by sender: the frames so far of a split message

	mu      sync.Mutex
	lastID  uint64
	calls   map[uint64]*call
	running map[ticket]context.CancelFunc
	letters []Frame
	mail    chan struct{} // has a token while letters is not empty
	handed  atomic.Bool   // a goroutine has been made ready, and may need this thread
	workers sync.WaitGroup
}

type call struct {
	to   int
	done chan struct{}
	body []byte
	err  error
}

// Open starts an endpoint. It looks for requests unasked only after Serve.
func Open(c Config) *Endpoint {
	e := &Endpoint{
		Config:  c,
		partial: map[int][]byte{},
		calls:   map[uint64]*call{},
		running: map[ticket]context.CancelFunc{},
		mail:    make(chan struct{}, 1),
	}
	e.roused = make(chan struct{}, 1)
	e.life, e.end = context.WithCancelCause(context.Background())
	e.workers.Go(e.run)
	return e
}

// Close ends all calls and requests. Once it returns, the wire is not used again.
func (e *Endpoint) Close() {
	e.end(fault.ErrClosed)
	e.ring(e.Rank)
	e.pollMu.Lock()
	e.pollMu.Unlock() //nolint:staticcheck // waits for a handler, which may start a worker
	e.workers.Wait()
	_ = e.WithWire(nil)
}

// WithWire calls f while nothing else uses the wire. A failure ends the endpoint.
func (e *Endpoint) WithWire(f func() error) error {
	if !e.wireMu.TryLock() {
		e.queued.Add(1)
		e.wireMu.Lock()
		e.queued.Add(-1)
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

func (e *Endpoint) send(to int, k kind, id uint64, body []byte) error {
	var unfinished bool
	err := e.WithWire(func() error {
		if len(body) > long && !e.OneNode {
			if err := e.Wire.Send(Frame{Peer: to, Head: uint64(herald)}); err != nil {
				return err
			}
		}
		head := uint64(k) | id<<idShift
		for ; len(body) > MaxFrame; body = body[MaxFrame:] {
			if err := e.Wire.Send(Frame{to, head | continued, body[:MaxFrame]}); err != nil {
				return err
			}
		}
		err := e.Wire.Send(Frame{to, head, body})
		unfinished = e.Wire.Sending()
		return err
	})
	e.ring(to)
	if unfinished && (k != request || id == 0) { // a caller polls for itself
		e.stir()
	}
	return err
}

// Tell sends a request that gets no reply.
func (e *Endpoint) Tell(to int, body []byte) error { return e.send(to, request, 0, body) }

// Call sends a request and returns the reply. If ctx ends first, the request may
// still take effect.
func (e *Endpoint) Call(ctx context.Context, to int, body []byte) ([]byte, error) {
	return e.call(ctx, to, body, false)
}

// CallSurely is Call for a request whose outcome must be known. If ctx ends, it
// asks the other rank to give up, and waits to hear whether it did.
func (e *Endpoint) CallSurely(ctx context.Context, to int, body []byte) ([]byte, error) {
	return e.call(ctx, to, body, true)
}

func (e *Endpoint) call(ctx context.Context, to int, body []byte, surely bool) ([]byte, error) {
	c := &call{to: to, done: make(chan struct{}, 1)}
	e.mu.Lock()
	e.lastID++
	id := e.lastID
	e.calls[id] = c
	e.mu.Unlock()

	err := e.send(to, request, id, body)
	if err == nil {
		err = e.await(ctx, c.done)
	}
	if err != nil && surely && e.send(to, cancel, id, nil) == nil {
		if e.await(context.Background(), c.done) == nil && !errors.Is(c.err, context.Canceled) {
			err = nil
		}
	}
	if err != nil {
		e.settle(to, id, nil, nil)
		return nil, err
	}
	return c.body, c.err
}

// settle ends a call, if it is still open.
func (e *Endpoint) settle(from int, id uint64, body []byte, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c := e.calls[id]; c != nil && c.to == from {
		delete(e.calls, id)
		c.body, c.err = bytes.Clone(body), err
		c.done <- struct{}{}
	}
}

// Post sends a letter, which waits in the other rank's mailbox for Collect.
func (e *Endpoint) Post(to int, body []byte) error { return e.send(to, letter, 0, body) }

// Collect waits for a letter, and empties the mailbox. It may come back with none.
func (e *Endpoint) Collect(ctx context.Context) ([]Frame, error) {
	if err := e.await(ctx, e.mail); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	letters := e.letters
	e.letters = nil
	return letters, nil
}

// poll handles one frame, if one has come and nobody else wants the wire.
func (e *Endpoint) poll() (got bool) {
	if e.queued.Load() > 0 {
		e.handed.Store(true)
		return false
	}
	if !e.pollMu.TryLock() {
		return false
	}
	defer e.pollMu.Unlock()
	return e.pollLocked()
}

func (e *Endpoint) pollLocked() (got bool) {
	var f Frame
	if e.WithWire(func() (err error) {
		f, got, err = e.Wire.Poll()
		return err
	}) != nil || !got {
		return false
	}
	if f.Peer < 0 || f.Peer >= e.Size {
		return true
	}
	if start, split := e.partial[f.Peer]; split || f.Head&continued != 0 {
		f.Body = append(start, f.Body...)
		if f.Head&continued != 0 {
			e.partial[f.Peer] = f.Body
			e.stir()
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
	case request:
		e.Handle(Request{e, ticket{f.Peer, id}, f.Body})
		e.stir()
		return
	case reply:
		e.settle(f.Peer, id, f.Body, nil)
	case refusal:
		err := message.Read(f.Body).Failure()
		if err == nil {
			err = message.ErrMalformed
		}
		e.settle(f.Peer, id, nil, err)
	case herald:
		e.stir()
	case cancel:
		e.stop(ticket{f.Peer, id})
	case letter:
		f.Body = bytes.Clone(f.Body)
		e.mu.Lock()
		e.letters = append(e.letters, f)
		e.mu.Unlock()
		select {
		case e.mail <- struct{}{}:
		default:
		}
	}
	if e.parked.Load() > 0 {
		e.handed.Store(true)
	}
}

// mourn fails the calls to ranks that are gone, except those that they had answered.
func (e *Endpoint) mourn() {
	e.mu.Lock()
	open := map[int][]uint64{}
	for id, c := range e.calls {
		open[c.to] = append(open[c.to], id)
	}
	e.mu.Unlock()
	for rank, ids := range open {
		if !e.Gone(rank) {
			continue
		}
		e.pollMu.Lock()
		for more := true; more; {
			more = e.pollLocked()
		}
		e.pollMu.Unlock()
		for _, id := range ids {
			e.settle(rank, id, nil, message.Died(rank))
		}
	}
}
