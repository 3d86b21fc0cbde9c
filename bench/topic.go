package main

import (
	"sync/atomic"

	"github.com/casement/casement/structures/topic"
)

func init() {
	addSuite(suite{name: "topics", order: 1, rows: []row{
		{
			name: "topic1", unit: perSecond, ours: casement(fanOut(1, openFeed).rate),
			rivals: []rival{{sides: []side{{name: "Casement's queue", measure: streamOf(openLines).workerGroup().rate}}, must: 0.8}},
		},
		{
			name: "topic3", unit: perSecond, ours: casement(fanOut(3, openFeed).rate),
			rivals: []rival{
				{sides: []side{
					native("iceoryx, polling", "iceoryx", "iceoryx", "topic3"),
					native("iceoryx, blocking", "iceoryx", "iceoryx", "topic3-blocking"),
				}, must: 10},
				{sides: []side{natsSide(3)}, must: 10},
			},
		},
	}})
}

// A feed is one worker's end of a topic of 64-byte messages. Its loops are like a pipe's.
type feed interface {
	// publish sends so many messages, numbered from first.
	publish(first, count uint64)
	// flush sends on what publish has kept back.
	flush()
	// read reads so many messages, and returns their number and sum. It stops short at the end.
	read(count uint64) (n, sum uint64)
	end()
}

// paceEvery is after how many messages a subscriber says how far it is, and the publisher looks.
const paceEvery = 256

// fanOut has worker 0 publish, and the others each read every message. The publisher keeps
// within queueLimit messages of the slowest, so that none is missed.
func fanOut(subscribers int, open func(*worker) feed) workerGroup {
	const warmUp = 8 * queueLimit // more than a topic retains, so that the clock sees no first use of memory
	return newWorkerGroup(1+subscribers, func(w *worker) {
		f := open(w)
		w.pin()
		w.barrier()
		if w.Index == 0 {
			publishPaced(w, f, 0, warmUp)
			w.start()
			n, sum := publishPaced(w, f, warmUp, endless)
			f.end()
			w.finish(totals{n, n * uint64(subscribers), sum * uint64(subscribers)})
			return
		}
		readPaced(w, f, warmUp)
		w.start()
		n, sum := readPaced(w, f, endless)
		w.finish(totals{0, -n, -sum})
	})
}

func publishPaced(w *worker, f feed, first, end uint64) (n, sum uint64) {
	next, allowed := first, first
	for ; next < end && w.more(); next += paceEvery {
		for attempts := 0; next >= allowed; attempts++ {
			if attempts > 0 {
				f.flush()
				relax(attempts)
			}
			allowed = slowest(w) + queueLimit
		}
		f.publish(next, paceEvery)
		for i := range uint64(paceEvery) {
			sum += sumOf(valueOf(0, next+i), 8)
		}
	}
	f.flush()
	return next - first, sum
}

func slowest(w *worker) uint64 {
	least := uint64(endless)
	for i := 1; i < w.Processes; i++ {
		least = min(least, atomic.LoadUint64(&w.progress[i].done))
	}
	return least
}

func readPaced(w *worker, f feed, limit uint64) (n, sum uint64) {
	for got := uint64(paceEvery); got == paceEvery && n < limit; n += got {
		var part uint64
		got, part = f.read(paceEvery)
		sum += part
		atomic.AddUint64(&w.progress[w.Index].done, got)
	}
	return n, sum
}

type sharedFeed struct {
	*topic.Topic[message64]
	subscription *topic.Subscription[message64]
}

// openFeed retains twice as many messages as the publisher may be ahead.
func openFeed(w *worker) feed {
	t, err := topic.Open[message64](w.attach(), "feed", topic.WithRetention(2*queueLimit*64))
	must(err)
	subscription, err := t.Subscribe(topic.Upcoming)
	must(err)
	return sharedFeed{t, subscription}
}

func (f sharedFeed) publish(first, count uint64) {
	var m message64
	for n := first; n < first+count; n++ {
		m.fill(valueOf(0, n))
		must(f.Publish(m))
	}
}

func (f sharedFeed) read(count uint64) (n, sum uint64) {
	for ; n < count; n++ {
		m, missed, err := f.subscription.Next(ctx)
		if ended(err) {
			break
		}
		check(missed == 0, "a subscriber has missed a message")
		sum += m.sum()
	}
	return n, sum
}

func (sharedFeed) flush() {}
func (f sharedFeed) end() { must(f.CloseSend()) }
