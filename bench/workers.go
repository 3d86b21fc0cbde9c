package main

import (
	"runtime"
	"time"

	"github.com/casement/casement/structures/queue"
)

// What a pool of workers calls, beyond Push and Pop.

func init() {
	guardedJobs := receiveJobs(queue.WithAckDeadline(time.Minute), queue.WithDeadLetter("dead", 5))
	addSuite(suite{name: "workers", order: 1, rows: []row{
		versus("receive-guarded", nanoseconds, guardedJobs.figure, "no deadline or dead letters", receiveJobs().figure).
			within(1.3, 0).local(),
		versus("receive-any", nanoseconds, receiveFromTwo(true).figure, "Receive", receiveFromTwo(false).figure).
			within(2, 0).local(),
		bounded("reply", nanoseconds, newWorkerGroup(1, timeReplies).figure, 3300),
		bounded("reply-allocations", allocations, newWorkerGroup(1, countReplyAllocations).figure, 20),
		consumeRow("consume", false),
		consumeRow("consume-backlog", true),
		versus("delayed-1m", nanoseconds, amongDelayed(million).cost, "1,000 delayed", amongDelayed(1000).cost).
			within(3, 0).local().once(),
	}})
}

// perPass is how many calls are timed between two readings of the clock.
const perPass = 1000

// timePasses reports the time of one call of timed. Before each pass, prepare is called as often, off the clock.
func (w *worker) timePasses(prepare, timed func(n uint64)) {
	w.pin()
	w.start()
	var spent time.Duration
	var calls uint64
	for ; calls == 0 || w.more(); calls += perPass {
		for i := range uint64(perPass) {
			prepare(calls + i)
		}
		began := now()
		for i := range uint64(perPass) {
			timed(calls + i)
		}
		spent += now() - began
	}
	w.report(float64(spent) / float64(calls))
}

// A smallJob has a string, so that it is decoded, and little else that would hide the queue's own cost.
type smallJob struct {
	ID   uint64
	Path string
}

func receiveJobs(opts ...queue.Option) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		q, err := queue.Open[smallJob](w.attach(), "jobs", opts...)
		must(err)
		w.timePasses(func(n uint64) { must(q.Push(ctx, smallJob{n, "photos/2026/0001.jpg"})) }, func(n uint64) {
			d, err := q.Receive(ctx)
			must(err)
			check(d.Value().ID == n, "a job is out of order")
			must(d.Ack())
		})
	})
}

// receiveFromTwo has the first half of each pass in one queue, and the second in another of a lower priority.
func receiveFromTwo(byReceiveAny bool) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		s := w.attach()
		queues := []*queue.Queue[uint64]{openQueue[uint64](s, "high", queueLimit), openQueue[uint64](s, "low", queueLimit)}
		queueOf := func(n uint64) *queue.Queue[uint64] { return queues[n%perPass/(perPass/2)] }
		w.timePasses(func(n uint64) { must(queueOf(n).Push(ctx, n)) }, func(n uint64) {
			var d *queue.Delivery[uint64]
			var err error
			if byReceiveAny {
				_, d, err = queue.ReceiveAny(ctx, queues...)
			} else {
				d, err = queueOf(n).Receive(ctx)
			}
			must(err)
			check(d.Value() == n, "a message is out of order")
			must(d.Ack())
		})
	})
}

// openReplies returns a client's queue, and a call by which another attachment replies to it.
func openReplies(w *worker) (replies *queue.Queue[uint64], reply func(uint64)) {
	replies, err := queue.Open[uint64](w.attach(), "replies", queue.WithAutoRemove())
	must(err)
	server := w.attach()
	return replies, func(n uint64) {
		q, err := queue.Lookup[uint64](server, "replies")
		must(err)
		must(q.Push(ctx, n))
		must(q.Close())
	}
}

func timeReplies(w *worker) {
	replies, reply := openReplies(w)
	w.timePasses(func(n uint64) {
		if n >= perPass {
			got, err := replies.TryPop()
			must(err)
			check(got == n-perPass, "a reply is out of order")
		}
	}, reply)
}

func countReplyAllocations(w *worker) {
	_, reply := openReplies(w)
	reply(0)
	w.start()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for n := range uint64(perPass) {
		reply(n)
	}
	runtime.ReadMemStats(&after)
	w.report(float64((after.Mallocs - before.Mallocs) / perPass))
}

// amongDelayed times a PushAfter that is due at once, with its Receive and Ack, while so many other
// messages wait for times from one to two hours ahead.
func amongDelayed(messages uint64) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		const together = 100
		q, err := queue.Open[uint64](w.attach(), "delayed")
		must(err)
		random := newRNG(0)
		if w.Quick {
			messages = min(messages, million/16)
		}
		for range messages {
			must(q.PushAfter(ctx, 0, time.Hour+time.Duration(random.next()%uint64(time.Hour))))
		}
		w.pin()
		w.start()
		var t totals
		for ; t.ops == 0 || w.more(); t.ops += together {
			for i := range uint64(together) {
				must(q.PushAfter(ctx, 1+i, time.Microsecond))
				t.sum += 1 + i
			}
			for range together {
				d, err := q.Receive(ctx)
				must(err)
				t.sum -= d.Value()
				must(d.Ack())
			}
		}
		w.finish(t)
	})
}
