package topic

import (
	"context"
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/txn"
)

// Typed is a topic of Ts.
type Typed[T any] struct {
	Untyped Topic
	encoder *layout.Encoder[T]
}

// Open finds or makes a topic of Ts.
func Open[T any](a *object.Attachment, name string, o Options) (*Typed[T], error) {
	encoder, err := object.NewEncoder[T](a, o.Codec)
	if err != nil {
		return nil, a.Wrap(Kind, name, err)
	}
	t := &Typed[T]{encoder: encoder}
	if err := t.Untyped.findOrMake(a, name, []*layout.Type{encoder.Type()}, o); err != nil {
		return nil, err
	}
	return t, nil
}

// PublishValue publishes *v.
func (t *Typed[T]) PublishValue(v *T) error {
	if encoded, ok := t.encoder.View(v); ok {
		return t.Untyped.Publish(encoded)
	}
	buffer := layout.NewBuffer()
	defer buffer.Recycle()
	if err := t.encoder.Append(buffer, v); err != nil {
		return t.Untyped.Wrap(err)
	}
	return t.Untyped.Publish(buffer.Bytes)
}

// PublishValueIn is PublishValue in a transaction.
func (t *Typed[T]) PublishValueIn(tx *txn.Tx, v *T) error {
	encoded, buffer, err := t.encoder.Encode(v)
	if errors.Is(err, fault.ErrNeverFits) && tx.Check(t.Untyped.handle.Attachment()) == nil { // as PublishIn would
		return t.Untyped.fail(tx, err)
	}
	if err != nil {
		return t.Untyped.Wrap(err)
	}
	defer buffer.Recycle()
	return t.Untyped.PublishIn(tx, encoded)
}

// NextValue reads a subscription's next message into *v. It moves past a message that it cannot
// decode, too.
func (t *Typed[T]) NextValue(ctx context.Context, s *Subscription, wait bool, v *T) (missed int, err error) {
	m, err := s.Next(ctx, wait)
	if err != nil {
		return 0, err
	}
	defer m.Done() // a codec may panic
	shm.Step(shm.Plain)
	if err := t.encoder.Decode(m.Bytes(), v); err != nil {
		return m.Missed, t.Untyped.Wrap(layout.MessageError(m.Bytes(), err))
	}
	return m.Missed, nil
}
