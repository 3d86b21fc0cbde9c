package semaphore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Semaphore is an open semaphore.
//
// Its calls take no per-call context, since they need no guard. So a full segment never holds them
// up. They hold mu instead. The handle's hook takes mu to set isClosed before the segment can be
// unmapped.
type Semaphore struct {
	handle   object.Handle[struct{}]
	released *isync.WaitQueue

	mu       isync.GatedMutex
	row      row
	held     []*Permit // the permits that this handle holds
	isClosed bool
}

// Permit is a slot that a handle has taken.
type Permit struct {
	semaphore *Semaphore
	index     int32 // in the row
	heldAt    int32 // in the handle's list, or notHeld
}

const notHeld = -1

// Open finds or makes a semaphore, and gives it n permits. If n is zero, it must exist and stays as it is.
func Open(a *object.Attachment, name string, n int) (*Semaphore, error) {
	if n < 0 || n > MaxPermits {
		return nil, a.Wrap(Kind, name, fmt.Errorf("%w: n is %d, and must be from 0 to %d", fs.ErrInvalid, n, MaxPermits))
	}
	s, err := findOrMake(a, name, n)
	if err != nil {
		return nil, err
	}
	if err := s.resize(n); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func findOrMake(a *object.Attachment, name string, n int) (*Semaphore, error) {
	spec := object.Spec{
		Name: name, Kind: Kind, Types: []*layout.Type{permitType}, MustExist: n == 0, BodySize: bodySize(n),
		Init: func(e object.Entry) error {
			r := rowOf(e).root
			r.first.size.StoreRelease(uint64(n))
			r.limit.StoreRelease(makeLimit(n, n, 0))
			return nil
		},
	}
	s := new(Semaphore)
	err := s.handle.Open(a, spec, s.bind)
	if err != nil {
		s.mu.Detach()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w (%w: n must be at least 1 to make it)", err, fs.ErrInvalid)
	}
	return s, err
}

func (s *Semaphore) bind(e object.Entry) object.Hooks[struct{}] {
	s.mu.Init(&s.handle.Attachment().Segment.Gate)
	s.row = rowOf(e)
	s.released = s.handle.NewWaitQueue(&s.row.root.released)
	return object.Hooks[struct{}]{Hooks: offptr.Hooks{Linked: s.row.linked}, Close: s.releaseAll}
}

// resize gives the semaphore n permits, unless n is zero. No other goroutine may have the handle
// yet.
func (s *Semaphore) resize(n int) error {
	if n == 0 {
		return nil
	}
	return s.handle.Do(func(c *object.Call[struct{}]) error {
		if err := s.row.grow(c.Guard, n); err != nil {
			return s.handle.Wrap(err)
		}
		s.row.setPermits(n)
		return nil
	})
}

// do runs f while the segment stays mapped, unless the handle is closed.
func (s *Semaphore) do(f func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed {
		return s.handle.Wrap(fault.ErrClosed)
	}
	return s.handle.Wrap(fault.Try(f))
}

// take returns a permit, or nil if all are taken.
func (s *Semaphore) take(askKernel bool) *Permit {
	index, ok := s.row.take(askKernel)
	if !ok {
		return nil
	}
	shm.RaceAcquire(s.row.entry.At.Offset())
	p := &Permit{semaphore: s, index: int32(index), heldAt: int32(len(s.held))}
	s.held = append(s.held, p)
	return p
}

// Acquire waits for a permit.
func (s *Semaphore) Acquire(ctx context.Context) (p *Permit, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var hint isync.Hint
	err = s.do(func() {
		hint = s.row.root.released.Hint()
		if hint == 0 {
			p = s.take(false)
		}
	})
	if p != nil || err != nil {
		return p, err
	}
	return s.acquireSlow(ctx, hint)
}

func (s *Semaphore) acquireSlow(ctx context.Context, hint isync.Hint) (p *Permit, err error) {
	c := isync.NewContender(s.released, hint)
	defer c.Done()
	for p == nil && err == nil {
		if err := c.Wait(ctx, isync.ContenderGap); err != nil {
			_ = s.do(c.GiveUp) // a closed handle leaves its hint, as a death does
			return nil, s.handle.Wrap(err)
		}
		err = s.do(func() { p = s.contend(&c) })
	}
	return p, err
}

// contend takes a permit if it can and may, and otherwise prepares the next wait.
func (s *Semaphore) contend(c *isync.Contender) *Permit {
	const longRow = 256 // so many slots take too long to search for a waiter to spin on them
	if s.row.length > longRow {
		c.SkipSpin()
	}
	if !c.MayTry(s.row.hasVacancy) {
		return nil
	}
	p := s.take(c.AboutToPark())
	if p == nil {
		return nil
	}
	c.Won()
	if s.row.hasVacancy() { // several releases may have made only one wake-up
		s.row.root.released.NotifyOne()
	}
	return p
}

// TryAcquire returns a permit, or nil if all are taken. It leaves a free permit to a starving waiter
// for as long as Acquire would, since otherwise a holder could keep a permit for ever by trying again at once.
func (s *Semaphore) TryAcquire() (p *Permit, err error) {
	var hint isync.Hint
	var givesWay bool
	err = s.do(func() {
		hint = s.row.root.released.Hint()
		givesWay = hint != 0 && s.row.hasVacancy()
		if !givesWay {
			p = s.take(true)
		}
	})
	if !givesWay {
		return p, err
	}
	if !shm.Simulated {
		time.Sleep(isync.StarvationTime)
	}
	err = s.do(func() {
		s.row.root.released.DropHint(hint)
		p = s.take(true)
	})
	return p, err
}

// Release gives the permit back.
func (p *Permit) Release() error {
	if p == nil || p.semaphore == nil {
		return fmt.Errorf("%w: there is no permit to release", fs.ErrInvalid)
	}
	s, wasHeld := p.semaphore, false
	err := s.do(func() {
		wasHeld = p.heldAt != notHeld
		if wasHeld {
			s.release(p)
		}
	})
	if err == nil && !wasHeld {
		return s.handle.Wrap(fmt.Errorf("%w: the permit has been released already", fs.ErrInvalid))
	}
	return err
}

func (s *Semaphore) release(p *Permit) {
	last := len(s.held) - 1
	s.held[p.heldAt] = s.held[last]
	s.held[p.heldAt].heldAt = p.heldAt
	s.held[last] = nil
	s.held = s.held[:last]
	p.heldAt = notHeld
	shm.RaceRelease(s.row.entry.At.Offset())
	s.row.release(int(p.index))
}

// releaseAll is the handle's hook for closing.
func (s *Semaphore) releaseAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isClosed = true
	for len(s.held) > 0 {
		s.release(s.held[len(s.held)-1])
	}
	s.mu.Detach()
}

// Close closes the handle, and releases its permits.
func (s *Semaphore) Close() error {
	err := s.handle.Close()
	s.releaseAll() // at once, since maintenance may hold a per-call context, and so delay the hook
	return err
}
