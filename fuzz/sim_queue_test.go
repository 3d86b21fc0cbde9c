//go:build sim

package fuzz_test

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// pipe is an open queue, of numbers or of byte strings, that speaks in the model's bytes.
type pipe[T any] struct {
	*queue.Queue[T]
	limit  int
	encode func(message, size int) T
	decode func(T) int // -1 if it is torn
	held   []*queue.Delivery[T]
}

type (
	piper[T any]  = client[*pipe[T], line]
	pipeOp[T any] = op[*pipe[T], line]
)

// The sizes of a byte string: in an ordinary chunk, in one of its own, and in a run of pages.
const small, medium, large = 8, 40, heap.PageSize

func encodeBytes(message, size int) []byte {
	b := bytes.Repeat([]byte{byte(message)}, size)
	b[0] = byte(size % 251)
	return b
}

func decodeBytes(b []byte) int {
	if len(b) < 2 || int(b[0]) != len(b)%251 || bytes.Count(b[1:], b[1:2]) != len(b)-1 {
		return -1
	}
	return int(b[1])
}

const everyByte = 0x0101010101010101

func encodeNumber(message, _ int) uint64 { return uint64(message) * everyByte }

func decodeNumber(n uint64) int {
	if n%everyByte != 0 {
		return -1
	}
	return int(n / everyByte)
}

// producing records a push of n messages. In its result, ok says that the heap was filled.
func producing[T any](c *piper[T], what string, n int, push func(q *pipe[T], messages []int) (int, error)) {
	messages := make([]int, n)
	for i := range messages {
		messages[i] = c.value()
	}
	c.call(fmt.Sprint(what, " ", messages), func(q *pipe[T]) result {
		n, err := push(q, messages)
		return result{n: n, ok: c.full, err: err}
	}, func(r result) []part[line] { return pushed(&c.history, r, c.handle.limit, messages...) })
}

func one(err error) (int, error) {
	if err != nil {
		return 0, err
	}
	return 1, nil
}

func push[T any](size int) pipeOp[T] {
	return func(c *piper[T]) {
		producing(c, "Push", 1, func(q *pipe[T], m []int) (int, error) { return one(q.Push(c.ctx, q.encode(m[0], size))) })
	}
}

func tryPush[T any](c *piper[T]) {
	producing(c, "TryPush", 1, func(q *pipe[T], m []int) (int, error) { return one(q.TryPush(q.encode(m[0], small))) })
}

func pushBatch[T any](n int) pipeOp[T] {
	return func(c *piper[T]) {
		producing(c, "PushBatch", n, func(q *pipe[T], messages []int) (int, error) {
			var vs []T
			for _, m := range messages {
				vs = append(vs, q.encode(m, small))
			}
			return q.PushBatch(c.ctx, vs)
		})
	}
}

func pushInPlace(size int) pipeOp[[]byte] {
	return func(c *piper[[]byte]) {
		producing(c, "PushInPlace", 1, func(q *pipe[[]byte], m []int) (int, error) {
			return one(queue.PushInPlace(c.ctx, q.Queue, size, func(b []byte) error {
				if bytes.Count(b, []byte{0}) != size {
					c.failf("%s: the space to fill is not zeroed", c.Name)
				}
				message := encodeBytes(m[0], size)
				copy(b[:size/2], message)
				c.world.Mark()
				copy(b, message)
				return nil
			}))
		})
	}
}

// abortPush has a fill that fails, so it must push nothing.
func abortPush(size int) pipeOp[[]byte] {
	return func(c *piper[[]byte]) {
		errFill := errors.New("no")
		c.call("PushInPlace that fails", func(q *pipe[[]byte]) result {
			err := queue.PushInPlace(c.ctx, q.Queue, size, func([]byte) error { return errFill })
			if errors.Is(err, errFill) {
				return result{}
			}
			return result{ok: c.full, err: err}
		}, func(r result) []part[line] {
			if r.err == nil {
				return nil
			}
			return pushed(&c.history, r, c.handle.limit, 0)
		})
	}
}

func consuming[T any](c *piper[T], what string, most int, pop func(*pipe[T]) ([]T, error)) result {
	c.loans++ // a message that has come back is on loan while it is popped
	r := c.call(what, func(q *pipe[T]) (r result) {
		var vs []T
		if vs, r.err = pop(q); r.err == nil {
			for _, v := range vs {
				r.ok, r.values = true, append(r.values, q.decode(v))
			}
		}
		return r
	}, func(r result) []part[line] { return popped(r, c.Index, most) })
	c.loans--
	return r
}

func single[T any](v T, err error) ([]T, error) { return []T{v}, err }

func pop[T any](c *piper[T]) {
	consuming(c, "Pop", 1, func(q *pipe[T]) ([]T, error) { return single(q.Pop(c.ctx)) })
}

func tryTake[T any](c *piper[T]) result {
	return consuming(c, "TryPop", 1, func(q *pipe[T]) ([]T, error) { return single(q.TryPop()) })
}

func tryPop[T any](c *piper[T]) { tryTake(c) }

func popBatch[T any](c *piper[T]) {
	consuming(c, "PopBatch", maxBatch, func(q *pipe[T]) ([]T, error) {
		into := make([]T, maxBatch)
		n, err := q.PopBatch(c.ctx, into)
		return into[:n], err
	})
}

func popInPlace(c *piper[[]byte]) {
	consuming(c, "PopInPlace", 1, func(q *pipe[[]byte]) (vs [][]byte, err error) {
		err = queue.PopInPlace(c.ctx, q.Queue, func(b []byte) error {
			c.world.Mark()
			vs = append(vs, bytes.Clone(b))
			return nil
		})
		return vs, err
	})
}

func receiving[T any](c *piper[T], what string, receive func(*pipe[T]) (*queue.Delivery[T], error)) result {
	c.loans++
	return c.call(what, func(q *pipe[T]) result {
		d, err := receive(q)
		if err != nil {
			c.loans--
			return result{err: err}
		}
		q.held = append(q.held, d)
		return result{n: d.Attempts(), ok: true, values: []int{q.decode(d.Value())}}
	}, func(r result) []part[line] { return received(r, c.Index) })
}

func receive[T any](c *piper[T]) {
	receiving(c, "Receive", func(q *pipe[T]) (*queue.Delivery[T], error) { return q.Receive(c.ctx) })
}

func tryReceive[T any](c *piper[T]) { receiving(c, "TryReceive", (*pipe[T]).TryReceive) }

// settling ends the client's oldest delivery, if it has one.
func settling[T any](c *piper[T], what string, settle func(*queue.Delivery[T]) error, keep bool) {
	if !c.isOpen || len(c.handle.held) == 0 {
		return
	}
	d := c.handle.held[0]
	c.handle.held = c.handle.held[1:]
	after := loan{message: byte(c.handle.decode(d.Value())), holder: nobody}
	if keep {
		after.attempts = byte(d.Attempts())
	}
	c.call(fmt.Sprint(what, " ", after.message), func(*pipe[T]) result { return result{err: settle(d)} }, func(r result) []part[line] {
		return atomic(r, func(l line) (line, bool) { return l.lend(after), r.err == nil })
	})
	c.loans--
}

func ack[T any](c *piper[T])  { settling(c, "Ack", (*queue.Delivery[T]).Ack, false) }
func nack[T any](c *piper[T]) { settling(c, "Nack", (*queue.Delivery[T]).Nack, true) }

func closeSend[T any](c *piper[T]) {
	c.call("CloseSend", func(q *pipe[T]) result { return result{err: q.CloseSend()} }, func(r result) []part[line] {
		return atomic(r, func(l line) (line, bool) {
			l.closed = true
			return l, r.err == nil
		})
	})
}

func queueLen[T any](c *piper[T]) {
	c.call("Len", func(q *pipe[T]) (r result) {
		r.n, r.err = q.Len()
		return r
	}, func(r result) []part[line] {
		return atomic(r, func(l line) (line, bool) {
			return l, r.err == nil && max(r.n-l.length(), l.length()-r.n) <= maxBatch*r.rivals
		})
	})
}

// queueOf returns a subject that has no scenarios yet.
func queueOf[T any](name string, limit int, encode func(int, int) T, decode func(T) int, more ...pipeOp[T]) subject[*pipe[T], line] {
	return subject[*pipe[T], line]{
		name: name,
		open: func(s *segment.Segment) (*pipe[T], error) {
			q, err := queue.Open[T](s, "queue", queue.WithLimit(limit))
			return &pipe[T]{Queue: q, limit: limit, encode: encode, decode: decode}, err
		},
		close:   (*pipe[T]).Close,
		remove:  func(s *segment.Segment) error { return queue.Remove(s, "queue") },
		abandon: line.abandon,
		inspect: queueLen[T],
		drain: seq(tryReceive[T], ack[T], untilEmpty(tryTake[T]), tryPush[T], tryPush[T], tryPush[T], queueLen[T],
			closeSend[T], untilEmpty(tryTake[T])),
		churn: seq(tryPop[T], tryPush[T], tryPush[T], tryReceive[T], ack[T], tryPop[T], tryPush[T], tryPush[T], tryPop[T], tryPop[T]),
		random: append(more, push[T](small), tryPush[T], tryPush[T], pushBatch[T](2), pushBatch[T](maxBatch),
			pop[T], tryPop[T], popBatch[T], receive[T], tryReceive[T], ack[T], nack[T],
			seq(tryReceive[T], nack[T]), seq(tryReceive[T], ack[T]), queueLen[T], seq(tryPush[T], closeSend[T])),
	}
}

// A chunk holds three messages of one word.
var _ = func() bool {
	type T = uint64
	type ops = []pipeOp[T]
	type C = piper[T]
	put, lent := push[T](small), seq(push[T](small), receive[T])
	q := queueOf("queue", 0, encodeNumber, decodeNumber)
	q.scenarios = []scenario[*pipe[T], line]{
		{name: "first", small: true, race: ops{put, tryPop[T]}},
		{name: "wake", small: true, before: ops{seq(put, pop[T])}, race: ops{pop[T], put}},
		{name: "baton", small: true, before: ops{seq(put, pop[T])}, race: ops{pop[T], pop[T], pushBatch[T](2)}},
		{name: "baton-return", before: ops{2: times(2, lent)}, race: ops{receive[T], pop[T], (*C).close}},
		{name: "baton-eof", before: ops{2: lent}, race: ops{pop[T], receive[T], seq(closeSend[T], ack[T])}},
		{name: "cancel", small: true, before: ops{seq(put, pop[T])}, race: ops{put, seq(put, pop[T], tryPop[T])}},
		{name: "extend", small: true, before: ops{times(3, put)}, race: ops{put, put}},
		{name: "unlink", small: true, before: ops{seq(times(5, put), times(3, pop[T]))}, race: ops{pop[T], seq(pop[T], tryPop[T])}},
		{name: "turnover", small: true, before: ops{seq(times(3, put), times(3, pop[T]))}, race: ops{put, seq(tryPop[T], put)}},
		{name: "batch", small: true, before: ops{pushBatch[T](3)}, race: ops{pushBatch[T](maxBatch), seq(popBatch[T], put)}},
		{name: "receive", small: true, before: ops{seq(times(4, put), receive[T], ack[T])}, race: ops{seq(receive[T], ack[T]), seq(receive[T], pop[T])}},
		{name: "nack", small: true, before: ops{seq(lent, put)}, race: ops{seq(nack[T], tryReceive[T]), seq(pop[T], tryPop[T])}},
		{name: "redeliver", before: ops{put}, race: ops{seq(receive[T], nack[T], receive[T]), seq(receive[T], ack[T])}},
		{name: "pinned", before: ops{seq(lent, times(5, put))}, race: ops{nack[T], seq(popBatch[T], popBatch[T], tryPop[T])}},
		{name: "leases", before: ops{seq(times(5, put), times(3, receive[T]))}, race: ops{receive[T], receive[T]}},
		{name: "closesend", small: true, before: ops{put}, race: ops{put, seq(closeSend[T], pop[T], pop[T])}},
		{name: "eof", small: true, before: ops{lent}, race: ops{seq(closeSend[T], ack[T]), pop[T]}},
		{name: "close", before: ops{times(2, lent), lent}, race: ops{(*C).close, seq(receive[T], (*C).detach)}},
		{name: "three", before: ops{times(3, put)}, race: ops{times(2, put), seq(receive[T], pop[T]), seq(put, popBatch[T], queueLen[T])}},
		{name: "audit", before: ops{seq(lent, times(3, put))}, race: ops{(*C).audit, seq(popBatch[T], put)}},
		{name: "create", cold: true, race: ops{put, tryPop[T]}},
		{name: "remove", cold: true, before: ops{seq(lent, times(5, put), (*C).close), (*C).attach}, race: ops{(*C).remove, tryPop[T]}},
		{name: "remove-orphan", cold: true, dead: 1, before: ops{(*C).attach, seq(lent, times(5, put))}, race: ops{(*C).remove}},
		{name: "full", full: true, before: ops{times(6, put)}, race: ops{seq(tryPush[T], put), seq(receive[T], ack[T], popBatch[T])}},
		{name: "reserve", small: true, full: true, before: ops{times(3, put)}, race: ops{tryReceive[T], tryReceive[T], tryReceive[T]}},
		{name: "full-open", cold: true, full: true, before: ops{put}, race: ops{(*C).close, seq(receive[T], (*C).close, (*C).remove)}},
	}
	limited := queueOf("limit", 2, encodeNumber, decodeNumber)
	limited.scenarios = []scenario[*pipe[T], line]{
		{name: "wait", small: true, before: ops{times(2, put)}, race: ops{put, pop[T]}},
		{name: "baton", before: ops{times(2, put)}, race: ops{put, put, popBatch[T]}},
		{name: "baton-closed", before: ops{times(2, put)}, race: ops{put, put, closeSend[T]}},
		{name: "rivals", small: true, before: ops{put}, race: ops{tryPush[T], seq(tryPush[T], tryPush[T], pop[T])}},
		{name: "ack", before: ops{put, lent}, race: ops{pushBatch[T](3), seq(ack[T], popBatch[T])}},
	}
	return join(q) && join(limited)
}()

var _ = func() bool {
	type T = []byte
	type ops = []pipeOp[T]
	more := ops{push[T](medium), push[T](large), pushInPlace(small), pushInPlace(large), abortPush(small), abortPush(medium), popInPlace}
	q := queueOf("bytes", 0, encodeBytes, decodeBytes, more...)
	q.scenarios = []scenario[*pipe[T], line]{
		{name: "inplace", small: true, before: ops{tryPush[T]}, race: ops{pushInPlace(small), seq(tryPush[T], popInPlace, popInPlace)}},
		{name: "solo", small: true, before: ops{tryPush[T]}, race: ops{push[T](medium), seq(pushInPlace(medium), closeSend[T])}},
		{name: "large", race: ops{pushInPlace(large), popInPlace}},
		{name: "large-loan", before: ops{push[T](large)}, race: ops{seq(receive[T], nack[T]), seq(receive[T], ack[T])}},
		{name: "large-full", full: true, before: ops{push[T](large)}, race: ops{push[T](large), pop[T]}},
	}
	limited := queueOf("bytes-limit", 2, encodeBytes, decodeBytes, more...)
	limited.scenarios = []scenario[*pipe[T], line]{
		{name: "large", before: ops{times(2, push[T](large))}, race: ops{push[T](small), pop[T]}},
		{name: "abort", before: ops{tryPush[T]}, race: ops{seq(abortPush(small), abortPush(medium)), seq(push[T](small), popInPlace)}},
	}
	return join(q) && join(limited)
}()
