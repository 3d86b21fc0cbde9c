package core

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/shm"
)

// New allocates a block of the user's, zeroed if asked.
func (s *Segment) New(size shm.Offset, zero bool) (block shm.Offset, err error) {
	p, err := s.Enter()
	if err != nil {
		return 0, err
	}
	defer s.Leave(p)
	r := heap.Request{Size: size, State: heap.User}
	if block, err = s.env.Heap.Alloc(&p.V, r); err != nil {
		s.env.Heap.Flush(&p.V)
		if block, err = s.Alloc(r, hazard.Insist); err != nil {
			return 0, err
		}
	}
	if zero {
		shm.Clear(s.env.Mem.Bytes(block, size))
	}
	return block, nil
}

// Free frees a block from New. Zero is no block, and no error.
func (s *Segment) Free(block shm.Offset) error {
	p, err := s.Enter()
	if err != nil {
		return err
	}
	if block != 0 && !s.env.Heap.FreeWith(&p.V, block, heap.User) {
		err = fmt.Errorf("%w: offset %#x was not returned by New or MakeSlice, or is free already", fs.ErrInvalid, block)
	}
	s.Leave(p)
	return err
}

// Alloc returns a block that is not zeroed.
func (s *Segment) Alloc(r heap.Request, effort hazard.Effort) (shm.Offset, error) {
	if largest := s.env.Heap.Largest(); r.Size > largest {
		return 0, TooLarge(uint64(r.Size), uint64(largest))
	}
	block, err := s.allocOnce(r)
	if err == nil || effort == hazard.Try || !errors.Is(err, fault.ErrNoSpace) {
		return block, err
	}
	err = s.Do(func() (err error) {
		_ = s.tend(desperate)
		if block, err = s.allocOnce(r); err != nil && effort == hazard.Reserve {
			block, err = s.env.Heap.AllocReserve(r)
		}
		return err
	})
	if errors.Is(err, fault.ErrNoSpace) {
		err = fmt.Errorf("%d bytes needed: %w", r.Size, err)
	}
	return block, err
}

func (s *Segment) allocOnce(r heap.Request) (shm.Offset, error) {
	p, err := s.Enter()
	if err != nil {
		return 0, err
	}
	defer s.Leave(p)
	return s.env.Heap.Alloc(&p.V, r)
}

// ErrNeverFits marks an ErrNoSpace that no waiting can cure.
var ErrNeverFits = errors.New("can never fit")

// TooLarge returns the error for a request that an empty segment could not meet.
func TooLarge(size, largest uint64) error {
	return fmt.Errorf("%w: %d bytes %w, since the largest block is %d bytes", fault.ErrNoSpace, size, ErrNeverFits, largest)
}
