package message

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/casement/casement/internal/fault"
)

// Package window exports these and documents them.
var (
	ErrRankDied   = errors.New("died or left the group")
	ErrMismatch   = errors.New("ranks disagree")
	ErrRange      = errors.New("out of range")
	ErrMisaligned = errors.New("misaligned")
	ErrFreed      = errors.New("the window has been freed")
	ErrNotLocked  = errors.New("this rank does not hold that lock")
)

// ErrMalformed is the answer to a message that cannot be understood.
var ErrMalformed = errors.New("malformed message")

// Died returns ErrRankDied for a rank of the job.
func Died(rank int) error { return fmt.Errorf("rank %d %w", rank, ErrRankDied) }

// causes are the errors that errors.Is still finds in an error that another rank has sent. Their
// indexes are part of the protocol.
var causes = [...]error{
	ErrRankDied, ErrMismatch, ErrRange, ErrMisaligned, ErrFreed, ErrNotLocked, ErrMalformed,
	fault.ErrClosed, fault.ErrNoSpace, fault.ErrCorrupt, fault.ErrVersion, fault.ErrTypeMismatch,
	fault.ErrNotSymmetric, fault.ErrBusy,
	context.Canceled, io.EOF, fs.ErrInvalid, fs.ErrExist, fs.ErrNotExist, fs.ErrPermission,
	fault.ErrEmpty, fault.ErrFull, fault.ErrSendClosed, fault.ErrNeverFits,
}

// Error appends an error, which may be nil.
func (w Writer) Error(err error) Writer {
	w = w.Bool(err != nil)
	if err == nil {
		return w
	}
	var set int64
	for i, cause := range causes {
		if errors.Is(err, cause) {
			set |= 1 << i
		}
	}
	return w.Int(set).Text(err.Error())
}

// Failure reads an error. One of the causes that was sent unwrapped comes back as that very error.
func (r *Reader) Failure() error {
	if !r.Bool() {
		return nil
	}
	set, err := r.Int(), &reported{text: r.Text()}
	for i, cause := range causes {
		if set&(1<<i) == 0 {
			continue
		}
		if cause.Error() == err.text {
			return cause
		}
		err.causes = append(err.causes, cause)
	}
	return err
}

// reported is an error of another process.
type reported struct {
	text   string
	causes []error
}

func (e *reported) Error() string   { return e.text }
func (e *reported) Unwrap() []error { return e.causes }
