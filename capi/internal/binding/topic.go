package binding

import (
	"context"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/topic"
)

type openedTopic struct {
	*topic.Raw
	form    form
	inPlace inPlaceCount
}

func openTopic(a *object.Attachment, name string, o Options) (container, error) {
	raw, err := openKind[*topic.Raw](a, topic.Kind, name, o)
	if err != nil {
		return nil, err
	}
	return &openedTopic{Raw: raw, form: formOf(a, raw.Type(), o.Type)}, nil
}

func (t *openedTopic) close() error             { return t.Close() }
func (*openedTopic) noun() string               { return "topic" }
func (t *openedTopic) types() (key, value Type) { return Any, t.form.Type }

func (t *openedTopic) push(message []byte, timeout Milliseconds) error {
	if err := timeout.validTimeout(); err != nil {
		return err
	}
	encoded, err := t.form.encode(message)
	if err != nil {
		return t.Wrap(err)
	}
	return t.Publish(encoded)
}

type subscription struct {
	*topic.Subscription
	of *openedTopic
	// turn holds a token while a thread is reading, since a topic.Subscription serves one at a time.
	// A mutex would not keep to the others' timeouts.
	turn chan struct{}
}

// Subscribe returns a subscription, whose position is kept under a name unless that is nil.
func Subscribe(h Handle, name *string, from topic.Start) (Handle, error) {
	t, err := find[*openedTopic](h, "a topic")
	if err != nil {
		return 0, err
	}
	s := &subscription{of: t, turn: make(chan struct{}, 1)}
	if name == nil {
		s.Subscription, err = t.Subscribe(from)
	} else {
		s.Subscription, err = t.Resume(*name, from)
	}
	if err != nil {
		return 0, err
	}
	return addChild(h, s)
}

func (s *subscription) close() error { return s.Close() }
func (*subscription) noun() string   { return "subscription" }

func (s *subscription) receive(timeout Milliseconds) (Message, error) {
	var next topic.Message
	err := within(context.Background(), timeout, func(ctx context.Context, wait bool) (err error) {
		if err := s.awaitTurn(ctx, wait); err != nil {
			return err
		}
		defer func() { <-s.turn }()
		next, err = s.Next(ctx, wait)
		return err
	})
	if err != nil {
		return Message{}, err
	}
	m, err := s.of.read(next)
	m.Missed = next.Missed
	return m, err
}

// awaitTurn need not watch for a close, which ends the turns of those ahead.
func (s *subscription) awaitTurn(ctx context.Context, wait bool) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	default:
	}
	if !wait {
		return fault.ErrEmpty
	}
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read lends a message, in place or as a copy. It takes the place of next.Done.
func (t *openedTopic) read(next topic.Message) (Message, error) {
	if t.inPlace.admit(t.form, next.Bytes(), t) {
		return lend(next.Bytes(), func() {
			next.Done()
			t.inPlace.Add(-1)
		}), nil
	}
	defer next.Done()
	data, err := t.form.appendValue(nil, next.Bytes())
	if err != nil {
		return Message{}, t.Wrap(err)
	}
	return lend(data, nil), nil
}
