package segment

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// InMemory builds a segment that only this process can reach.
func InMemory(size int64, c Config) (*Segment, error) {
	if err := errors.Join(ValidSize(size), c.valid()); err != nil {
		return nil, err
	}
	file, err := sys.CreateInMemory(size)
	if err != nil {
		return nil, err
	}
	shm.AllowFakeClocks()
	c.activity = newActivity()
	return buildOn("", file, size, NewGeometry(uint64(size)), c)
}

// Reopen makes another attachment to the same segment.
func (s *Segment) Reopen(c Config) (_ *Segment, err error) {
	if s.Pace != nil {
		c.activity = s.Pace.activity
	}
	var file sys.Backing
	err = s.Do(func() (err error) {
		file, err = s.file.Reopen()
		return err
	})
	if err != nil {
		return nil, err
	}
	return Load(s.name, file, c) // outside Do, since a joiner waits for a backup, and a backup waits for Do
}

var errNoFile = fmt.Errorf("%w: it has no file, and no other process can reach it (Reopen gives another attachment here)", errors.ErrUnsupported)

// realFile returns the file, for a call that a segment in memory cannot serve.
func (s *Segment) realFile() (*sys.File, error) {
	file, ok := s.file.(*sys.File)
	if !ok {
		return nil, errNoFile
	}
	return file, nil
}

// WrapInMemory is WrapName for a segment in memory.
func WrapInMemory(err error) error { return wrapAs("in-memory segment", err) }
