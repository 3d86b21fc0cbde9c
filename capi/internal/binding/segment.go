package binding

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/segment"
)

type openSegment struct{ *segment.Segment }

func (s openSegment) close() error { return s.Close() }
func (openSegment) noun() string   { return "segment" }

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
		return 0, 0, err
	}
	mapped := object.Of(s).Segment
	descriptor, err = mapped.KeepFromForks(beforeClose)
	if err != nil {
		_ = s.Close()
		return 0, 0, mapped.Wrap(err)
	}
	return add(openSegment{s}), descriptor, nil
}

// Kind is casement_kind.
type Kind int32

// The kinds, with casement.h's numbers.
const (
	Queue Kind = iota + 1
	Topic
	Map
	Cache
)

// Options is casement_options.
type Options struct {
	Type     Type
	MaxBytes int64
	QueueOptions
}

// QueueOptions are those that no other kind takes.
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

var openers = map[Kind]func(*object.Attachment, string, Options) (container, error){
	Queue: openQueue, Topic: openTopic, Map: openMap, Cache: openCache,
}

// Open opens an object of a segment.
func Open(in Handle, kind Kind, name string, o Options) (Handle, error) {
	s, err := find[openSegment](in, "a segment")
	if err != nil {
		return 0, err
	}
	open, isKnown := openers[kind]
	switch {
	case !isKnown:
		return 0, fmt.Errorf("%w: the kind %d is not CASEMENT_QUEUE, CASEMENT_TOPIC, CASEMENT_MAP or CASEMENT_CACHE", fs.ErrInvalid, kind)
	case kind != Queue && o.QueueOptions != QueueOptions{}:
		return 0, fmt.Errorf("%w: only a queue has a limit, an ack deadline, dead letters or auto_remove", fs.ErrInvalid)
	case kind != Topic && kind != Cache && o.MaxBytes != 0:
		return 0, fmt.Errorf("%w: only a topic or a cache has max_bytes", fs.ErrInvalid)
	}
	c, err := open(object.Of(s.Segment), name, o)
	if err != nil {
		return 0, err
	}
	return addChild(in, c)
}

// openKind opens an object whose only option is MaxBytes. R is the type that the kind's Open returns.
func openKind[R any](a *object.Attachment, kind object.Kind, name string, o Options) (raw R, _ error) {
	types, err := o.Type.layouts(kind)
	if err != nil {
		return raw, err
	}
	c, err := kind.Open(a, name, object.Options{Types: types, Limit: int(o.MaxBytes)})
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
