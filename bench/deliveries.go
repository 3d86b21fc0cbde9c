package main

import (
	"time"

	"github.com/casement/casement/structures/queue"
)

// What a queue costs when many of its messages are out on loan.

// crowded times a round of receiving, nacking, receiving again, acking and pushing, on a queue at its
// limit of which so many messages are held, or have been. The nack has a delay, unless that is zero.
func crowded(deliveries uint64, thenAcked bool, delay time.Duration) workerGroup {
	const waiting = 10
	return newWorkerGroup(1, func(w *worker) {
		held := make([]*queue.Delivery[uint64], shrunk(deliveries, w.Quick))
		q := openQueue[uint64](w.attach(), "crowded", len(held)+waiting)
		fillToLimit(q)
		for i := range held {
			held[i] = receiveNow(q)
		}
		if thenAcked {
			for _, d := range held {
				must(d.Ack())
			}
			fillToLimit(q)
		}
		w.pin()
		w.start()
		var n uint64
		for ; w.more(); n++ {
			must(receiveNow(q).NackAfter(delay))
			must(receiveNow(q).Ack())
			must(q.Push(ctx, n))
		}
		w.finish(totals{ops: n})
	})
}

// besideDelayed times pushing, receiving and acking a message, while so many others are delayed.
// Those were one in a hundred of the stream, so they pin many chunks.
func besideDelayed(messages uint64) workerGroup {
	const apart = 100
	return newWorkerGroup(1, func(w *worker) {
		q := openQueue[uint64](w.attach(), "delayed", queueLimit)
		for i := range shrunk(messages*apart, w.Quick) {
			must(q.Push(ctx, i))
			if d := receiveNow(q); i%apart == 0 {
				must(d.NackAfter(time.Hour))
			} else {
				must(d.Ack())
			}
		}
		w.pin()
		w.start()
		var n uint64
		for ; w.more(); n++ {
			must(q.Push(ctx, n))
			d, err := q.TryReceive()
			must(err)
			check(d.Value() == n, "a delayed message has come")
			must(d.Ack())
		}
		w.finish(totals{ops: n})
	})
}

// nearLimit times a Pop and a push by one process, on a queue that then is at its limit.
func nearLimit(push func(*queue.Queue[uint64]) error) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		s := w.attach()
		producer, consumer := openQueue[uint64](s, "full", queueLimit), openQueue[uint64](s, "full", queueLimit)
		fillToLimit(producer)
		w.pin()
		w.start()
		var n uint64
		for ; w.more(); n++ {
			_, err := consumer.TryPop()
			must(err)
			must(push(producer))
		}
		w.finish(totals{ops: n})
	})
}

func pushWord(q *queue.Queue[uint64]) error    { return q.Push(ctx, 1) }
func tryPushWord(q *queue.Queue[uint64]) error { return q.TryPush(1) }

func fillToLimit(q *queue.Queue[uint64]) {
	for q.TryPush(0) == nil {
	}
}

func receiveNow(q *queue.Queue[uint64]) *queue.Delivery[uint64] {
	d, err := q.TryReceive()
	must(err)
	return d
}
