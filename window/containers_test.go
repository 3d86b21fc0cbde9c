package window_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/window"
)

type parcel struct {
	From int
	Name string
	When time.Time
	Data []float64
}

func parcelOf(from, n int) parcel {
	return parcel{from, fmt.Sprint("parcel ", n), time.Unix(int64(n), 5).UTC(), make([]float64, n+1)}
}

// opposite is on another node, if there are two of the same size.
func (r rank) opposite() int { return (r.me + r.Size()/2) % r.Size() }

// own returns a name that no other rank uses.
func (r rank) own(name string) string { return fmt.Sprint(name, r.me) }

func bare(err, want error) { equal(err == want, true) } //nolint:errorlint // these must come bare

type result[V any] struct {
	Value V
	OK    bool
}

func found[V any](v V, ok bool, err error) result[V] { return result[V]{v, must(ok, err)} }

var containerScenarios = []scenario{
	{"all push to one queue", func(r rank) {
		const each = 60
		q := must(window.OpenQueue[parcel](r.ctx, r.Group, 0, "parcels", queue.WithLimit(7)))
		var wait func()
		if r.me == r.last() {
			wait = background(func() {
				next := make([]int, r.Size())
				for p, err := range q.All(r.ctx) {
					equal(must(p, err), parcelOf(p.From, next[p.From]))
					next[p.From]++
				}
				equal(next, slices.Repeat([]int{each}, r.Size()))
			})
		}
		for n := 0; n < each; n += 12 {
			batch := make([]parcel, 11)
			for i := range batch {
				batch[i] = parcelOf(r.me, n+1+i)
			}
			check(q.Push(r.ctx, parcelOf(r.me, n)))
			equal(must(q.PushBatch(r.ctx, batch)), len(batch))
		}
		r.barrier()
		check(q.CloseSend())
		is(q.TryPush(parcel{}), queue.ErrSendClosed)
		if wait != nil {
			wait()
			bare(failure(q.Pop(r.ctx)), io.EOF)
		}
		check(q.Close())
	}},
	{"a queue's limit, batches and deliveries", func(r rank) {
		q := must(window.OpenQueue[int64](r.ctx, r.Group, r.opposite(), r.own("numbers"), queue.WithLimit(4)))
		bare(failure(q.TryPop()), queue.ErrEmpty)
		bare(failure(q.TryReceive()), queue.ErrEmpty)
		bare(failure(q.Pop(r.briefly())), context.DeadlineExceeded)
		bare(failure(q.Receive(r.briefly())), context.DeadlineExceeded)
		equal(must(q.PushBatch(r.ctx, []int64{1, 2, 3, 4})), 4)
		bare(q.TryPush(5), queue.ErrFull)
		bare(q.Push(r.briefly(), 5), context.DeadlineExceeded)
		cancelled, cancel := context.WithCancel(r.ctx)
		time.AfterFunc(time.Millisecond, cancel)
		bare(q.Push(cancelled, 5), context.Canceled) // while it waits
		bare(q.Push(cancelled, 5), context.Canceled) // before it begins

		d := must(q.Receive(r.ctx))
		equal([]int{int(d.Value()), d.Attempts(), must(q.Len())}, []int{1, 1, 4})
		check(d.Nack())
		is(d.Ack(), fs.ErrInvalid)
		d = must(q.TryReceive())
		equal([]int{int(d.Value()), d.Attempts()}, []int{1, 2})
		check(d.Ack())
		held := must(q.Receive(r.ctx))
		into := make([]int64, 5)
		equal(into[:must(q.PopBatch(r.ctx, into))], []int64{3, 4})

		check(q.Close()) // gives 2 back
		is(held.Ack(), segment.ErrClosed)
		is(q.TryPush(1), segment.ErrClosed)
		q = must(window.OpenQueue[int64](r.ctx, r.Group, r.opposite(), r.own("numbers")))
		equal(must(q.Pop(r.ctx)), 2)
		wait := background(func() { is(failure(q.Pop(r.ctx)), segment.ErrClosed) })
		check(q.Close())
		wait()
	}},
	{"waiting pops hold up nobody, and cancelled ones lose nothing", func(r rank) {
		q := must(window.OpenQueue[int](r.ctx, r.Group, r.opposite(), r.own("waiting")))
		const n = 40
		got := make([]int, n)
		var waits []func()
		for i := range got {
			waits = append(waits, background(func() {
				for err := context.DeadlineExceeded; err != nil; {
					is(err, context.DeadlineExceeded)
					check(r.ctx.Err())
					ctx, cancel := context.WithTimeout(r.ctx, time.Duration(i*i+200)*10*time.Microsecond)
					got[i], err = q.Pop(ctx)
					cancel()
				}
			}))
		}
		for i := range n {
			must(q.Len())
			check(q.Push(r.ctx, i))
		}
		for _, wait := range waits {
			wait()
		}
		slices.Sort(got)
		for i := range n {
			equal(got[i], i)
		}
		check(q.Close())
	}},
	{"messages of no bytes, and of many frames", func(r rank) {
		big := must(window.OpenQueue[[]byte](r.ctx, r.Group, r.opposite(), r.own("big")))
		check(big.Push(r.ctx, pattern(r.me, 3<<20)))
		equal(must(big.Pop(r.ctx)), pattern(r.me, 3<<20))
		empty := must(window.OpenQueue[struct{}](r.ctx, r.Group, r.opposite(), r.own("empty")))
		equal(must(empty.PushBatch(r.ctx, make([]struct{}, 3))), 3)
		equal(must(empty.PushBatch(r.ctx, nil)), 0)
		equal(must(empty.PopBatch(r.ctx, make([]struct{}, 9))), 3)
		check(errors.Join(big.Close(), empty.Close()))
	}},
	{"containers check their types", func(r rank) {
		type ab struct{ A, B int32 }
		type ba struct{ B, A int32 }
		must(queue.Open[ab](r.Segment(), "typed queue"))
		must(hashmap.Open[string, ab](r.Segment(), "typed map"))
		r.barrier()
		at := r.opposite()
		must(window.OpenQueue[ab](r.ctx, r.Group, at, "typed queue"))
		q, err := window.OpenQueue[ba](r.ctx, r.Group, at, "typed queue")
		equal(q == nil, true)
		is(err, segment.ErrTypeMismatch)
		mentions(err, "typed queue")
		is(failure(window.OpenMap[int, ab](r.ctx, r.Group, at, "typed map")), segment.ErrTypeMismatch)
		is(failure(window.OpenList[string, ab](r.ctx, r.Group, at, "typed map")), segment.ErrTypeMismatch)
		mentions(failure(window.OpenQueue[struct{ Bad chan int }](r.ctx, r.Group, at, "pointer")), "Bad")
		mentions(failure(window.OpenList[int, struct{ Bad chan int }](r.ctx, r.Group, at, "pointer")), "Bad")
		is(failure(window.OpenQueue[int](r.ctx, r.Group, at, "")), fs.ErrInvalid)
		is(failure(window.OpenMap[int, int](r.ctx, r.Group, r.Size(), "nowhere")), window.ErrRange)
	}},
	{"a list", func(r rank) {
		l := must(window.OpenList[float64, string](r.ctx, r.Group, r.opposite(), r.own("list")))
		equal(found(l.Load(1)), result[string]{})
		equal(found(l.LoadOrStore(1, "")), result[string]{"", false})
		equal(found(l.LoadOrStore(1, "other")), result[string]{"", true})
		check(l.Store(1, "one"))
		equal(found(l.Load(1)), result[string]{"one", true})
		mentions(l.Store(math.NaN(), "x"), "NaN")
		do := func(op list.Op) func(string, bool) (string, list.Op) {
			return func(old string, _ bool) (string, list.Op) { return old + "+", op }
		}
		equal(must(l.Update(1, do(list.Keep))), "one")
		equal(must(l.Update(1, do(list.Set))), "one+")
		is(failure(l.Update(1, do(7))), fs.ErrInvalid)
		equal(found(l.LoadAndDelete(1)), result[string]{"one+", true})
		equal(must(l.Update(1, do(list.Set))), "+")
		equal(must(l.Update(1, do(list.Delete))), "")
		equal(found(l.LoadAndDelete(1)), result[string]{})

		for k := 20; k > -20; k-- { // several pages
			check(l.Store(float64(k), strings.Repeat("v", 10_000)))
		}
		next := -5.0
		check(l.RangeFrom(-5.5, func(k float64, v string) bool {
			equal([]float64{k, float64(len(v))}, []float64{next, 10_000})
			next++
			return found(l.LoadAndDelete(k)).OK && k < 15
		}))
		equal(must(l.Len()), 40-21)
		check(l.Close())
		is(l.Store(1, ""), segment.ErrClosed)
	}},
	{"all update one map", func(r rank) {
		type key struct {
			Name string
			N    int8
		}
		const keys, rounds = 30, 3
		m := must(window.OpenMap[key, parcel](r.ctx, r.Group, r.last(), "map"))
		for i := range keys * rounds {
			must(m.Update(key{"k", int8(i / rounds)}, func(old parcel, _ bool) (parcel, hashmap.Op) {
				return parcelOf(old.From+1, 1000), hashmap.Set
			}))
		}
		r.barrier()
		var seen [keys]int
		check(m.Range(func(k key, v parcel) bool {
			seen[k.N] += v.From
			return true
		}))
		equal(seen[:], slices.Repeat([]int{rounds * r.Size()}, keys))
		equal(must(m.Len()), keys)
		check(m.Close())
	}},
}

// holdDelivery has one rank receive a message from a queue on the opposite node,
// and returns a function that waits for the message to be delivered again.
func holdDelivery(r rank, holder int) (awaitRedelivery func()) {
	q := must(window.OpenQueue[string](r.ctx, r.Group, (holder+r.Size()/2)%r.Size(), "held"))
	if r.me == holder {
		check(q.Push(r.ctx, "job"))
		must(q.Receive(r.ctx))
	}
	return func() {
		d := must(q.Receive(r.ctx))
		equal(fmt.Sprint(d.Value(), d.Attempts()), "job2")
		check(d.Ack())
	}
}
