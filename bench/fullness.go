package main

import (
	"context"
	"errors"
	"time"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// Allocation, Open and recovery in a segment that holds much else.

// occupy allocates so many bytes in blocks of 64, and keeps them.
func occupy(s *segment.Segment, bytes uint64) error {
	for range bytes / 64 {
		if _, err := offptr.New[message64](s); err != nil {
			return err
		}
	}
	return nil
}

// allocateWhenFull times an allocation with its free. Blocks come and go by the thousand, and some are large, so
// that the heap has to find room again and again.
func allocateWhenFull(used uint64) measurer {
	return newWorkerGroup(1, func(w *worker) {
		s := w.attach()
		must(occupy(s, shrunk(used, w.Quick)))
		small, large := make([]offptr.Ptr[message64], 10000), make([]offptr.Ptr[[128 << 10]byte], 10)
		w.pin()
		w.start()
		var n uint64
		for ; w.more(); n += uint64(len(small) + len(large)) {
			allocateAll(s, small)
			allocateAll(s, large)
			freeAll(s, small)
			freeAll(s, large)
		}
		w.finish(totals{ops: n})
	}).cost
}

func allocateAll[T any](s *segment.Segment, blocks []offptr.Ptr[T]) {
	for i := range blocks {
		var err error
		blocks[i], err = offptr.New[T](s)
		must(err)
	}
}

func freeAll[T any](s *segment.Segment, blocks []offptr.Ptr[T]) {
	for _, p := range blocks {
		must(offptr.Free(s, p))
	}
}

// openWhenFull times attaching to the segment, opening a queue and sending a first message through it.
func openWhenFull(used uint64) measurer {
	return newWorkerGroup(1, func(w *worker) {
		must(occupy(w.attach(), shrunk(used, w.Quick)))
		w.start()
		var times []float64
		for len(times) == 0 || w.more() {
			begin := now()
			s := w.attach()
			q := openQueue[uint64](s, "stream", queueLimit)
			must(q.Push(ctx, 1))
			_, err := q.Pop(ctx)
			times = append(times, float64(now()-begin))
			must(errors.Join(err, q.Close(), s.Close()))
		}
		w.report(quantile(times, 0.5))
	}).figure
}

// holdAndWait is a worker that has a delivery and a block when it is killed.
var holdAndWait = newWorkerGroup(1, func(w *worker) {
	s := w.attach()
	_, err := offptr.New[message64](s)
	must(err)
	_, err = openQueue[uint64](s, "stream", queueLimit).Receive(ctx)
	must(err)
	w.ready.Add(1)
	time.Sleep(grace)
})

// recoverWhenFull times Recover, and the Pop that gets a dead worker's delivery back: the median of several deaths.
func recoverWhenFull(used uint64) measurer {
	const deaths = 15
	return func(t trial) (float64, error) {
		st, err := newLauncher(holdAndWait, t)
		if err != nil {
			return 0, err
		}
		defer st.close()
		s, err := segment.FromFile(st.files[segmentFile])
		if err != nil {
			return 0, err
		}
		defer s.Close()
		q, err := queue.Open[uint64](s, "stream", queue.WithLimit(queueLimit))
		err = errors.Join(err, occupy(s, shrunk(used, t.quick)))
		if err != nil {
			return 0, err
		}
		var times []float64
		for n := range int32(deaths) {
			if err := errors.Join(q.TryPush(1), st.launch(0)); err != nil {
				return 0, err
			}
			if err := st.await("start", func() bool { return st.ready.Load() > n }); err != nil {
				return 0, err
			}
			st.kill(0)
			begin := now()
			if err := recoverOne(s, q); err != nil {
				return 0, err
			}
			times = append(times, float64(now()-begin))
		}
		return quantile(times, 0.5), nil
	}
}

func recoverOne(s *segment.Segment, q *queue.Queue[uint64]) error {
	limited, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if err := s.Recover(); err != nil {
		return err
	}
	_, err := q.Pop(limited)
	return err
}
