package main

import (
	"strconv"
	"sync/atomic"

	"github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/structures/topic"
)

// feed publishes to a topic, and reads it under its slot's name.
type feed struct {
	*topic.Topic[testenv.Post]
	posted       *[slots]atomic.Uint64
	subscription *topic.Subscription[testenv.Post]
	follower     testenv.Follower
}

func init() {
	workloads["topic"] = func() workload {
		return &feed{
			Topic:  must(topic.Open[testenv.Post](seg, "feed", topic.WithRetention(32<<10))),
			posted: openLedger[[slots]atomic.Uint64]("feed"),
		}
	}
}

func (f *feed) step(w *worker) {
	if f.subscription == nil {
		f.subscription = must(f.Resume(strconv.Itoa(w.slot), topic.Oldest))
	}
	seq := f.posted[w.slot].Load() + 1
	check(f.Publish(testenv.NewPost(w.slot, seq, sizeFor(seq, 40_000))))
	f.posted[w.slot].Store(seq)
	f.read(w.IntN(4))
}

func (f *feed) read(most int) (n int) {
	for ; n < most; n++ {
		post, missed, err := f.subscription.TryNext()
		if !succeeded(err, topic.ErrEmpty) {
			break
		}
		f.follower.Read(post, missed)
	}
	return n
}

func (f *feed) audit() {
	const all = 1 << 30
	f.subscription, f.follower = must(f.Subscribe(topic.Oldest)), testenv.Follower{}
	check(f.Publish(testenv.NewPost(slots, 1, 0)))
	require(f.read(all) > 0, "the topic has lost its latest message")
}

func (*feed) remove() { check(topic.Remove(seg, "feed")) }
