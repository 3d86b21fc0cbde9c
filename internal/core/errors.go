package core

import (
	"context"
	"fmt"
	"io"

	"github.com/casement/casement/internal/names"
)

// bare reports whether callers compare an error with ==.
func bare(err error) bool {
	return err == io.EOF || err == context.Canceled || err == context.DeadlineExceeded //nolint:errorlint // only these themselves
}

// Named adds a segment's name to an error.
func Named(name string, err error) error {
	switch {
	case bare(err):
		return err
	case name == "":
		return fmt.Errorf("anonymous segment: %w", err)
	}
	return fmt.Errorf("segment %.300q: %w", name, err)
}

// Wrap adds the segment's name to an error, unless it is nil, io.EOF or a context's.
func (s *Segment) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return Named(s.name, err)
}

// WrapObject is Wrap with an object's name too.
func (s *Segment) WrapObject(kind names.Kind, name string, err error) error {
	if err == nil || bare(err) {
		return err
	}
	return s.Wrap(fmt.Errorf("%s %.300q: %w", kind, name, err))
}
