package queue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// ReceiveAny waits until one of the queues has a message, and in each pass prefers the earlier.
// take must take from the queue of that index in that mode. The index is -1 unless it names the
// queue that has given a message or an error.
func ReceiveAny(ctx context.Context, queues []*Queue, take func(index int, mode Mode) error) (index int, err error) {
	if index, err := validChoice(queues); err != nil {
		return index, err
	}
	if err := ctx.Err(); err != nil {
		return -1, err
	}
	c := choice{queues: queues, take: take, mode: Lease | waitsElsewhere}
	if !c.pass() && !queues[0].arrivals.Spin(c.pass) {
		c.wait(ctx)
	}
	return c.index, c.err
}

func validChoice(queues []*Queue) (index int, err error) {
	if len(queues) == 0 {
		return -1, fmt.Errorf("%w: there is no queue to receive from", fs.ErrInvalid)
	}
	for i, q := range queues {
		if q == nil {
			return i, fmt.Errorf("%w: queue %d is nil", fs.ErrInvalid, i)
		}
		if q.heap != queues[0].heap {
			return i, q.Wrap(fmt.Errorf("%w: it was opened through another Segment than the first", fs.ErrInvalid))
		}
	}
	return -1, nil
}

// choice is one call of ReceiveAny.
type choice struct {
	queues []*Queue
	take   func(int, Mode) error
	mode   Mode
	ended  map[int]bool // the queues that have given io.EOF
	signal listener     // nil until the call waits

	index int
	err   error
}

// pass tries each queue once, and reports whether the call has its result.
func (c *choice) pass() (isDone bool) {
	for i := range c.queues {
		if c.ended[i] {
			continue
		}
		err := c.take(i, c.mode)
		switch {
		case err == fault.ErrEmpty: //nolint:errorlint // it comes bare
		case errors.Is(err, errNoLease):
			c.mode |= again
		case err == io.EOF: //nolint:errorlint // it comes bare, unlike a codec's
			c.noteEnded(i)
		default:
			c.index, c.err = i, err
			return true
		}
	}
	c.index, c.err = -1, io.EOF
	return len(c.ended) == len(c.queues)
}

func (c *choice) noteEnded(i int) {
	if c.ended == nil {
		c.ended = map[int]bool{}
	}
	c.ended[i] = true
	if c.signal != nil {
		c.queues[i].stopListening(c.signal)
	}
}

func (c *choice) eachOpen(f func(*Queue, listener)) {
	for i, q := range c.queues {
		if !c.ended[i] {
			f(q, c.signal)
		}
	}
}

// wait makes a pass at each signal from the queues' relays, until the call has its result.
func (c *choice) wait(ctx context.Context) {
	c.signal = make(listener, 1)
	c.eachOpen((*Queue).listen)
	defer c.eachOpen((*Queue).stopListening)
	last := c.queues[len(c.queues)-1]
	standIn := last.newRelayWaiter()
	defer standIn.Done()
	for !c.pass() {
		if shm.Simulated { // a peer is one goroutine, so it is the last queue's relay itself
			_ = last.awaitWakeUp(ctx, standIn)
		} else {
			c.eachOpen(func(q *Queue, _ listener) { q.startRelay() })
			c.signal.await(ctx)
		}
		if err := ctx.Err(); err != nil {
			c.index, c.err = -1, err
			return
		}
	}
}
