package binding

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/structures/semaphore"
)

type openedSemaphore struct {
	*semaphore.Semaphore
	vacancies watch
	wait      atomic.Pointer[semaphore.Wait] // of the tries that have failed since one succeeded, or nil
}

func openSemaphore(s *openedSegment, name string, o Options) (resource, error) {
	if o != (Options{MustExist: o.MustExist, QueueOptions: QueueOptions{Limit: o.Limit}}) {
		return nil, fmt.Errorf("%w: a semaphore has no option but its limit", fs.ErrInvalid)
	}
	if o.MustExist {
		o.Limit = 0
	}
	opened, err := semaphore.Open(s.attachment, name, int(o.Limit))
	if errors.Is(err, fs.ErrNotExist) { // Go's error is also an ErrInvalid, and names Go's parameter
		return nil, s.attachment.Wrap(semaphore.Kind, name, fmt.Errorf("%w: a new semaphore needs at least 1 permit", fs.ErrNotExist))
	}
	if err != nil {
		return nil, err
	}
	return &openedSemaphore{Semaphore: opened}, nil
}

func (s *openedSemaphore) close() error {
	s.vacancies.close()
	return s.Close()
}

func (*openedSemaphore) noun() string               { return "semaphore" }
func (s *openedSemaphore) descriptor() (int, error) { return s.vacancies.open(0, s.awaitVacancy()) }

func (s *openedSemaphore) awaitVacancy() await {
	wait := s.wait.Load()
	if wait == nil {
		wait = s.NewWait()
		s.wait.Store(wait)
	}
	return wait.AwaitVacancy
}

func (s *openedSemaphore) try() (*semaphore.Permit, error) {
	if wait := s.wait.Load(); wait != nil {
		if _, isOurTurn := s.vacancies.outcome(); isOurTurn {
			return wait.Try()
		}
	}
	return s.TryAcquire()
}

type permit struct{ *semaphore.Permit }

func (p permit) close() error { return p.Release() }
func (permit) noun() string   { return "permit" }

// Acquire returns a permit, which Close releases.
func Acquire(h Handle, timeout Milliseconds) (Handle, error) {
	s, err := find[*openedSemaphore](h, "a semaphore")
	if err != nil {
		return 0, err
	}
	var p *semaphore.Permit
	err = within(context.Background(), timeout, &s.vacancies, func(ctx context.Context, wait bool) (err error) {
		if wait {
			p, err = s.Acquire(ctx)
			return err
		}
		p, err = s.try()
		if p == nil && err == nil {
			return fault.ErrEmpty
		}
		return err
	})
	if isTimeout(err) {
		s.vacancies.noteFailure(0, s.awaitVacancy())
	}
	if err != nil {
		return 0, err
	}
	s.wait.Store(nil)
	return addChild(h, permit{p})
}
