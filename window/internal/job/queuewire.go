package job

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/window/internal/transport"
)

// queueWire is the wire of a job that has no Network: a queue for each rank. The queues have a
// segment to themselves, so that users can neither fill it nor see it.
type queueWire struct {
	segment *segment.Segment
	rank    int
	inboxes map[int]*queue.Queue[envelope]
}

type envelope struct {
	From int64
	Head uint64
	Body []byte
}

func openQueueWire(f *os.File, rank int) (*queueWire, error) {
	s, err := segment.FromFile(f)
	if err != nil {
		return nil, err
	}
	return &queueWire{s, rank, map[int]*queue.Queue[envelope]{}}, nil
}

func (w *queueWire) inbox(rank int) (q *queue.Queue[envelope], err error) {
	q = w.inboxes[rank]
	if q == nil {
		q, err = queue.Open[envelope](w.segment, strconv.Itoa(rank))
		w.inboxes[rank] = q
	}
	return q, err
}

func (w *queueWire) Send(f transport.Frame) error {
	q, err := w.inbox(f.Peer)
	if err != nil {
		return err
	}
	return q.TryPush(envelope{int64(w.rank), f.Head, append(slices.Clip(f.Body), f.Rest...)})
}

func (w *queueWire) Poll() (transport.Frame, bool, error) {
	q, err := w.inbox(w.rank)
	if err != nil {
		return transport.Frame{}, false, err
	}
	e, err := q.TryPop()
	if errors.Is(err, queue.ErrEmpty) {
		return transport.Frame{}, false, nil
	}
	return transport.Frame{Peer: int(e.From), Head: e.Head, Body: e.Body}, err == nil, err
}

func (w *queueWire) Sending() bool { return false }
