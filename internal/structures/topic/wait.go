package topic

import (
	"context"

	"github.com/casement/casement/internal/fault"
	isync "github.com/casement/casement/internal/sync"
)

// nextSlow is the slow path of Next. It waits for publishers only if told to.
func (s *Subscription) nextSlow(ctx context.Context, wait bool) (Message, error) {
	waiter := isync.Waiter{Queue: s.topic.arrivals, OwnCondition: true, Spun: true}
	defer waiter.Done()
	for {
		m, err := s.attempt(ctx, &waiter)
		if err != fault.ErrEmpty || !wait { //nolint:errorlint // it comes bare
			return m, s.Wrap(err)
		}
		if err := s.pause(ctx, &waiter); err != nil {
			return Message{}, s.Wrap(err)
		}
	}
}

// attempt makes one attempt to read a message. If it succeeds, the Message keeps the per-call
// context until Done.
func (s *Subscription) attempt(ctx context.Context, waiter *isync.Waiter) (m Message, err error) {
	m.lent, err = s.topic.handle.Calls.Acquire()
	if err != nil {
		return Message{}, err
	}
	c := &m.lent.State.Local
	err = c.try(func() (err error) {
		if err := s.begin(ctx); err != nil {
			return err
		}
		waiter.Arm()
		m.payload, m.Missed, err = s.read(c)
		return err
	})
	if err != nil {
		m.lent.Release()
		return Message{}, err
	}
	return m, nil
}

// pause is Waiter.Wait that also ends when s is closed.
func (s *Subscription) pause(ctx context.Context, waiter *isync.Waiter) error {
	if !waiter.AboutToPark() {
		return waiter.Wait(ctx, 1)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err := waiter.Wait(ctx, 1)
	if s.isClosed.Load() {
		return fault.ErrClosed
	}
	return err
}
