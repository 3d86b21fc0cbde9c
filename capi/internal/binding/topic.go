package binding

import (
	"context"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/internal/txn"
)

type openedTopic struct {
	*topic.Raw
	reader
}

func openTopic(s *openedSegment, name string, o Options) (container, error) {
	raw, err := openKind[*topic.Raw](s.attachment, topic.Kind, name, o)
	if err != nil {
		return nil, err
	}
	return &openedTopic{raw, reader{form: formOf(s.attachment, raw.Type(), o.Type), frames: &s.frames, of: raw}}, nil
}

func (t *openedTopic) close() error             { return t.Close() }
func (*openedTopic) noun() string               { return "topic" }
func (t *openedTopic) types() (key, value Type) { return Any, t.form.Type }
func (t *openedTopic) valueForm() form          { return t.form }

var errDelayedTopic = fmt.Errorf("%w: only a queue's messages can be delayed", fs.ErrInvalid)

func (t *openedTopic) push(message []byte, delay, timeout Milliseconds) error {
	if err := timeout.validTimeout(); err != nil {
		return err
	}
	if delay != 0 {
		return t.Wrap(errDelayedTopic)
	}
	return t.Publish(message)
}

func (t *openedTopic) pushFilled(size int, fill func([]byte) bool, timeout Milliseconds) error {
	if err := timeout.validTimeout(); err != nil {
		return err
	}
	return t.PublishFilled(size, fill)
}

func (t *openedTopic) pushIn(tx *txn.Tx, message []byte, delay Milliseconds) error {
	if delay != 0 {
		return t.Wrap(errDelayedTopic)
	}
	return t.PublishIn(tx, message)
}

type subscription struct {
	*topic.Subscription
	of *openedTopic
	// turn holds a token while a thread is reading, since a topic.Subscription serves one thread at a time.
	// A mutex would not keep to the others' timeouts.
	turn    chan struct{}
	waiters atomic.Int32 // calls that may keep the turn until a message comes

	number uint64 // whoever takes several turns at once goes by this

	arrivals watch
	dozers   dozers
	markMu   sync.Mutex
	mark     topic.Mark // as at the end of the last turn
}

var subscriptionsMade atomic.Uint64

// Subscribe returns a subscription, whose position is kept under a name unless the name is nil.
func Subscribe(h Handle, name *string, from topic.Start) (Handle, error) {
	t, err := find[*openedTopic](h, "a topic")
	if err != nil {
		return 0, err
	}
	s := &subscription{of: t, turn: make(chan struct{}, 1), number: subscriptionsMade.Add(1)}
	if name == nil {
		s.Subscription, err = t.Subscribe(from)
	} else {
		s.Subscription, err = t.Resume(*name, from)
	}
	if err != nil {
		return 0, err
	}
	s.mark = s.Mark()
	return addChild(h, s)
}

func (s *subscription) close() error {
	defer s.dozers.wake()
	s.arrivals.close()
	return s.Close()
}

func (*subscription) noun() string               { return "subscription" }
func (s *subscription) descriptor() (int, error) { return s.arrivals.open(0, s.awaitMessage) }

func (s *subscription) awaitMessage(ctx context.Context) error {
	s.markMu.Lock()
	mark := s.mark
	s.markMu.Unlock()
	return s.of.AwaitMessage(ctx, mark)
}

func (s *subscription) next(timeout Milliseconds) (next topic.Message, err error) {
	err = within(context.Background(), timeout, &s.arrivals, func(ctx context.Context, wait bool) (err error) {
		if wait {
			s.waiters.Add(1)
			defer s.waiters.Add(-1)
		}
		if err := s.awaitTurn(ctx, wait); err != nil {
			return err
		}
		defer s.endTurn()
		next, err = s.Next(ctx, wait)
		return err
	})
	return next, err
}

func (s *subscription) arm() (a alarm, err error) {
	a.word, a.value, err = s.of.ArmArrivals()
	a.due = time.Hour
	return a, err
}

func (s *subscription) receive(timeout Milliseconds, buffer []byte) (Message, error) {
	mayDoze := timeout == Doze
	if mayDoze {
		timeout = Watch
	}
	next, err := s.next(timeout)
	if mayDoze && isTimeout(err) {
		err = s.dozers.doze(&s.arrivals, s.arm, func() error {
			next, err = s.next(Try)
			return err
		})
	}
	if isTimeout(err) {
		s.arrivals.noteFailure(0, s.awaitMessage)
	}
	if err != nil {
		return Message{}, err
	}
	c, err := read(&s.of.reader, next, buffer)
	if err != nil {
		return Message{}, s.Wrap(err)
	}
	m := c.asMessage()
	m.Missed = next.Missed
	return m, nil
}

// awaitTurn need not watch for a close, which ends the turns of the threads ahead.
func (s *subscription) awaitTurn(ctx context.Context, wait bool) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	default:
	}
	if !wait {
		return s.pollForTurn()
	}
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pollForTurn outwaits another try, which may leave a message.
func (s *subscription) pollForTurn() error {
	for s.waiters.Load() == 0 {
		select {
		case s.turn <- struct{}{}:
			return nil
		default:
			time.Sleep(brief)
		}
	}
	return fault.ErrEmpty
}

func (s *subscription) takeTurn() { s.turn <- struct{}{} }

func (s *subscription) endTurn() {
	s.markMu.Lock()
	s.mark = s.Mark()
	s.markMu.Unlock()
	<-s.turn
}

func (s *subscription) ack() error {
	s.takeTurn()
	defer s.endTurn()
	return s.Commit()
}

func (s *subscription) ackIn(t *transaction) error {
	s.takeTurn()
	defer s.endTurn()
	t.noteSubscription(s)
	return s.CommitIn(t.tx)
}
