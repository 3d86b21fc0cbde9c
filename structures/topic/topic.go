// Package topic is publish and subscribe in shared memory, for any number of
// publishers and subscribers in any number of processes.
//
//	news, err := topic.Open[string](s, "news") // s is a *segment.Segment
//	sub, err := news.Subscribe(topic.Upcoming)
//	err = news.Publish("hello") // in any process
//	v, missed, err := sub.Next(ctx)
//
// Each subscriber sees each message, and all see them in one order. A topic keeps only its
// latest messages, so a publisher never waits for a subscriber. A subscriber that falls
// behind is told exactly how many it has missed.
//
// It is lock-free: a process that is killed or stopped holds up nobody, except briefly as
// package segment says under Waiting. A publish that is cut short reaches all subscribers
// or none.
//
// Messages are copied in and out, and may have the types that package queue allows.
package topic

import (
	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	itopic "github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/segment"
)

// These are the same errors as in package queue.
var (
	// ErrEmpty is returned, unwrapped, when there is no message to read now.
	ErrEmpty = errEmpty()
	// ErrSendClosed is the error of Publish after CloseSend.
	ErrSendClosed = errSendClosed()
)

// As in io/fs, these keep an internal name out of the documentation.
func errEmpty() error      { return fault.ErrEmpty }
func errSendClosed() error { return fault.ErrSendClosed }

// Topic is a handle on a topic of Ts. Any number of goroutines may use it.
type Topic[T any] struct {
	typed *itopic.Typed[T]
}

// Option changes how a topic is created or opened.
type Option func(*options)

type options struct{ inner itopic.Options }

// WithRetention says how many bytes of the latest messages to keep. The very latest message
// is always kept. A message counts as its encoding, and as at least 8 bytes. Up to half as
// much again may be kept, and one message more. The default is 16 MiB, or an eighth of the
// segment's ceiling if that is less.
//
// Open applies it to a topic that exists, at once and for every process, and drops what a lower retention
// does not reach. Zero leaves such a topic as it is, and Lookup changes nothing.
func WithRetention(bytes int64) Option { return func(o *options) { o.inner.Retention = &bytes } }

// WithCodec makes messages go through c. The topic then records c's name in place of a
// layout, so any type may open it with a codec of that name, and []byte may open it with no
// codec. A nil c is no codec.
func WithCodec(c codec.Codec) Option { return func(o *options) { o.inner.Codec = c } }

// Open finds or constructs a topic. It fails with segment.ErrTypeMismatch if the
// name belongs to anything but a topic whose messages are laid out like T.
func Open[T any](s *segment.Segment, name string, opts ...Option) (*Topic[T], error) {
	return open[T](s, name, object.Configure(opts))
}

// Lookup is Open for a topic that must exist: it fails with fs.ErrNotExist if there is none.
func Lookup[T any](s *segment.Segment, name string, opts ...Option) (*Topic[T], error) {
	o := object.Configure(opts)
	o.inner.MustExist = true
	return open[T](s, name, o)
}

func open[T any](s *segment.Segment, name string, o options) (*Topic[T], error) {
	typed, err := itopic.Open[T](object.Of(s), name, o.inner)
	if err != nil {
		return nil, err
	}
	return &Topic[T]{typed}, nil
}

// Remove removes a topic, with its messages and named positions. It fails with
// segment.ErrBusy while a live process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return object.Of(s).Remove(itopic.Kind, name)
}

// Publish adds a message, and never waits for a subscriber. In a full segment it drops old
// messages for room. It gives segment.ErrNoSpace when only the latest message is left, with
// up to 128 KiB of messages before it. A message that can never fit gives
// segment.ErrNeverFits at once.
func (t *Topic[T]) Publish(v T) error { return t.typed.PublishValue(&v) }

// Len returns the number of messages that are kept. It is exact whenever nothing is
// running, does not wait, and takes no longer for a long topic.
func (t *Topic[T]) Len() (int, error) { return t.typed.Untyped.Len() }

// CloseSend ends the topic for every publisher, for good. Subscribers get what is
// kept, and then io.EOF. It does not wait, and a second call does nothing.
func (t *Topic[T]) CloseSend() error { return t.typed.Untyped.CloseSend() }

// Close closes this handle and its subscriptions, whose names are then free. It does not wait for
// other calls on them, which return segment.ErrClosed.
func (t *Topic[T]) Close() error { return t.typed.Untyped.Close() }
