package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"

	"github.com/casement/casement/internal/fault"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/transport"
)

type servedQueue struct {
	*iqueue.Raw

	// Room for a short push and its reply. Only the handler uses it.
	batches [1]batch
	reply   [16]byte

	mu         sync.Mutex
	deliveries map[int64]*iqueue.Delivery // they stay here, so that a caller cannot forge a delivery
	lastID     int64
}

// batch is count messages, end to end. If their width varies, count is one.
type batch struct {
	count int
	data  []byte
}

func (b batch) write(w message.Writer) message.Writer { return w.Int(int64(b.count)).Bytes(b.data) }

func readBatch(r *message.Reader) batch { return batch{r.Upto(math.MaxInt32), r.Bytes()} }

// serve tries each call at once, and hands it to a goroutine only if the call must wait.
func (q *servedQueue) serve(req transport.Request, c *caller, o op, r *message.Reader) ([]byte, error) {
	switch o {
	case opPush:
		return q.push(req, c, r)
	case opPop:
		wait, most := r.Bool(), r.Upto(math.MaxInt)
		return serveTake(req, c, r, wait, func(ctx context.Context, wait bool) ([]byte, error) { return q.pop(ctx, wait, most) })
	case opReceive:
		return serveTake(req, c, r, r.Bool(), q.receive)
	case opSettle, opUndecodable:
		return nil, q.settle(o, r)
	case opCloseSend:
		if err := r.End(); err != nil {
			return nil, err
		}
		return nil, q.CloseSend()
	}
	return nil, message.ErrMalformed
}

// serveTake answers a pop or a receive, whose arguments have been read from r.
func serveTake(
	req transport.Request, c *caller, r *message.Reader, wait bool, take func(ctx context.Context, wait bool) ([]byte, error),
) ([]byte, error) {
	if err := r.End(); err != nil {
		return nil, err
	}
	if reply, err := take(c.life, false); !wait || !errors.Is(err, fault.ErrEmpty) {
		return reply, err
	}
	return c.replyLater(req, func(ctx context.Context) ([]byte, error) { return take(ctx, true) })
}

func (q *servedQueue) pop(ctx context.Context, wait bool, most int) ([]byte, error) {
	var w message.Writer
	_, err := q.PopBatch(ctx, wait, most, func(messages []byte, n int) { w = batch{n, messages}.write(w) })
	return w, err
}

func (q *servedQueue) receive(ctx context.Context, wait bool) ([]byte, error) {
	taken, err := q.Take(ctx, iqueue.Lease|iqueue.WaitIf(wait), 1)
	if err != nil {
		return nil, err
	}
	defer taken.Done()
	d := new(iqueue.Delivery)
	taken.Deliver(d)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastID++
	q.deliveries[q.lastID] = d
	return message.Writer(nil).Int(q.lastID).Int(int64(d.Attempts())).Bytes(taken.Bytes()), nil
}

func (q *servedQueue) settle(o op, r *message.Reader) error {
	id, ack := r.Int(), o == opSettle && r.Bool()
	if err := r.End(); err != nil {
		return err
	}
	q.mu.Lock()
	d, ok := q.deliveries[id]
	delete(q.deliveries, id)
	q.mu.Unlock()
	switch {
	case !ok:
		return fmt.Errorf("%w: the delivery is settled already", fs.ErrInvalid)
	case ack:
		return d.Ack()
	case o == opUndecodable:
		return d.FailToDecode(fault.ErrDecode)
	}
	return d.Nack()
}

// pushProgress is the progress of one opPush.
type pushProgress struct {
	batches []batch
	done    int
}

func (q *servedQueue) push(req transport.Request, c *caller, r *message.Reader) ([]byte, error) {
	wait := r.Bool()
	p := pushProgress{batches: q.batches[:0]}
	defer clear(q.batches[:])
	for r.More() {
		next := readBatch(r)
		if err := q.Verify(next.data, next.count); err != nil { // before any batch is pushed
			return nil, malformed(err)
		}
		p.batches = append(p.batches, next)
	}
	if err := r.End(); err != nil {
		return nil, err
	}
	err := p.advance(c.life, q.Raw, false)
	if !wait || !errors.Is(err, fault.ErrFull) && !errors.Is(err, fault.ErrNoSpace) {
		return p.write(q.reply[:0], err), nil
	}
	rest := p.clone()
	return c.replyLater(req, func(ctx context.Context) ([]byte, error) {
		err := rest.advance(ctx, q.Raw, true)
		return rest.write(nil, err), nil
	})
}

// clone returns a copy that outlasts the request.
func (p *pushProgress) clone() *pushProgress {
	rest := &pushProgress{done: p.done}
	for _, b := range p.batches {
		rest.batches = append(rest.batches, batch{b.count, bytes.Clone(b.data)})
	}
	return rest
}

func (p *pushProgress) advance(ctx context.Context, q *iqueue.Raw, wait bool) error {
	for ; len(p.batches) > 0; p.batches = p.batches[1:] {
		first := &p.batches[0]
		n, err := q.Push(ctx, wait, first.data, first.count)
		p.done += n
		if err != nil {
			first.data, first.count = first.data[n*max(q.Type().Width(), 0):], first.count-n
			return err
		}
	}
	return nil
}

func (p *pushProgress) write(w message.Writer, err error) message.Writer {
	return w.Int(int64(p.done)).Error(err)
}
