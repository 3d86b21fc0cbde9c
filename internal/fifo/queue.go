package fifo

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/bits"
	"sync"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/wait"
)

// Package queue exports these and documents them.
var (
	ErrEmpty      = errors.New("queue is empty")
	ErrFull       = errors.New("queue is full")
	ErrSendClosed = errors.New("closed for sending")
)

// Queue is an open queue of byte strings.
type Queue struct {
	handle core.Handle[worker]
	View
	Type      *layout.Type // as recorded
	domain    *hazard.Domain
	limit     int
	maxChunk  shm.Offset // a power of two
	maxInline shm.Offset // a larger message does not start an ordinary chunk

	arrivals, departures *wait.Gate

	mu    sync.Mutex
	owned map[shm.Offset]struct{} // leases
}

// worker is one call's state, kept for the next.
type worker struct {
	*Queue
	guard *hazard.Guard

	tail       side
	place      cursor // in tail: where the log ended when last seen
	record     header // the one last reserved
	recordAt   shm.Offset
	bound      sequence // the limit admits messages before this
	tight      bool     // that was little more than the queue held
	ghosts     []ghost
	ghostEpoch uint64

	head     side
	streak   int    // records taken since the queue was last empty
	single   header // of a published record of one message, at index zero
	step     cursor // what such a record adds to a cursor
	burst    int    // one less than the power of two of them that are prefetched together
	claimed  cursor // in head: where our last lease left it
	returns  uint64 // the count of returns at which no lease was left to take
	listed   uint64 // and the count at which returned was made
	returned []sighting
	spare    []shm.Offset
	clones   []byte
	cloned   int
	searched int // leases passed in the search for a spare
}

const (
	minChunk = 512
	// A chunk costs about a microsecond to allocate and free, and an idle worker
	// may pin two, so they are large only in a large segment.
	largestChunk     = 128 << 10
	chunksPerSegment = 256
)

// Options are what package queue's options set, here so that windows can read them.
type Options struct{ Limit int }

// Open finds or makes a queue of the given type. With a nil type it opens an
// existing queue of any. A limit of zero means none.
func Open(s *core.Segment, name string, t *layout.Type, limit int) (*Queue, error) {
	if limit < 0 {
		return nil, s.WrapObject(names.Queue, name, fmt.Errorf("%w: limit %d is negative", fs.ErrInvalid, limit))
	}
	q := &Queue{owned: map[shm.Offset]struct{}{}}
	q.maxChunk = min(largestChunk, shm.Offset(1)<<(bits.Len64(uint64(s.Mem().Size()/chunksPerSegment))-1))
	q.maxInline = q.maxChunk / 4
	if shm.Simulated {
		q.maxChunk, q.maxInline = chunkHeader+2*shm.CacheLine, 32
	}
	spec := core.Spec{Name: name, Kind: names.Queue, Size: shm.SizeOf[root](), Init: func(e names.Entry) error {
		at := e.Body(shm.SizeOf[root]())
		r := shm.At[root](s.Mem(), at)
		r.limit.Publish(uint64(limit))
		r.first.size.Publish(wordSize)
		r.seal.Publish(header(sealed))
		r.head.Publish(at + firstAt)
		r.tail.Publish(at + firstAt)
		return nil
	}}
	if t != nil {
		spec.Types = []*layout.Type{t}
	}
	if err := q.handle.Open(s, spec, q.bind); err != nil {
		return nil, err
	}
	return q, nil
}

func (q *Queue) bind(e names.Entry, d *hazard.Domain) (core.Behavior[worker], error) {
	q.View, q.domain = ViewOf(e), d
	q.Type = core.Types(e)[0]
	q.arrivals, q.departures = q.handle.Gate(&q.root.arrivals), q.handle.Gate(&q.root.departures)
	if q.limit = min(q.Limit(), math.MaxInt64/2); q.limit <= 0 {
		q.limit = math.MaxInt64 / 2
	}
	return core.Behavior[worker]{
		Hooks:   hazard.Hooks{Linked: q.linked, Pins: q.pins},
		Start:   q.start,
		Rest:    func(w *core.Worker[worker]) { w.Local.rest() },
		Recover: q.recover,
		Close:   q.disownAll,
	}, nil
}

func (q *Queue) start(w *core.Worker[worker]) {
	w.Local = worker{Queue: q, guard: w.Guard, step: 1 << leaseShift}
	if width := shm.Offset(q.width); width <= ahead/2 {
		stride := wordSize + shm.Align(width, wordSize)
		w.Local.single, w.Local.step = makeHeader(published, 0, 1, width), makeCursor(stride, 1)
		w.Local.burst = 1<<bits.Len64(uint64(2*shm.CacheLine/stride)) - 1
	}
}

func (w *worker) rest() {
	w.forgetTail()
	w.forgetHead()
	for _, at := range w.spare {
		w.disown(at)
	}
	w.spare = w.spare[:0]
}

// do runs f on a worker, and turns damage into an error. It leaves errors unwrapped.
func (q *Queue) do(f func(*worker) error) (err error) {
	l, err := q.handle.Lanes.Acquire()
	if err != nil {
		return err
	}
	w, finished := &l.V.Local, false
	defer func() {
		if !finished {
			w.tail, w.head = side{}, side{}
			_ = fault.Try(w.guard.Finish)
		}
		l.Release()
		if !finished {
			err = fault.Caught(recover())
		}
	}()
	if err = f(w); max(w.head.extra, w.tail.extra) > q.maxChunk {
		w.leaveBig()
	}
	finished = true
	return err
}

// Wrap adds the names of the segment and the queue to an error, unless it is one
// that comes bare.
func (q *Queue) Wrap(err error) error {
	if err == nil || err == ErrEmpty || err == ErrFull { //nolint:errorlint // only these themselves
		return err
	}
	return q.handle.Wrap(err)
}

// Nack gives a delivery back.
func (q *Queue) Nack(t Ticket) error {
	return q.Wrap(q.do(func(w *worker) error {
		w.disown(t.lease)
		return nil
	}))
}

// CloseSend closes the queue for all producers.
func (q *Queue) CloseSend() error {
	return q.Wrap(q.do(func(w *worker) error {
		w.closeSend()
		return nil
	}))
}

// Len returns the number of messages, unacknowledged ones included.
func (q *Queue) Len() (n int, err error) {
	err = q.do(func(w *worker) error {
		n, _ = w.View.Len(w.guard)
		return nil
	})
	return n, q.Wrap(err)
}

// Close closes this handle, and gives back its deliveries.
func (q *Queue) Close() error { return q.handle.Close() }
