package main

import (
	"errors"
	"io"
	"math"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

const (
	queueLimit = 32768
	batchSize  = 64
	endless    = math.MaxUint64
)

// A pipe is the two loops of a streaming workload. Each ends after limit messages, produce also when time is
// up and consume at the end of the stream. Every pipe has loops of its own, so that a message costs no
// indirect call.
type pipe interface {
	produce(c *control, producer int, limit uint64) (n, sum uint64)
	consume(limit uint64) (n, sum uint64)
	CloseSend() error
}

// A stream says who sends through a pipe. The first half of its processes produce, and the others consume.
type stream struct {
	open       func(*worker) pipe
	pairs      int // of processes
	goroutines int // in each process, and then not pinned; zero for one pinned thread
	warmUp     int // messages before the clock starts, so that it sees few page faults
}

// streamOf is one producer and one consumer on a Casement queue.
func streamOf(open func(*worker) pipe) stream {
	return stream{open: open, pairs: 1, warmUp: 2 * queueLimit}
}

func (s stream) withPairs(n int) stream      { s.pairs = n; return s }
func (s stream) withGoroutines(n int) stream { s.goroutines = n; return s }

func (s stream) workerGroup() workerGroup {
	return newWorkerGroup(2*s.pairs, func(w *worker) {
		p, goroutines, warmUp := s.open(w), max(s.goroutines, 1), uint64(s.warmUp/s.pairs)
		if s.goroutines == 0 {
			w.pin()
		}
		if w.Index < s.pairs {
			p.produce(w.control, 0, warmUp)
			w.start()
			w.together(goroutines, func(g int) totals {
				return produced(p.produce(w.control, w.Index*goroutines+g, endless))
			})
			if int(w.producersDone.Add(1)) == s.pairs {
				must(p.CloseSend())
			}
		} else {
			p.consume(warmUp)
			w.start()
			w.together(goroutines, func(int) totals { return consumed(p.consume(endless)) })
		}
		w.finish(totals{})
	})
}

func produced(n, sum uint64) totals { return totals{0, n, sum} }
func consumed(n, sum uint64) totals { return totals{n, -n, -sum} }

// ended says whether a consumer's error is the end of the stream. Any other ends the worker.
func ended(err error) bool { return err != nil && isEOF(err) }

//go:noinline
func isEOF(err error) bool {
	if !errors.Is(err, io.EOF) {
		fatal(err)
	}
	return true
}

func openQueue[T any](s *segment.Segment, name string, limit int) *queue.Queue[T] {
	q, err := queue.Open[T](s, name, queue.WithLimit(limit))
	must(err)
	return q
}

func streamQueue[T any](w *worker) *queue.Queue[T] {
	return openQueue[T](w.attach(), "stream", queueLimit)
}

// words is Push and Pop of 8 bytes.
type words struct{ *queue.Queue[uint64] }

func openWords(w *worker) pipe { return words{streamQueue[uint64](w)} }

func (q words) produce(c *control, producer int, limit uint64) (n, sum uint64) {
	for ; n < limit && c.more(); n++ {
		v := valueOf(producer, n)
		must(q.Push(ctx, v))
		sum += v
	}
	return n, sum
}

func (q words) consume(limit uint64) (n, sum uint64) {
	for ; n < limit; n++ {
		v, err := q.Pop(ctx)
		if ended(err) {
			break
		}
		sum += v
	}
	return n, sum
}

// ackedWords is Push, then Receive and Ack, of 8 bytes.
type ackedWords struct{ words }

func openAckedWords(w *worker) pipe { return ackedWords{words{streamQueue[uint64](w)}} }

func (q ackedWords) consume(limit uint64) (n, sum uint64) {
	for ; n < limit; n++ {
		d, err := q.Receive(ctx)
		if ended(err) {
			break
		}
		sum += d.Value()
		must(d.Ack())
	}
	return n, sum
}

// batches is PushBatch and PopBatch of 8-byte messages.
type batches struct{ *queue.Queue[uint64] }

func openBatches(w *worker) pipe { return batches{streamQueue[uint64](w)} }

func (q batches) produce(c *control, producer int, limit uint64) (n, sum uint64) {
	var batch [batchSize]uint64
	for ; n < limit && c.more(); n += batchSize {
		v := valueOf(producer, n)
		for i := 0; i < batchSize; i += 4 {
			const step uint64 = 2 * golden % (1 << 64)
			a, b, c, d := v, v+step, v+step+step, v+step+step+step
			batch[i], batch[i+1], batch[i+2], batch[i+3] = a, b, c, d
			sum, v = sum+(a+b)+(c+d), d+step
		}
		_, err := q.PushBatch(ctx, batch[:])
		must(err)
	}
	return n, sum
}

func (q batches) consume(limit uint64) (n, sum uint64) {
	var batch [batchSize]uint64
	for n < limit {
		count, err := q.PopBatch(ctx, batch[:])
		if ended(err) {
			break
		}
		sum += sumWords(batch[:count])
		n += uint64(count)
	}
	return n, sum
}

// lines is Push and Pop of 64 bytes.
type lines struct{ *queue.Queue[message64] }

func openLines(w *worker) pipe { return lines{streamQueue[message64](w)} }

func (q lines) produce(c *control, producer int, limit uint64) (n, sum uint64) {
	var m message64
	for ; n < limit && c.more(); n++ {
		v := valueOf(producer, n)
		m.fill(v)
		must(q.Push(ctx, m))
		sum += sumOf(v, 8)
	}
	return n, sum
}

func (q lines) consume(limit uint64) (n, sum uint64) {
	for ; n < limit; n++ {
		m, err := q.Pop(ctx)
		if ended(err) {
			break
		}
		sum += m.sum()
	}
	return n, sum
}

// byteSlices is Push and Pop of 100-byte slices.
type byteSlices struct{ *queue.Queue[[]byte] }

func openByteSlices(w *worker) pipe { return byteSlices{streamQueue[[]byte](w)} }

func (q byteSlices) produce(c *control, producer int, limit uint64) (n, sum uint64) {
	b := make([]byte, 100, 128)
	for ; n < limit && c.more(); n++ {
		v := valueOf(producer, n)
		as100(b).fill(v)
		must(q.Push(ctx, b))
		sum += sumOf(v, 12) + uint64(uint32(v))
	}
	return n, sum
}

func (q byteSlices) consume(limit uint64) (n, sum uint64) {
	for ; n < limit; n++ {
		b, err := q.Pop(ctx)
		if ended(err) {
			break
		}
		sum += as100(b).sum()
	}
	return n, sum
}

// inPlace is PushInPlace and PopInPlace of so many bytes.
type inPlace struct {
	*queue.Queue[[]byte]
	size int
}

func openPages(w *worker) pipe { return inPlace{streamQueue[[]byte](w), 4096} }

func (q inPlace) produce(c *control, producer int, limit uint64) (n, sum uint64) {
	var v uint64
	fill := func(b []byte) error {
		fillWords(wordsIn(b), v)
		return nil
	}
	for ; n < limit && c.more(); n++ {
		v = valueOf(producer, n)
		must(queue.PushInPlace(ctx, q.Queue, q.size, fill))
		sum += sumOf(v, uint64(q.size/8))
	}
	return n, sum
}

func (q inPlace) consume(limit uint64) (n, sum uint64) {
	read := func(b []byte) error {
		sum += sumWords(wordsIn(b))
		return nil
	}
	for n < limit && !ended(queue.PopInPlace(ctx, q.Queue, read)) {
		n++
	}
	return n, sum
}
