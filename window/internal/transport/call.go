package transport

// The caller's side of a request and its reply. request.go has the other side.

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/casement/casement/window/internal/message"
)

// call is a request that wants a reply.
type call struct {
	to   int
	id   uint64
	done chan struct{} // gets a token when body and err are the reply
	body []byte
	err  error
}

// spareCalls holds calls whose reply and token have been taken.
var spareCalls = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

// CallOneWay sends a request that gets no reply.
func (e *Endpoint) CallOneWay(to int, body []byte) error {
	return e.transmit(to, kindRequest, 0, body, nil)
}

// Call sends a request and returns the reply. If ctx ends first, the request may
// still take effect.
func (e *Endpoint) Call(ctx context.Context, to int, body []byte) ([]byte, error) {
	return e.Begin(to, body).Await(ctx)
}

// Pending is a call whose request has been sent, or could not be.
type Pending struct {
	e    *Endpoint
	call *call
	err  error
}

// Begin is the first half of Call, so that several can be under way. Await must follow.
func (e *Endpoint) Begin(to int, body []byte) Pending {
	c := e.newCall(to)
	return Pending{e, c, e.transmit(to, kindRequest, c.id, body, nil)}
}

// Await returns the reply.
func (p Pending) Await(ctx context.Context) ([]byte, error) {
	return p.e.endCall(p.call, p.awaitReply(ctx))
}

// AwaitOrDetach is Await for a caller whose next request must not overtake this request. If ctx
// ends first, it also returns a channel that is closed once the request can no longer take effect.
func (p Pending) AwaitOrDetach(ctx context.Context) (reply []byte, over <-chan struct{}, err error) {
	err = p.awaitReply(ctx)
	if err == nil || p.err != nil || ctx.Err() == nil {
		reply, err = p.e.endCall(p.call, err)
		return reply, nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = p.Await(context.Background())
	}()
	return nil, ended, err
}

// awaitReply waits until the reply is in the call.
func (p Pending) awaitReply(ctx context.Context) error {
	if p.err != nil {
		return p.err
	}
	return p.e.Await(ctx, p.call.done)
}

// CallToCompletion is Call for a request whose outcome must be known. If ctx ends, it
// asks the other rank to give up, and waits to hear whether it did.
func (e *Endpoint) CallToCompletion(ctx context.Context, to int, body []byte) ([]byte, error) {
	p := e.Begin(to, body)
	err := p.awaitReply(ctx)
	if err != nil && e.tooLateToCancel(p.call) {
		err = nil
	}
	return e.endCall(p.call, err)
}

func (e *Endpoint) newCall(to int) *call {
	c := spareCalls.Get().(*call)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastID++
	c.to, c.id = to, e.lastID
	e.calls[c.id] = c
	return c
}

// tooLateToCancel asks the other rank to give up a call, and waits for the reply. It reports
// whether the reply is the request's own outcome, and not a cancellation.
func (e *Endpoint) tooLateToCancel(c *call) bool {
	if err := e.transmit(c.to, kindCancel, c.id, nil, nil); err != nil {
		return false
	}
	if err := e.Await(context.Background(), c.done); err != nil {
		return false
	}
	return !errors.Is(c.err, context.Canceled)
}

// endCall returns a call's reply. If waiting for it has failed, it forgets the call.
func (e *Endpoint) endCall(c *call, failure error) ([]byte, error) {
	if failure != nil {
		e.complete(c.to, c.id, nil, nil)
		return nil, failure
	}
	body, err := c.body, c.err
	c.body, c.err = nil, nil
	spareCalls.Put(c)
	return body, err
}

// complete ends a call, if it is still open.
func (e *Endpoint) complete(from int, id uint64, body []byte, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c := e.calls[id]; c != nil && c.to == from {
		delete(e.calls, id)
		c.body, c.err = bytes.Clone(body), err
		c.done <- struct{}{}
	}
}

// failCallsToDead fails the calls to ranks that are gone, except the calls that those ranks had
// answered.
func (e *Endpoint) failCallsToDead() {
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
			e.complete(rank, id, nil, message.Died(rank))
		}
	}
}
