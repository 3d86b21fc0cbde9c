package main

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	ioffptr "github.com/casement/casement/internal/offptr"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/structures"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/upgrade"
	"github.com/casement/casement/segment"
)

// inspector is the program name of an attachment that only looks, and so is no user.
const inspector = "casement (inspector)"

// access is a way to run f with a segment open under a program name.
type access func(name, program string, f func(*segment.Segment) error) error

// discard is the logger, since a command's output is read by programs, and its errors are returned.
var discard = slog.New(slog.DiscardHandler)

func configFor(program string) isegment.Config {
	return isegment.Config{Program: program, Logger: discard}
}

// attach is the access of a command that may change the segment. It first upgrades a segment of an earlier format.
func attach(name, program string, f func(*segment.Segment) error) error {
	return attachUnchecked(name, program, func(s *segment.Segment) error {
		a := object.Of(s)
		if err := a.Segment.CheckIfUnclean(a.Check); err != nil {
			return a.Segment.Wrap(err)
		}
		return f(s)
	})
}

// attachUnchecked is attach that also accepts a segment which a power failure has damaged.
func attachUnchecked(name, program string, f func(*segment.Segment) error) error {
	mapped, err := upgrade.Open(name, configFor(program))
	if err != nil {
		return fmt.Errorf("segment %.300q: %w", name, err)
	}
	return useMapped(mapped, f)
}

// attachToRead is the access of a command that only reads. Of a segment that awaits its upgrade, f gets a private copy.
func attachToRead(name, program string, f func(*segment.Segment) error) error {
	return attachOrCopy(name, program, func(s *segment.Segment, _ bool) error { return f(s) })
}

// attachOrCopy is attachToRead for an f that must know whether it has a copy.
func attachOrCopy(name, program string, f func(s *segment.Segment, isCopy bool) error) error {
	mapped, isCopy, err := upgrade.Look(name, configFor(program))
	if err != nil {
		return fmt.Errorf("segment %.300q: %w", name, err)
	}
	return useMapped(mapped, func(s *segment.Segment) error { return f(s, isCopy) })
}

func useMapped(mapped *isegment.Segment, f func(*segment.Segment) error) error {
	s := new(segment.Segment)
	object.Bind(s, object.Attach(mapped, structures.Kinds))
	defer s.Close()
	return f(s)
}

// look runs f with the segment open. f must not wait, and so not write to the
// standard output: a stalled reader would keep memory from the segment's users.
func look(name string, f func(*segment.Segment) error) error { return attachToRead(name, inspector, f) }

func withoutInspectors(peers []segment.PeerStats) []segment.PeerStats {
	return slices.DeleteFunc(peers, isInspector)
}

func isInspector(p segment.PeerStats) bool { return p.Self || p.Program == inspector }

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

func notBytes(typ *layout.Type, advice string) error {
	return fmt.Errorf("%w: it holds %v, not string or []byte%s", segment.ErrTypeMismatch, typ, advice)
}

// opened is an object that has been opened by its kind.
type opened struct {
	object.Container
	attachment *object.Attachment
	kind       object.Kind
	name       string
}

func (o opened) wrap(err error) error { return o.attachment.Wrap(o.kind, o.name, err) }

// useObject runs f with an existing object open, whatever its kind and its types.
func useObject(open access, program, segmentName, objectName string, f func(opened) error) error {
	return open(segmentName, program, func(s *segment.Segment) (err error) {
		o := opened{attachment: object.Of(s), name: objectName}
		o.kind, err = o.attachment.KindOf(objectName)
		if err != nil {
			return err
		}
		o.Container, err = o.kind.Open(o.attachment, objectName, object.Options{})
		if err != nil {
			return err
		}
		return f(o)
	})
}

// listObjects returns each object's kind by its name. The kind is nil if a later release made the object.
func listObjects(a *object.Attachment) (map[string]object.Kind, error) {
	objects := map[string]object.Kind{}
	err := a.Directory.Each(func(e object.Entry, _ *ioffptr.Guard) { objects[e.Name()] = e.Kind() })
	return objects, err
}

// objectsOf is listObjects for a hint. If the segment cannot be read, the command itself will say so.
func objectsOf(segmentName string) (objects map[string]object.Kind) {
	_ = look(segmentName, func(s *segment.Segment) (err error) {
		objects, err = listObjects(object.Of(s))
		return err
	})
	return objects
}
