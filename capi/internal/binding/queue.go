package binding

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/txn"
)

type openedQueue struct {
	*queue.Raw
	reader
	deliveries deliverySet
	delays     atomic.Pointer[[]Milliseconds] // of the back-off; nil for the default

	arrivals, room watch
	dozers         dozers
	awaitMessage   await
	refused        atomic.Pointer[pending] // the latest push that has timed out

	life    context.Context // ends when it is closed
	endLife context.CancelFunc
	calls   sync.RWMutex // close holds it, and each push, receive, ack and nack shares it
}

// pending is a push that needs room.
type pending struct {
	size      int
	isDelayed bool
}

func openQueue(s *openedSegment, name string, o Options) (container, error) {
	types, err := o.Type.layouts(queue.Kind)
	if err != nil {
		return nil, err
	}
	q := new(openedQueue)
	options := queue.Options{
		Limit: int(o.Limit), MustExist: o.MustExist, AckDeadline: o.AckDeadline.duration(), AutoRemove: o.AutoRemove, Backoff: q.backoff,
	}
	if o.DeadLetter != "" || o.DeadLetterAttempts != 0 {
		options.DeadLetter = &queue.DeadLetter{Name: o.DeadLetter, Attempts: int(o.DeadLetterAttempts)}
	}
	q.Raw, err = queue.OpenRawWith(s.attachment, name, types, options)
	if err != nil {
		return nil, err
	}
	q.reader = reader{form: formOf(s.attachment, q.Type(), o.Type), frames: &s.frames, of: q.Raw}
	q.awaitMessage = q.AwaitMessage
	q.room.hasBacklog = q.hasBacklog
	q.refused.Store(new(pending))
	q.life, q.endLife = context.WithCancel(context.Background())
	return q, nil
}

func (*openedQueue) noun() string               { return "queue" }
func (q *openedQueue) types() (key, value Type) { return Any, q.form.Type }
func (q *openedQueue) valueForm() form          { return q.form }
func (q *openedQueue) descriptor() (int, error) { return q.arrivals.open(0, q.awaitMessage) }

// SetBackoff sets the delays after a message's first failures. The last delay repeats.
func SetBackoff(h Handle, delays []Milliseconds) error {
	q, err := find[*openedQueue](h, "a queue")
	if err != nil {
		return err
	}
	if len(delays) == 0 || slices.Min(delays) < 0 {
		return q.Wrap(fmt.Errorf("%w: a back-off needs at least one delay, and none that is negative", fs.ErrInvalid))
	}
	q.delays.Store(new(slices.Clone(delays)))
	return nil
}

func (q *openedQueue) backoff(failures int) time.Duration {
	delays := q.delays.Load()
	if delays == nil {
		return queue.DefaultBackoff(failures)
	}
	return (*delays)[min(max(failures, 1), len(*delays))-1].duration()
}

func (q *openedQueue) push(message []byte, delay, timeout Milliseconds) error {
	q.calls.RLock()
	defer q.calls.RUnlock()
	return q.produce(pending{len(message), delay > 0}, timeout, func(ctx context.Context, wait bool) error {
		if delay > 0 {
			return q.PushAfter(ctx, wait, message, delay.duration())
		}
		_, err := q.Push(ctx, wait, message, 1)
		return err
	})
}

// pushFilled does not hold up a close, since fill may take long.
func (q *openedQueue) pushFilled(size int, fill func([]byte) bool, timeout Milliseconds) error {
	return q.produce(pending{size: size}, timeout, func(ctx context.Context, wait bool) error {
		return q.PushFilled(ctx, wait, size, fill)
	})
}

func (q *openedQueue) pushIn(tx *txn.Tx, message []byte, delay Milliseconds) error {
	return q.PushIn(tx, message, delay.duration())
}

func (q *openedQueue) produce(p pending, timeout Milliseconds, push func(ctx context.Context, wait bool) error) error {
	err := within(q.life, timeout, &q.room, push)
	if err == nil {
		return nil
	}
	lacksMemory := errors.Is(err, fault.ErrNoSpace) && !errors.Is(err, fault.ErrNeverFits)
	if lacksMemory && timeout == Watch && !q.hasGivenUpOn(p) {
		err = ErrTimeout
	}
	if isTimeout(err) || lacksMemory {
		q.refused.Store(new(p))
		q.room.noteFailure(p.size, q.roomFor(p))
	}
	return err
}

func (q *openedQueue) hasBacklog() bool {
	const many = 1000
	n, _ := q.Len() // the next try meets any error
	return n >= many
}

// hasGivenUpOn reports whether the wait for this push has just found that no room will come.
func (q *openedQueue) hasGivenUpOn(p pending) bool {
	const stale = 10 * time.Second
	r, hasEnded := q.room.outcome()
	return hasEnded && r.err != nil && r.size <= p.size && time.Since(r.endedAt) < stale
}

// roomFor returns the wait for a push. Shorter pushes may have been held off for it, and then its caller gets a head start.
func (q *openedQueue) roomFor(p pending) await {
	const longWait, headStart = 50 * time.Millisecond, 20 * time.Millisecond
	return func(ctx context.Context) error {
		began := time.Now()
		return q.AwaitRoom(ctx, p.size, p.isDelayed, func() {
			announce(ctx)
			if p.size < leastInPlace || time.Since(began) < longWait {
				return
			}
			for found := time.Now(); q.room.hasNotes.Load() && ctx.Err() == nil && time.Since(found) < headStart; {
				time.Sleep(time.Millisecond)
			}
		})
	}
}

// AbandonPush ends the wait for room, and with it any hold-off.
func AbandonPush(h Handle) error {
	q, err := find[*openedQueue](h, "a queue")
	if err == nil {
		q.refused.Store(new(pending))
		q.room.abandon()
	}
	return err
}

// RoomDescriptor returns a descriptor that is readable when a push may succeed.
func RoomDescriptor(h Handle) (int, error) {
	q, err := find[*openedQueue](h, "a queue")
	if err != nil {
		return 0, err
	}
	p := *q.refused.Load()
	return q.room.open(p.size, q.roomFor(p))
}

func (q *openedQueue) take(mode queue.Mode, timeout Milliseconds) (taken queue.Taken, err error) {
	mayDoze := timeout == Doze
	if mayDoze {
		timeout = Watch
	}
	taken, err = q.takeWithin(mode, timeout)
	if mayDoze && isTimeout(err) {
		err = q.dozers.doze(&q.arrivals, q.arm, func() error {
			taken, err = q.takeWithin(mode|queue.WaitsElsewhere, Try)
			return err
		})
		q.PassOn()
	}
	if isTimeout(err) {
		q.arrivals.noteFailure(0, q.awaitMessage)
	}
	return taken, err
}

func (q *openedQueue) arm() (a alarm, err error) {
	a.word, a.value, a.due, err = q.ArmArrivals()
	return a, err
}

func (q *openedQueue) takeWithin(mode queue.Mode, timeout Milliseconds) (taken queue.Taken, err error) {
	if timeout == Watch {
		mode |= queue.WaitsElsewhere
	}
	err = within(q.life, timeout, &q.arrivals, func(ctx context.Context, wait bool) (err error) {
		taken, err = q.Take(ctx, mode|queue.WaitIf(wait), 1)
		return err
	})
	if mode&queue.WaitsElsewhere != 0 && errors.Is(err, fault.ErrNoSpace) { // there is no lease until another delivery ends
		err = ErrTimeout
	}
	return taken, err
}

func (q *openedQueue) receive(timeout Milliseconds, buffer []byte) (Message, error) {
	q.calls.RLock()
	defer q.calls.RUnlock()
	taken, err := q.take(queue.Lease, timeout)
	if err != nil {
		return Message{}, err
	}
	d := &delivery{from: q}
	taken.Deliver(&d.Delivery)
	c, err := read(&q.reader, taken, buffer)
	if err != nil {
		_ = d.FailToDecode(err) // so that the messages behind it get their turn
		return Message{}, q.Wrap(err)
	}
	d.keep(c)
	d.StartDeadline()
	q.deliveries.add(d)
	return Message{Handle: add(d), Data: c.data, Attempts: d.Attempts()}, nil
}

// Pop takes a message for good. If it fits the buffer, it lies there and has no handle.
func Pop(h Handle, timeout Milliseconds, buffer []byte, mayStayInPlace bool) (Message, error) {
	q, err := find[*openedQueue](h, "a queue")
	if err != nil {
		return Message{}, err
	}
	taken, err := q.take(0, timeout)
	if err != nil {
		return Message{}, err
	}
	var c contents
	if mayStayInPlace {
		c, err = read(&q.reader, taken, buffer)
	} else {
		c, err = readCopy(&q.reader, taken, buffer)
	}
	if err != nil {
		return Message{}, q.Wrap(err)
	}
	return c.asMessage(), nil
}

// close gives back the deliveries itself. The queue's own handle would give them back only after the last
// message that is open in place had been closed.
func (q *openedQueue) close() error {
	q.endLife()
	q.dozers.wake()
	q.arrivals.close()
	q.room.close()
	q.calls.Lock()
	defer q.calls.Unlock()
	q.deliveries.giveBack()
	return q.Close()
}
