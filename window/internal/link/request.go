package link

import (
	"context"

	"github.com/casement/casement/window/internal/message"
)

// ticket names a call among all that reach an endpoint.
type ticket struct {
	From int
	id   uint64
}

// Request is a call from another rank. Body is valid until the handler returns.
type Request struct {
	e *Endpoint
	ticket
	Body []byte
}

// WantsReply reports whether the request came from a call, not from Tell.
func (r Request) WantsReply() bool { return r.id != 0 }

// Reply answers with err, or with body if err is nil. A failure to send it ends
// the endpoint.
func (r Request) Reply(body []byte, err error) {
	switch {
	case !r.WantsReply():
	case err != nil:
		_ = r.e.send(r.From, refusal, r.id, message.Writer(nil).Error(err))
	default:
		_ = r.e.send(r.From, reply, r.id, body)
	}
}

// Go answers from a new goroutine, so that f may wait. Its context ends with
// parent, with the endpoint, or when the caller gives up.
func (r Request) Go(parent context.Context, f func(context.Context) ([]byte, error)) {
	e := r.e
	ctx, stop := context.WithCancel(parent)
	unbind := context.AfterFunc(e.life, stop)
	e.mu.Lock()
	e.running[r.ticket] = stop
	e.mu.Unlock()
	e.waiting.Add(1)
	e.handed.Store(true)
	e.workers.Go(func() {
		r.Reply(f(ctx))
		e.waiting.Add(-1)
		unbind()
		stop()
		e.stop(r.ticket)
		e.stir() // the caller's next request is likely to follow
	})
}

func (e *Endpoint) stop(t ticket) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if stop := e.running[t]; stop != nil {
		delete(e.running, t)
		stop()
		e.handed.Store(true)
	}
}
