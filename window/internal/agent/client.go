package agent

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/rma"
	"github.com/casement/casement/window/internal/transport"
)

// A rank flushes of its own accord once it has maxInFlight bytes in flight to a server, so that a
// server that lags is not swamped. Each request counts for at least requestCost.
const maxInFlight, requestCost = 8 << 20, 4 << 10

// Client makes one rank's requests.
type Client struct {
	endpoint    *transport.Endpoint
	anyInFlight atomic.Bool // inFlight is not empty

	mu       sync.Mutex
	inFlight map[int]*inFlight // by server
	holding  map[int]bool      // the servers at which we may hold a lock or a handle
}

// inFlight counts the bytes of one-way requests to a server: the bytes sent, and the bytes that a
// flush has confirmed.
type inFlight struct{ sent, flushed int64 }

// NewClient returns a client that uses e.
func NewClient(e *transport.Endpoint) *Client {
	return &Client{endpoint: e, inFlight: map[int]*inFlight{}, holding: map[int]bool{}}
}

// buffers are for the requests that come in long runs. While pollers keep the cores busy, a page
// fault or a collection costs more than a round trip.
var buffers = sync.Pool{New: func() any { return new(message.Writer) }}

// sendOneWay sends a request that is complete after the next flush.
func (c *Client) sendOneWay(ctx context.Context, server int, w message.Writer) error {
	if err := c.endpoint.CallOneWay(server, w); err != nil {
		return err
	}
	c.mu.Lock()
	f := c.inFlight[server]
	if f == nil {
		f = new(inFlight)
		c.inFlight[server] = f
		c.anyInFlight.Store(true)
	}
	f.sent += max(int64(len(w)), requestCost)
	due := f.sent-f.flushed > maxInFlight
	c.mu.Unlock()
	if due {
		return c.Flush(ctx, server)
	}
	return nil
}

// Flush waits until a server has carried out all that it was sent.
func (c *Client) Flush(ctx context.Context, server int) error {
	c.mu.Lock()
	f := c.inFlight[server]
	if f == nil {
		c.mu.Unlock()
		return nil
	}
	sent := f.sent
	c.mu.Unlock()
	_, err := c.endpoint.Call(ctx, server, opFlush.begin(nil))
	if err != nil && ctx.Err() != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f.flushed = max(f.flushed, sent)
	if f.flushed == f.sent && c.inFlight[server] == f {
		delete(c.inFlight, server)
		c.anyInFlight.Store(len(c.inFlight) > 0)
	}
	return err
}

// FlushAll flushes every server.
func (c *Client) FlushAll(ctx context.Context) (err error) {
	if !c.anyInFlight.Load() {
		return nil
	}
	c.mu.Lock()
	servers := slices.Collect(maps.Keys(c.inFlight))
	c.mu.Unlock()
	for _, server := range servers {
		err = errors.Join(err, c.Flush(ctx, server))
	}
	return err
}

func (c *Client) hold(server int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding[server] = true
}

// Disconnect has the servers treat this rank's locks and deliveries as a dead rank's.
func (c *Client) Disconnect() (err error) {
	c.mu.Lock()
	servers := slices.Collect(maps.Keys(c.holding))
	c.mu.Unlock()
	for _, server := range servers {
		_, failure := c.endpoint.Call(context.Background(), server, opDisconnect.begin(nil))
		err = errors.Join(err, failure)
	}
	return err
}

// Puts gathers puts, or accumulates, to one part into as few requests as they fit in.
type Puts struct {
	client *Client
	target Target
	how    *rma.Reduction // nil for puts
	w      *message.Writer
}

// Puts begins a series of puts, which Send ends.
func (c *Client) Puts(t Target) Puts { return Puts{client: c, target: t} }

// Accumulates is Puts for pieces that are combined into the part.
func (c *Client) Accumulates(t Target, how rma.Reduction) Puts {
	return Puts{client: c, target: t, how: &how}
}

func (p *Puts) begin(w message.Writer) message.Writer {
	if p.how == nil {
		return p.target.begin(w, opPut)
	}
	return p.target.begin(w, opAccumulate).Int(int64(p.how.Op)).Bool(p.how.Float)
}

// Add copies src, and may send what it has so far.
func (p *Puts) Add(ctx context.Context, disp int64, src []byte) error {
	for len(src) > 0 {
		n := min(len(src), maxPayload)
		if p.w != nil && len(*p.w)+n > maxPayload {
			if err := p.Send(ctx); err != nil {
				return err
			}
		}
		if p.w == nil {
			p.w = buffers.Get().(*message.Writer)
			*p.w = p.begin((*p.w)[:0])
		}
		*p.w = p.w.Int(disp).Bytes(src[:n])
		disp, src = disp+int64(n), src[n:]
	}
	return nil
}

// Send sends the rest.
func (p *Puts) Send(ctx context.Context) error {
	w := p.w
	p.w = nil
	if w == nil {
		return nil
	}
	defer buffers.Put(w)
	return p.client.sendOneWay(ctx, p.target.Server, *w)
}

func (c *Client) fetch(ctx context.Context, server int, w message.Writer, n int) ([]byte, error) {
	data, err := c.endpoint.Call(ctx, server, w)
	if err == nil && len(data) != n {
		return nil, message.ErrMalformed
	}
	return data, err
}

// Get fills dst from a part.
func (c *Client) Get(ctx context.Context, t Target, disp int64, dst []byte) error {
	for len(dst) > 0 {
		n := min(len(dst), maxPayload)
		data, err := c.fetch(ctx, t.Server, t.begin(smallBuffer(), opGet).Int(disp).Int(int64(n)), n)
		if err != nil {
			return err
		}
		copy(dst, data)
		disp, dst = disp+int64(n), dst[n:]
	}
	return nil
}

// smallBuffer returns room for a request that carries no data.
func smallBuffer() message.Writer { return make(message.Writer, 0, 48) }

// GetPieces fills each piece from its displacement.
func (c *Client) GetPieces(ctx context.Context, t Target, pieces iter.Seq2[int64, []byte]) error {
	var (
		w     message.Writer
		dsts  [][]byte
		total int
	)
	send := func() error {
		data, err := c.fetch(ctx, t.Server, w, total)
		for _, dst := range dsts {
			data = data[copy(dst, data):]
		}
		dsts, total = dsts[:0], 0
		return err
	}
	for disp, dst := range pieces {
		for len(dst) > 0 {
			n := min(len(dst), maxPayload)
			if total > 0 && max(total+n, len(w)) > maxPayload {
				if err := send(); err != nil {
					return err
				}
			}
			if total == 0 {
				w = t.begin(w[:0], opGet)
			}
			w, dsts, total = w.Int(disp).Int(int64(n)), append(dsts, dst[:n]), total+n
			disp, dst = disp+int64(n), dst[n:]
		}
	}
	if total == 0 {
		return nil
	}
	return send()
}

// Atomic applies an operation to a word of a part.
func (c *Client) Atomic(ctx context.Context, t Target, o rma.Atomic, disp, operand, expected int64) (int64, error) {
	w := buffers.Get().(*message.Writer)
	defer buffers.Put(w)
	*w = t.begin((*w)[:0], opAtomic).Int(int64(o)).Int(disp).Int(operand).Int(expected)
	return number(c.endpoint.Call(ctx, t.Server, *w))
}

// number reads a reply that is one number.
func number(reply []byte, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	r := message.Read(reply)
	return r.Int(), r.End()
}

// Lock waits for the lock on a part.
func (c *Client) Lock(ctx context.Context, t Target, shared bool) (ownerDied bool, err error) {
	c.hold(t.Server)
	died, err := number(c.endpoint.CallToCompletion(ctx, t.Server, t.begin(smallBuffer(), opLock).Bool(shared)))
	return died != 0, err
}

// Unlock undoes Lock.
func (c *Client) Unlock(ctx context.Context, t Target, shared bool) error {
	_, err := c.endpoint.Call(ctx, t.Server, t.begin(smallBuffer(), opUnlock).Bool(shared))
	return err
}
