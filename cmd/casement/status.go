package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// The exit statuses. Scripts depend on their numbers.
const (
	statusOK = iota
	statusFailed
	statusUsage
	statusMissing
	statusBusy
	statusCorrupt
	statusNotNow
	statusClosed
)

const statusHelp = `Exit status:
  0  success
  1  any failure not listed here
  2  a wrong command line
  3  no such segment, object, key or directory
  4  the segment (rm) or object (drop) is in use, or too busy to check
  5  the segment is damaged, or the file is no segment
  6  the queue is empty, or it or the segment is full
  7  the queue or topic is closed for sending`

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// statusError is a failure whose status does not follow from its cause.
type statusError struct {
	error
	status int
}

func statusOf(err error) int {
	var explicit statusError
	switch {
	case err == nil:
		return statusOK
	case errors.As(err, &explicit):
		return explicit.status
	case errors.As(err, new(usageError)):
		return statusUsage
	case errors.Is(err, segment.ErrCorrupt):
		return statusCorrupt
	case errors.Is(err, segment.ErrBusy):
		return statusBusy
	case errors.Is(err, fs.ErrNotExist):
		return statusMissing
	case errors.Is(err, queue.ErrEmpty), errors.Is(err, queue.ErrFull),
		errors.Is(err, segment.ErrNoSpace) && !errors.Is(err, fault.ErrNeverFits):
		return statusNotNow
	case errors.Is(err, queue.ErrSendClosed):
		return statusClosed
	}
	return statusFailed
}
