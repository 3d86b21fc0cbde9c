package transport

import (
	"context"

	"github.com/casement/casement/window/internal/message"
)

// callID names a call among all that reach an endpoint.
type callID struct {
	From int
	id   uint64
}

// Request is a call from another rank. Body is valid until the handler returns.
type Request struct {
	e *Endpoint
	callID
	Body []byte
}

// WantsReply reports whether the request came from a caller that waits, and not from CallOneWay.
func (r Request) WantsReply() bool { return r.id != 0 }

// Reply answers with err, or with body if err is nil. A failure to send it ends
// the endpoint.
func (r Request) Reply(body []byte, err error) {
	switch {
	case !r.WantsReply():
	case err != nil:
		_ = r.e.transmit(r.From, kindError, r.id, message.Writer(nil).Error(err), nil)
	default:
		_ = r.e.transmit(r.From, kindReply, r.id, body, nil)
	}
}

// Go answers from a new goroutine, so that f may wait. Its context ends with
// parent, with the endpoint, or when the caller gives up.
func (r Request) Go(parent context.Context, f func(context.Context) ([]byte, error)) {
	e := r.e
	ctx, cancel := context.WithCancel(parent)
	unbind := context.AfterFunc(e.life, cancel)
	e.mu.Lock()
	e.running[r.callID] = cancel
	e.mu.Unlock()
	e.answering.Add(1)
	e.needsYield.Store(true)
	e.workers.Go(func() {
		r.Reply(f(ctx))
		e.answering.Add(-1)
		unbind()
		cancel()
		e.cancelRequest(r.callID)
		e.markActive() // the caller's next request is likely to follow
	})
}

func (e *Endpoint) cancelRequest(t callID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if cancel := e.running[t]; cancel != nil {
		delete(e.running, t)
		cancel()
		e.needsYield.Store(true)
	}
}
