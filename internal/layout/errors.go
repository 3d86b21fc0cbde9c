package layout

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/casement/casement/internal/fault"
)

// Errors that callers may want to tell apart. All but ErrMalformed match fs.ErrInvalid.
var (
	ErrUnsupported error = BadInput("unsupported type")
	ErrNaN         error = BadInput("NaN cannot be a key")
	ErrKeyTooLong  error = BadInput("the key is too long")
	ErrMalformed         = errors.New("malformed encoding")
)

// The ways in which an encoding is malformed.
var (
	ErrShort = fmt.Errorf("%w: cut short", ErrMalformed)
	ErrLong  = fmt.Errorf("%w: bytes left over", ErrMalformed)
	ErrRange = fmt.Errorf("%w: out of range", ErrMalformed)
)

var (
	errInPlace error = BadInput("a call in place cannot use a handle that has a codec: open one without, for the raw bytes")
	errCycle   error = BadInput("the value is cyclic")
	errTooDeep error = BadInput(fmt.Sprintf("the value is cyclic, or nested more than %d deep", MaxNesting))

	errNesting = fmt.Errorf("%w: nested more than %d deep", ErrMalformed, MaxNesting)

	// errOverrun stops an encoding that has passed the length allowed. It never leaves the package.
	errOverrun = errors.New("the encoding is longer than allowed")
)

// BadInput is an error that matches fs.ErrInvalid.
type BadInput string

func (e BadInput) Error() string { return string(e) }
func (BadInput) Unwrap() error   { return fs.ErrInvalid }

func keyTooLong(size int) error {
	return fmt.Errorf("%w: %d bytes are over the limit of %d", ErrKeyTooLong, size, MaxKey)
}

// userFailure returns an error of the given class for a failure of a user's method.
func userFailure(class error, method string, cause error) error {
	if errors.Is(cause, io.EOF) { // a consumer would take io.EOF for the end of the queue
		return fmt.Errorf("%w: %s: %s", class, method, cause.Error())
	}
	return fmt.Errorf("%w: %s: %w", class, method, cause)
}

// IsUndecodable reports whether an error of Encoder.Decode is a refusal by a codec or a marshaler.
// Any other error is damage.
func IsUndecodable(err error) bool { return errors.Is(err, fault.ErrDecode) }

// locate puts a path such as ".Items[].Next->.ID" in front of a message.
func locate(path, message string) string {
	path = strings.ReplaceAll(path, "->.", "->")
	switch {
	case path == "":
		return message
	case path[0] == '.':
		return "field " + path[1:] + ": " + message
	}
	return "element " + path + ": " + message
}

// A partError is an error in one part of a value. It gains its path on the way out of the walk.
type partError struct {
	steps []string // innermost first
	cause error
}

// Within puts a step such as ".Name" or "[3]" in front of an error's path.
func Within(step string, err error) error {
	e, ok := err.(*partError) //nolint:errorlint // a partError that a user's method has wrapped is not ours to change
	if !ok {
		e = &partError{cause: err}
	}
	e.steps = append(e.steps, step)
	return e
}

// WithinElement is Within for an index.
func WithinElement(i int, err error) error { return Within(fmt.Sprintf("[%d]", i), err) }

func (e *partError) Unwrap() error { return e.cause }

func (e *partError) Error() string {
	const shown = 6 // at each end of a long path
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > 2*shown {
		steps = slices.Replace(steps, shown, len(steps)-shown, "(...)")
	}
	return locate(strings.Join(steps, ""), e.cause.Error())
}
