package binding

import (
	"errors"
	"fmt"
	"io/fs"
	"math"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/segment"
)

type openedSegment struct {
	*segment.Segment
	name       string
	attachment *object.Attachment
	frames     readOnlyMapping
}

func (s *openedSegment) close() error {
	s.frames.close()
	return s.Close()
}

func (*openedSegment) noun() string { return "segment" }

// OpenSegment opens a segment, and makes it if it is missing and size is not zero. A forked child
// must close the descriptor, until beforeClose is called with it.
func OpenSegment(name string, size int64, beforeClose func(descriptor int)) (h Handle, descriptor int, err error) {
	var s *segment.Segment
	if size == 0 {
		s, err = segment.Open(name)
	} else {
		s, err = segment.OpenOrCreate(name, size)
	}
	if err != nil {
		return 0, 0, nameLimit(err)
	}
	a := object.Of(s)
	descriptor, err = a.Segment.KeepFromForks(beforeClose)
	if err == nil && !hasAddressSpace(0) {
		err = fmt.Errorf("it leaves Go's runtime less than %d MiB: %w", runtimeReserve>>20, unix.ENOMEM)
	}
	if err != nil {
		_ = s.Close()
		return 0, 0, nameLimit(a.Segment.Wrap(err))
	}
	return add(&openedSegment{s, name, a, readOnlyMapping{of: a.Segment}}), descriptor, nil
}

// nameLimit adds to an error the limit of the process that may have caused it.
func nameLimit(err error) error {
	switch {
	case errors.Is(err, unix.EFBIG) && sys.FileLimit() != math.MaxInt64:
		return fmt.Errorf("%w: files are limited to %d bytes (ulimit -f)", err, sys.FileLimit())
	case errors.Is(err, unix.ENOMEM) && sys.AddressLimit() != math.MaxInt64:
		return fmt.Errorf("%w: the address space is limited to %d MiB (ulimit -v)", err, sys.AddressLimit()>>20)
	}
	return err
}

// RemoveSegment removes a name. This process's own attachments expect the removal, so they log nothing.
func RemoveSegment(name string) error {
	for _, s := range findAll[*openedSegment]() {
		if s.name == name {
			s.attachment.Segment.ExpectRemoval()
		}
	}
	return segment.Remove(name)
}

// SegmentFile returns a new descriptor for a segment, which holds no lock.
func SegmentFile(h Handle) (int, error) {
	s, err := find[*openedSegment](h, "a segment")
	if err != nil {
		return 0, err
	}
	f, err := s.File()
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return duplicate(int(f.Fd()))
}

// Kind is casement_kind.
type Kind int32

// The kinds, with casement.h's numbers.
const (
	Queue Kind = iota + 1
	Topic
	Map
	Cache
	Semaphore
)

// Options is casement_options.
type Options struct {
	Type      Type
	MustExist bool
	MaxBytes  int64
	QueueOptions
}

// QueueOptions are the options that no other kind takes.
type QueueOptions struct {
	Limit              int64
	AckDeadline        Milliseconds
	DeadLetter         string
	DeadLetterAttempts int64
	AutoRemove         bool
}

// container is an open object.
type container interface {
	resource
	Len() (int, error)
	types() (key, value Type)
}

const anyContainer = "a queue, a topic, a map or a cache"

var openers = map[Kind]func(*openedSegment, string, Options) (container, error){
	Queue: openQueue, Topic: openTopic, Map: openMap, Cache: openCache,
}

// Open opens an object of a segment.
func Open(in Handle, kind Kind, name string, o Options) (Handle, error) {
	s, err := find[*openedSegment](in, "a segment")
	if err != nil {
		return 0, err
	}
	r, err := s.open(kind, name, o)
	if err != nil {
		return 0, err
	}
	return addChild(in, r)
}

func (s *openedSegment) open(kind Kind, name string, o Options) (resource, error) {
	open, isKnown := openers[kind]
	switch {
	case kind == Semaphore:
		return openSemaphore(s, name, o)
	case !isKnown:
		return nil, fmt.Errorf("%w: the kind %d is not CASEMENT_QUEUE, _TOPIC, _MAP, _CACHE or _SEMAPHORE", fs.ErrInvalid, kind)
	case kind != Queue && o.QueueOptions != QueueOptions{}:
		return nil, fmt.Errorf("%w: only a queue has a limit, an ack deadline, dead letters or auto_remove", fs.ErrInvalid)
	case kind != Topic && kind != Cache && o.MaxBytes != 0:
		return nil, fmt.Errorf("%w: only a topic or a cache has max_bytes", fs.ErrInvalid)
	}
	return open(s, name, o)
}

// openKind opens an object whose only option is MaxBytes. R is the type that the kind's Open returns.
func openKind[R any](a *object.Attachment, kind object.Kind, name string, o Options) (raw R, _ error) {
	types, err := o.Type.layouts(kind)
	if err != nil {
		return raw, err
	}
	c, err := kind.Open(a, name, object.Options{Types: types, MustExist: o.MustExist, Limit: int(o.MaxBytes)})
	if err != nil {
		return raw, err
	}
	return c.(R), nil
}

// Types returns how an object's keys and values pass.
func Types(h Handle) (key, value Type, err error) {
	c, err := find[container](h, anyContainer)
	if err != nil {
		return Any, Any, err
	}
	key, value = c.types()
	return key, value, nil
}

// Len counts an object's messages or keys.
func Len(h Handle) (int, error) {
	c, err := find[container](h, anyContainer)
	if err != nil {
		return 0, err
	}
	return c.Len()
}
