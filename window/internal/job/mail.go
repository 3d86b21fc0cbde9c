package job

import (
	"errors"
	"os"
	"strconv"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/window/internal/link"
)

// mail is the wire of a job that has no Network: a queue for each rank. They have
// a segment to themselves, so that users can neither fill it nor see it.
type mail struct {
	segment *segment.Segment
	rank    int
	boxes   map[int]*queue.Queue[envelope]
}

type envelope struct {
	From int64
	Head uint64
	Body []byte
}

func openMail(f *os.File, rank int) (*mail, error) {
	s, err := segment.FromFile(f)
	if err != nil {
		return nil, err
	}
	return &mail{s, rank, map[int]*queue.Queue[envelope]{}}, nil
}

func (m *mail) box(rank int) (q *queue.Queue[envelope], err error) {
	q = m.boxes[rank]
	if q == nil {
		q, err = queue.Open[envelope](m.segment, strconv.Itoa(rank))
		m.boxes[rank] = q
	}
	return q, err
}

func (m *mail) Send(f link.Frame) error {
	q, err := m.box(f.Peer)
	if err != nil {
		return err
	}
	return q.TryPush(envelope{int64(m.rank), f.Head, f.Body})
}

func (m *mail) Poll() (link.Frame, bool, error) {
	q, err := m.box(m.rank)
	if err != nil {
		return link.Frame{}, false, err
	}
	e, err := q.TryPop()
	if errors.Is(err, queue.ErrEmpty) {
		return link.Frame{}, false, nil
	}
	return link.Frame{Peer: int(e.From), Head: e.Head, Body: e.Body}, err == nil, err
}

func (m *mail) Sending() bool { return false }
