//go:build format1

package main

import (
	"context"
	"errors"
	"time"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
)

// tour makes each sort of change once or twice, so that the test can look at every state in between.
func tour() {
	tourQueue()
	tourTopic()
	tourKeyed(must(list.Open[int, string](seg, "list")), 3)
	tourKeyed(must(skiplist.Open[int, string](seg, "skiplist")), 6)
	tourKeyed(must(hashmap.Open[int, string](seg, "map")), 24)
	tourCache()

	c := openCounter("counter")
	for range 3 {
		c.increment()
	}
	check(errors.Join(c.Close(), offptr.RemoveDomain(seg, "counter"), hashmap.Remove(seg, "map")))
	must(offptr.Named(seg, "value", func(v *value) error { v[7] = 7; return nil }))
	check(offptr.RemoveNamed(seg, "value"))
	check(offptr.FreeSlice(seg, must(offptr.MakeSlice[byte](seg, 100_000))))
	check(seg.Trim())
	must(offptr.MakeSlice[byte](seg, 300_000))
}

func tourQueue() {
	q := must(queue.Open[[]byte](seg, "queue", queue.WithLimit(100), queue.WithDeadLetter("dead", 2)))
	for i, size := range []int{1, 100, 0, 200, 20_000, 3, 4} {
		check(q.TryPush(pattern(uint64(i), size)))
	}
	check(must(q.TryReceive()).NackAfter(time.Hour))
	check(must(q.TryReceive()).Nack())
	check(must(q.TryReceive()).Nack())
	check(must(q.TryReceive()).Ack())
	must(q.TryReceive())
	check(must(q.TryReceive()).Nack())
	must(q.TryPop())
	must(q.TryPop())
	succeeded(queue.PushInPlace(forever, q, 9, func([]byte) error { return context.Canceled }), context.Canceled)
	check(errors.Join(q.TryPush(nil), q.CloseSend(), q.Close()))

	batches := must(queue.Open[int16](seg, "batches"))
	must(batches.PushBatch(forever, []int16{1, 2, 3, 4, 5}))
	must(batches.PopBatch(forever, make([]int16, 2)))
	must(batches.TryReceive())

	replies := must(queue.Open[int](seg, "replies", queue.WithAutoRemove()))
	check(errors.Join(replies.TryPush(1), replies.Close()))
}

func tourTopic() {
	t := must(topic.Open[[]byte](seg, "topic", topic.WithRetention(300)))
	reader := must(t.Resume("reader", topic.Oldest))
	check(must(t.Resume("gone", topic.Oldest)).Close())
	for i := range 8 {
		check(t.Publish(pattern(uint64(i), 100)))
		if i < 3 {
			_, _, err := reader.TryNext()
			check(err)
		}
	}
	check(t.Forget("gone"))
	kind := must(object.Of(seg).KindOf("topic"))
	check(must(kind.Open(object.Of(seg), "topic", object.Options{})).Clear())
	check(errors.Join(t.Publish(nil), t.CloseSend()))
}

func tourKeyed(k interface {
	Store(int, string) error
	LoadAndDelete(int) (string, bool, error)
	Close() error
}, keys int) {
	for key := range keys {
		check(k.Store(key, "first"))
	}
	check(k.Store(1, "second"))
	_, _, err := k.LoadAndDelete(2)
	check(errors.Join(err, k.Close()))
}

func tourCache() {
	c := must(cache.Open[int, string](seg, "cache", 1<<20))
	check(errors.Join(c.Store(1, "first", 0), c.Store(1, "second", time.Hour), c.Store(2, "gone", 0), c.Delete(2)))
	must(c.LoadOrCompute(forever, 3, func(context.Context) (string, time.Duration, error) { return "computed", 0, nil }))
}
