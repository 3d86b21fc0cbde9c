package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fifo"
	"github.com/casement/casement/segment"
)

// inspector is the program name of an attachment that only looks, and so is no
// user. Other releases of this command know it too.
const inspector = "casement (inspector)"

// attach runs f with the segment open under a program name.
func attach(name, program string, f func(*segment.Segment) error) error {
	os.Args[0] = program // which is what an attachment records
	s, err := segment.Open(name)
	if err != nil {
		return err
	}
	defer s.Close()
	return f(s)
}

// look runs f with the segment open. f must not wait, and so not write to the
// standard output: a stalled reader would keep memory from the segment's users.
func look(name string, f func(*segment.Segment) error) error { return attach(name, inspector, f) }

func withoutInspectors(peers []segment.PeerStats) []segment.PeerStats {
	return slices.DeleteFunc(peers, func(p segment.PeerStats) bool { return p.Self || p.Program == inspector })
}

// useQueue runs f with an existing queue open, whatever its type.
func useQueue(program, segmentName, queueName string, f func(*segment.Segment, *fifo.Queue) error) error {
	return attach(segmentName, program, func(s *segment.Segment) error {
		q, err := fifo.Open((*core.Segment)(s), queueName, nil, 0)
		if err != nil {
			return err
		}
		return f(s, q)
	})
}

func notBytes(q *fifo.Queue, advice string) error {
	return q.Wrap(fmt.Errorf("%w: it holds %v, not string or []byte%s", segment.ErrTypeMismatch, q.Type, advice))
}
