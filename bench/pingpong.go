package main

import (
	"time"

	"github.com/casement/casement/structures/queue"
)

// A conn is one worker's end of a two-way connection. The word zero ends a conversation.
type conn interface {
	send(uint64)
	receive() uint64
}

// A queueConn is a queue in each direction.
type queueConn struct{ out, in *queue.Queue[uint64] }

func openQueueConn(w *worker) queueConn {
	defer w.pin()
	return openUnpinnedQueueConn(w)
}

func openUnpinnedQueueConn(w *worker) queueConn {
	s := w.attach()
	l := queueConn{openQueue[uint64](s, "ping", queueLimit), openQueue[uint64](s, "pong", queueLimit)}
	if w.Index == 1 {
		l.out, l.in = l.in, l.out
	}
	return l
}

func (l queueConn) send(v uint64) { must(l.out.Push(ctx, v)) }

func (l queueConn) receive() uint64 {
	v, err := l.in.Pop(ctx)
	must(err)
	return v
}

// take is receive, by TryPop if polling.
func (l queueConn) take(polling bool) uint64 {
	if !polling {
		return l.receive()
	}
	for attempts := 0; ; attempts++ {
		v, err := l.in.TryPop()
		if err == nil {
			return v
		}
		if err != queue.ErrEmpty { //nolint:errorlint // ErrEmpty comes bare, for loops such as this one
			fatal(err)
		}
		relax(attempts)
	}
}

// queuePingPong times the round trip of one word. It is connPingPong without the indirect calls.
func queuePingPong(polling bool) workerGroup {
	return newWorkerGroup(2, func(w *worker) {
		l := openQueueConn(w)

		words{l.out}.produce(w.control, 0, queueLimit/2)
		words{l.in}.consume(queueLimit / 2)
		w.start()
		var n uint64
		if w.Index == 1 {
			for v := l.take(polling); v != 0; v, n = l.take(polling), n+1 {
				must(l.out.Push(ctx, v))
			}
			w.finish(totals{count: -n})
			return
		}
		for c := w.control; c.more(); n++ {
			must(l.out.Push(ctx, valueOf(0, n)))
			check(l.take(polling) == valueOf(0, n), "wrong echo")
		}
		l.send(0)
		w.finish(totals{ops: n, count: n})
	})
}

func connPingPong(open func(*worker) conn) measurer {
	return newWorkerGroup(2, func(w *worker) {
		l := open(w)
		w.start()
		var n uint64
		if w.Index == 1 {
			for v := l.receive(); v != 0; v = l.receive() {
				l.send(v)
			}
		} else {
			for ; w.more(); n++ {
				l.send(valueOf(0, n))
				check(l.receive() == valueOf(0, n), "wrong echo")
			}
			l.send(0)
		}
		w.finish(totals{ops: n})
	}).cost
}

// latency measures a quantile of the time from just before a send to just after its receive, at one message a
// millisecond.
func latency(q float64) func(open func(*worker) conn) measurer {
	return func(open func(*worker) conn) measurer {
		return newWorkerGroup(2, func(w *worker) {
			l := open(w)
			for range queueLimit / 2 { // as in the other rows, the clock sees no first use of memory
				if w.Index == 0 {
					l.send(1)
					l.receive()
				} else {
					l.send(l.receive())
				}
			}
			if w.Index == 0 {
				w.start()
				var n uint64
				for ; n == 0 || w.more(); n++ {
					time.Sleep(time.Millisecond)
					l.send(uint64(now()))
				}
				l.send(0)
				w.finish(totals{count: n})
				return
			}
			delays := make([]float64, 0, 1<<14)
			w.start()
			for sent := l.receive(); sent != 0; sent = l.receive() {
				delays = append(delays, float64(now()-time.Duration(sent)))
			}
			w.add(totals{count: -uint64(len(delays))})
			w.report(quantile(delays, q))
		}).figure
	}
}
