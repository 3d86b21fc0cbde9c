package main

import (
	"fmt"
	"slices"

	"github.com/casement/casement/internal/object"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/structures"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

// inspector is the program name of an attachment that only looks, and so is no
// user. Other releases of this command know it too.
const inspector = "casement (inspector)"

// attach runs f with the segment open under a program name.
func attach(name, program string, f func(*segment.Segment) error) error {
	mapped, err := isegment.Open(name, isegment.Config{Program: program})
	if err != nil {
		return fmt.Errorf("segment %.300q: %w", name, err)
	}
	s := new(segment.Segment)
	object.Bind(s, object.Attach(mapped, structures.Kinds))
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
func useQueue(program, segmentName, queueName string, f func(*segment.Segment, *iqueue.Raw) error) error {
	return attach(segmentName, program, func(s *segment.Segment) error {
		q, err := iqueue.OpenRaw(object.Of(s), queueName, object.Options{})
		if err != nil {
			return err
		}
		return f(s, q)
	})
}

func notBytes(q *iqueue.Raw, advice string) error {
	return q.Wrap(fmt.Errorf("%w: it holds %v, not string or []byte%s", segment.ErrTypeMismatch, q.Type(), advice))
}
