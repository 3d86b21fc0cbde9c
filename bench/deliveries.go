package main

import "github.com/casement/casement/structures/queue"

// What a queue costs when many of its messages are out on loan.

// crowded times a round of receiving, nacking, receiving again, acking and pushing, on a queue at its
// limit of which so many messages are held, or have been.
func crowded(deliveries uint64, thenAcked bool) workerGroup {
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
			must(receiveNow(q).Nack())
			must(receiveNow(q).Ack())
			must(q.Push(ctx, n))
		}
		w.finish(totals{ops: n})
	})
}

func fillToLimit(q *queue.Queue[uint64]) {
	for q.TryPush(0) == nil {
	}
}

func receiveNow(q *queue.Queue[uint64]) *queue.Delivery[uint64] {
	d, err := q.TryReceive()
	must(err)
	return d
}
