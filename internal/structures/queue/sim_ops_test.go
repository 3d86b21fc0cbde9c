//go:build sim

package queue_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/lease"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// simQueue is an open queue, of numbers or of byte strings, with the conversions
// between its messages and the model's.
type simQueue[T any] struct {
	*queue.Queue[T]
	limit       int
	encode      func(message, size int) T
	decode      func(T) int          // -1 if it is torn
	held        []*queue.Delivery[T] // not yet settled, oldest first
	hasDeadline bool                 // of an hour
	isTimed     bool                 // its messages may be delayed
}

// simImpatient is a context that ends when a call has waited a few times.
type simImpatient struct {
	context.Context
	looks int
}

func (c *simImpatient) Err() error {
	c.looks++
	if c.looks > 4 {
		return context.Canceled
	}
	return c.Context.Err()
}

// pushContext keeps a wait within the scheduler's bound on steps. In a full heap, each look compacts the delayed map.
func (q *simQueue[T]) pushContext(ctx context.Context) context.Context {
	if !q.isTimed {
		return ctx
	}
	return &simImpatient{Context: ctx}
}

// inner returns the handle behind the public one, whose timers the test runs.
func (q *simQueue[T]) inner() *iqueue.Typed[T] { return inner(q.Queue) }

func inner[T any](q *queue.Queue[T]) *iqueue.Typed[T] {
	return (*iqueue.Typed[T])(reflect.ValueOf(q).Elem().FieldByName("typed").UnsafePointer())
}

type (
	simClient[T any] = simtest.Client[*simQueue[T], simModel]
	simOp[T any]     = simtest.Op[*simQueue[T], simModel]
)

// The sizes of a byte string.
const (
	simSmall  = 8                // fits in an ordinary chunk
	simMedium = 40               // needs a chunk of its own
	simLarge  = simtest.PageSize // needs a run of pages
)

func simEncodeBytes(message, size int) []byte {
	b := bytes.Repeat([]byte{byte(message)}, size)
	b[0] = byte(size % 251)
	return b
}

func simDecodeBytes(b []byte) int {
	if len(b) < 2 || int(b[0]) != len(b)%251 || bytes.Count(b[1:], b[1:2]) != len(b)-1 {
		return -1
	}
	return int(b[1])
}

const simEveryByte = 0x0101010101010101

func simEncodeNumber(message, _ int) uint64 { return uint64(message) * simEveryByte }

func simDecodeNumber(n uint64) int {
	if n%simEveryByte != 0 {
		return -1
	}
	return int(n / simEveryByte)
}

// simCallPush records a push of n messages.
func simCallPush[T any](c *simClient[T], name string, n int, call func(q *simQueue[T], messages []int) (int, error)) {
	messages := make([]int, n)
	for i := range messages {
		messages[i] = c.NewValue()
	}
	c.Call(fmt.Sprint(name, " ", messages), func(q *simQueue[T]) simtest.Result {
		n, err := call(q, messages)
		return simtest.Result{N: n, Err: err}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simPushed(c.History(), r, c.Handle.limit, messages...)
	})
}

func simCountOne(err error) (int, error) {
	if err != nil {
		return 0, err
	}
	return 1, nil
}

func simPush[T any](size int) simOp[T] {
	return func(c *simClient[T]) {
		simCallPush(c, "Push", 1, func(q *simQueue[T], m []int) (int, error) {
			return simCountOne(q.Push(q.pushContext(c.Context()), q.encode(m[0], size)))
		})
	}
}

func simTryPush[T any](c *simClient[T]) {
	simCallPush(c, "TryPush", 1, func(q *simQueue[T], m []int) (int, error) { return simCountOne(q.TryPush(q.encode(m[0], simSmall))) })
}

func simPushBatch[T any](n int) simOp[T] {
	return func(c *simClient[T]) {
		simCallPush(c, "PushBatch", n, func(q *simQueue[T], messages []int) (int, error) {
			var vs []T
			for _, m := range messages {
				vs = append(vs, q.encode(m, simSmall))
			}
			return q.PushBatch(q.pushContext(c.Context()), vs)
		})
	}
}

func simPushInPlace(size int) simOp[[]byte] {
	return func(c *simClient[[]byte]) {
		simCallPush(c, "PushInPlace", 1, func(q *simQueue[[]byte], m []int) (int, error) {
			return simCountOne(queue.PushInPlace(c.Context(), q.Queue, size, func(b []byte) error {
				if bytes.Count(b, []byte{0}) != size {
					c.Failf("the space to fill is not zeroed")
				}
				message := simEncodeBytes(m[0], size)
				copy(b[:size/2], message)
				c.Step()
				copy(b, message)
				return nil
			}))
		})
	}
}

// simAbortPush has a fill that fails, so it must push nothing.
func simAbortPush(size int) simOp[[]byte] {
	return func(c *simClient[[]byte]) {
		errFill := errors.New("no")
		c.Call("PushInPlace that fails", func(q *simQueue[[]byte]) simtest.Result {
			err := queue.PushInPlace(c.Context(), q.Queue, size, func([]byte) error { return errFill })
			if errors.Is(err, errFill) {
				return simtest.Result{}
			}
			return simtest.Result{Err: err}
		}, func(r simtest.Result) []simtest.Transition[simModel] {
			if r.Err == nil {
				return nil
			}
			return simPushed(c.History(), r, c.Handle.limit, 0)
		})
	}
}

func simCallPop[T any](c *simClient[T], name string, most int, call func(*simQueue[T]) ([]T, error)) simtest.Result {
	c.Held++ // a message that has come back is leased while it is popped
	r := c.Call(name, func(q *simQueue[T]) (r simtest.Result) {
		vs, err := call(q)
		if err != nil {
			return simtest.Result{Err: err}
		}
		for _, v := range vs {
			r.OK, r.Values = true, append(r.Values, q.decode(v))
		}
		return r
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simPopped(r, c.Index, most)
	})
	c.Held--
	return r
}

func simSliceOfOne[T any](v T, err error) ([]T, error) { return []T{v}, err }

func simPop[T any](c *simClient[T]) {
	simCallPop(c, "Pop", 1, func(q *simQueue[T]) ([]T, error) { return simSliceOfOne(q.Pop(c.Context())) })
}

func simTryPopResult[T any](c *simClient[T]) simtest.Result {
	return simCallPop(c, "TryPop", 1, func(q *simQueue[T]) ([]T, error) { return simSliceOfOne(q.TryPop()) })
}

func simTryPop[T any](c *simClient[T]) { simTryPopResult(c) }

func simPopBatch[T any](c *simClient[T]) {
	simCallPop(c, "PopBatch", simMaxBatch, func(q *simQueue[T]) ([]T, error) {
		into := make([]T, simMaxBatch)
		n, err := q.PopBatch(c.Context(), into)
		return into[:n], err
	})
}

func simPopInPlace(c *simClient[[]byte]) {
	simCallPop(c, "PopInPlace", 1, func(q *simQueue[[]byte]) (vs [][]byte, err error) {
		err = queue.PopInPlace(c.Context(), q.Queue, func(b []byte) error {
			c.Step()
			vs = append(vs, bytes.Clone(b))
			return nil
		})
		return vs, err
	})
}

func simCallReceive[T any](c *simClient[T], name string, call func(*simQueue[T]) (*queue.Delivery[T], error)) simtest.Result {
	c.Held++
	return c.Call(name, func(q *simQueue[T]) simtest.Result {
		d, err := call(q)
		if err != nil {
			c.Held--
			return simtest.Result{Err: err}
		}
		if q.hasDeadline {
			q.inner().Untyped.StartDeadlines()
		}
		q.held = append(q.held, d)
		return simtest.Result{N: d.Attempts(), OK: true, Values: []int{q.decode(d.Value())}}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simReceived(r, c.Index, !strings.HasPrefix(name, "Try"), c.Handle.hasDeadline)
	})
}

func simReceive[T any](c *simClient[T]) {
	simCallReceive(c, "Receive", func(q *simQueue[T]) (*queue.Delivery[T], error) { return q.Receive(c.Context()) })
}

func simTryReceive[T any](c *simClient[T]) {
	simCallReceive(c, "TryReceive", (*simQueue[T]).TryReceive)
}

// simSettle ends the client's oldest delivery, if it has one. model gives the leases that may follow its lease.
func simSettle[T any](c *simClient[T], name string, settle func(*queue.Delivery[T]) error, model func(simLease, simtest.Result) []simLease) {
	if !c.IsOpen || len(c.Handle.held) == 0 {
		return
	}
	d := c.Handle.held[0]
	c.Handle.held = c.Handle.held[1:]
	simChangeLease(c, fmt.Sprint(name, " ", c.Handle.decode(d.Value())), d, settle, model)
	c.Held--
}

// simChangeLease makes a call on a delivery, which must have expired exactly if its lease is no longer the client's.
func simChangeLease[T any](c *simClient[T], name string, d *queue.Delivery[T], call func(*queue.Delivery[T]) error, model func(simLease, simtest.Result) []simLease) {
	isOurs := func(n simLease) bool {
		return int(n.message) == c.Handle.decode(d.Value()) && int(n.attempts) == d.Attempts()
	}
	c.Call(name, func(*simQueue[T]) simtest.Result {
		return simtest.Result{Err: call(d)}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return []simtest.Transition[simModel]{func(q simModel) (next []simModel) {
			held := q.heldBy(c.Index)
			i := slices.IndexFunc(held, isOurs)
			switch {
			case i < 0 && (r.Killed || r.Is(queue.ErrExpired)):
				return []simModel{q}
			case i < 0 || r.Err != nil:
				return nil
			}
			for _, after := range model(held[i], r) {
				next = append(next, q.withLease(after))
			}
			return next
		}}
	})
}

func simAck[T any](c *simClient[T]) {
	simSettle(c, "Ack", (*queue.Delivery[T]).Ack, func(n simLease, _ simtest.Result) []simLease { return []simLease{{message: n.message}} })
}

func simNack[T any](c *simClient[T]) {
	simSettle(c, "Nack", (*queue.Delivery[T]).Nack, func(n simLease, _ simtest.Result) []simLease { return []simLease{n.givenTo(simNobody)} })
}

// simReceiveInPlace settles the delivery in the handler, which then reads it again.
func simReceiveInPlace(isAck bool) simOp[[]byte] {
	settle := (*queue.Delivery[[]byte]).Nack
	if isAck {
		settle = (*queue.Delivery[[]byte]).Ack
	}
	return func(c *simClient[[]byte]) {
		c.Held++
		c.Call("ReceiveInPlace", func(q *simQueue[[]byte]) (r simtest.Result) {
			r.Err = queue.ReceiveInPlace(c.Context(), q.Queue, func(d *queue.Delivery[[]byte]) error {
				err := settle(d)
				c.Step()
				r.N, r.Values = d.Attempts(), []int{q.decode(d.Value())}
				return err
			})
			return r
		}, func(r simtest.Result) []simtest.Transition[simModel] {
			received := simReceived(r, c.Index, true, false)
			if r.Err != nil {
				return received
			}
			return append(received, func(q simModel) (next []simModel) {
				for _, n := range q.heldBy(c.Index) {
					switch {
					case !r.Killed && int(n.message) != r.Values[0]:
					case isAck:
						next = append(next, q.withLease(simLease{message: n.message}))
					default:
						next = append(next, q.withLease(n.givenTo(simNobody)))
					}
				}
				return next
			})
		})
		c.Held--
	}
}

// simRecover frees what the client's idle contexts hold, and scans for chunks to free.
func simRecover[T any](c *simClient[T]) {
	c.Call("Recover", func(*simQueue[T]) simtest.Result {
		return simtest.Result{Err: c.Segment.Recover()}
	}, func(simtest.Result) []simtest.Transition[simModel] { return nil })
}

func simCloseSend[T any](c *simClient[T]) {
	c.Call("CloseSend", func(q *simQueue[T]) simtest.Result {
		return simtest.Result{Err: q.CloseSend()}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simtest.Atomic(r, func(q simModel) (simModel, bool) {
			q.closed = true
			return q, r.Err == nil
		})
	})
}

func simLen[T any](c *simClient[T]) {
	c.Call("Len", func(q *simQueue[T]) (r simtest.Result) {
		r.N, r.Err = q.Len()
		return r
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simtest.Atomic(r, func(q simModel) (simModel, bool) {
			return q, r.Err == nil && max(r.N-q.length(), q.length()-r.N) <= simMaxBatch*r.Overlaps
		})
	})
}

// simRequireBlock fails unless a block in use has this size. It shows that a scenario gets where it means to.
func simRequireBlock[T any](size int) simOp[T] {
	return func(c *simClient[T]) {
		if !slices.ContainsFunc(c.Blocks(), func(b simtest.Block) bool { return b.Size == size }) {
			c.Failf("no block has %d bytes: %v", size, c.Blocks())
		}
	}
}

// simRequireTallies fails if the tallies have bytes but no messages. Len shows only the messages.
func simRequireTallies[T any](c *simClient[T]) {
	if !c.IsOpen {
		return
	}
	if messages, bytes := c.Handle.inner().Untyped.Held(); messages == 0 && bytes != 0 {
		c.Failf("no message is held, and the tallies have %d bytes", bytes)
	}
}

// simDieAfter has the client die when a write has given a word a value for which is holds.
func simDieAfter[T any](c *simClient[T], is func(word uint64) bool) {
	var written *uint64
	c.DieAt(func(step shm.Op, word *uint64) bool {
		if written != nil && is(*written) {
			return true
		}
		if written = nil; step == shm.Write {
			written = word
		}
		return false
	})
}

// simDyingAfterClaim dies when its lease has got into the head cursor, and is not yet counted.
func simDyingAfterClaim[T any](c *simClient[T]) {
	simtest.Seq(simTryPush[T], simTryReceive[T], simTryPush[T], simTryReceive[T], simAck[T], simTryPush[T])(c)
	simDieAfter(c, func(word uint64) bool { return lease.Of(chunklog.Cursor(word)) != 0 })
	simTryReceive(c)
}

// simSubject returns a subject that has no scenarios yet. Drawn programs also use the ops in more.
func simSubject[T any](name string, limit int, encode func(int, int) T, decode func(T) int, more ...simOp[T]) simtest.Subject[*simQueue[T], simModel] {
	return simtest.Subject[*simQueue[T], simModel]{
		Name: name,
		Open: func(s *segment.Segment) (*simQueue[T], error) {
			q, err := queue.Open[T](s, "queue", queue.WithLimit(limit))
			return &simQueue[T]{Queue: q, limit: limit, encode: encode, decode: decode}, err
		},
		Close:       (*simQueue[T]).Close,
		Remove:      func(s *segment.Segment) error { return queue.Remove(s, "queue") },
		Refusals:    []error{queue.ErrEmpty, io.EOF},
		AddRefusals: []error{queue.ErrFull, queue.ErrSendClosed},
		Release:     simModel.release,
		Inspect:     simLen[T],
		Drain: simtest.Seq(simTryReceive[T], simAck[T], simtest.UntilEmpty(simTryPopResult[T]), simTryPush[T], simTryPush[T], simTryPush[T], simLen[T],
			simCloseSend[T], simtest.UntilEmpty(simTryPopResult[T]), simRequireTallies[T]),
		Churn: simtest.Seq(simTryPop[T], simTryPush[T], simTryPush[T], simTryReceive[T], simAck[T], simTryPop[T], simTryPush[T], simTryPush[T], simTryPop[T], simTryPop[T]),
		Random: append(more, simPush[T](simSmall), simTryPush[T], simTryPush[T], simPushBatch[T](2), simPushBatch[T](simMaxBatch),
			simPop[T], simTryPop[T], simPopBatch[T], simReceive[T], simTryReceive[T], simAck[T], simNack[T],
			simtest.Seq(simTryReceive[T], simNack[T]), simtest.Seq(simTryReceive[T], simAck[T]), simLen[T], simtest.Seq(simTryPush[T], simCloseSend[T])),
	}
}
