// Package fault holds the errors that every layer shares, and the way in which
// damage found deep inside an algorithm reaches the caller.
package fault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// Package segment exports these and documents them.
var (
	ErrNoSpace      = errors.New("no space left")
	ErrCorrupt      = errors.New("corrupt")
	ErrVersion      = errors.New("unsupported format")
	ErrTypeMismatch = errors.New("type mismatch")
	ErrNotSymmetric = errors.New("not mapped at the agreed address")
	ErrBusy         = errors.New("busy")
)

// Package queue exports these and documents them.
var (
	ErrEmpty      = errors.New("queue is empty")
	ErrExpired    = errors.New("the ack deadline has passed")
	ErrFull       = errors.New("queue is full")
	ErrSendClosed = errors.New("closed for sending")
)

// ErrDecode is exported and documented by package codec.
var ErrDecode = errors.New("cannot decode")

// Package segment exports these too. Each also matches a more general error.
var (
	ErrClosed    = caseOf(fs.ErrClosed, "closed")
	ErrNeverFits = caseOf(ErrNoSpace, "can never fit")
)

// caseOf returns an error that has just this text, and wraps general. The precision of zero
// prints nothing of general.
func caseOf(general error, text string) error { return fmt.Errorf("%s%.0w", text, general) }

// TooLarge returns the error for a request that an empty segment could not meet.
func TooLarge(size, largest uint64) error {
	return fmt.Errorf("%w: %d bytes %w, since the largest block is %d bytes", ErrNoSpace, size, ErrNeverFits, largest)
}

// IsBare reports whether err is nil, or one of the errors that callers may compare
// with ==. No layer adds a name or anything else to those.
func IsBare(err error) bool {
	switch err { //nolint:errorlint // only these themselves
	case nil, io.EOF, ErrEmpty, ErrFull, context.Canceled, context.DeadlineExceeded:
		return true
	}
	return false
}
