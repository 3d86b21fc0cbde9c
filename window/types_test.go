package window_test

import (
	"errors"
	"io/fs"
	"net/netip"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/window"
)

type route struct {
	Hops  []string
	Costs map[string]*int
	Next  *route
	Done  func() `casement:"-"`
}

// word marshals as any text, and refuses to come back if that is empty.
type word struct{ text *string }

func (w word) MarshalBinary() ([]byte, error) { return []byte(*w.text), nil }

func (w *word) UnmarshalBinary(b []byte) error {
	if len(b) == 0 {
		return errors.New("no word")
	}
	w.text = new(string(b))
	return nil
}

var typeScenarios = []scenario{
	{"extended types", func(r rank) {
		sent, ring := route{Hops: []string{"a"}, Costs: map[string]*int{"b": new(1), "c": nil}, Next: &route{}}, &route{}
		ring.Next = ring
		q := must(window.OpenQueue[route](r.ctx, r.Group, r.opposite(), r.own("routes")))
		n, err := q.PushBatch(r.ctx, []route{sent, *ring, sent})
		is(err, fs.ErrInvalid)
		equal([]int{n, must(q.Len())}, []int{1, 1})
		is(q.TryPush(*ring), fs.ErrInvalid)
		equal(must(q.Receive(r.ctx)).Value(), sent)

		m := must(window.OpenMap[netip.Addr, route](r.ctx, r.Group, r.opposite(), r.own("routes by address")))
		check(m.Store(netip.IPv6Loopback(), sent))
		is(m.Store(netip.IPv6Loopback(), *ring), fs.ErrInvalid)
		equal(found(m.LoadAndDelete(netip.IPv6Loopback())), result[route]{sent, true})
		equal(found(m.LoadAndDelete(netip.IPv6Loopback())), result[route]{})
	}},
	{"a flat type that omits a field", func(r rank) {
		type plain struct{ N, Secret int }
		type tagged struct {
			N      int
			Secret int `casement:"-"`
		}
		must(must(window.OpenQueue[tagged](r.ctx, r.Group, r.opposite(), r.own("tagged"))).PushBatch(r.ctx, []tagged{{1, 9}}))
		equal(must(must(window.OpenQueue[plain](r.ctx, r.Group, r.opposite(), r.own("tagged"))).TryPop()), plain{N: 1})
	}},
	{"what cannot be decoded", func(r rank) {
		good, bad := word{new("good")}, word{new("")}
		q := must(window.OpenQueue[word](r.ctx, r.Group, r.opposite(), r.own("words")))
		must(q.PushBatch(r.ctx, []word{bad, good, bad, good}))
		batch := make([]word, 2)
		n, err := q.PopBatch(r.ctx, batch)
		is(err, codec.ErrDecode)
		undecoded, _ := errors.AsType[*codec.DecodeError](err)
		equal(undecoded != nil && string(undecoded.Data) == "\x00", true) // the length of the empty word
		equal([]any{n, *batch[0].text}, []any{1, "good"})
		is(failure(q.Receive(r.ctx)), codec.ErrDecode)
		equal(must(q.Len()), 2)
		equal(*must(q.TryPop()).text, "good")

		l := must(window.OpenList[int, word](r.ctx, r.Group, r.opposite(), r.own("list of words")))
		check(errors.Join(l.Store(1, bad), l.Store(2, good)))
		_, _, err = l.LoadAndDelete(1)
		is(err, codec.ErrDecode)
		var keys []int
		is(l.Range(func(k int, _ word) bool {
			keys = append(keys, k)
			return true
		}), codec.ErrDecode)
		equal([]any{keys, must(l.Len())}, []any{[]int{2}, 2})
	}},
	{"no codec on any node", func(r rank) {
		for _, at := range []int{r.me, r.opposite()} {
			for _, option := range []queue.Option{queue.WithCodec(codec.JSON), queue.WithAckDeadline(1), queue.WithDeadLetter("dead", 1), queue.WithAutoRemove(),
				queue.WithMaxBytes(1 << 20), queue.WithBackoff(func(int) time.Duration { return 0 })} {
				is(failure(window.OpenQueue[int](r.ctx, r.Group, at, "coded", option)), errors.ErrUnsupported)
			}
			is(failure(window.OpenList[int, int](r.ctx, r.Group, at, "coded", list.WithCodec(codec.JSON))), errors.ErrUnsupported)
			is(failure(window.OpenMap[int, int](r.ctx, r.Group, at, "coded", hashmap.WithCodec(codec.JSON))), errors.ErrUnsupported)
		}
		check(must(queue.Open[int](r.Segment(), "coded", queue.WithCodec(codec.JSON))).TryPush(7))
		r.barrier()
		equal(string(must(must(window.OpenQueue[[]byte](r.ctx, r.Group, r.me, "coded")).TryPop())), "7")
		must(window.OpenQueue[[]byte](r.ctx, r.Group, r.opposite(), "coded"))
	}},
}
