package binding

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"time"

	"github.com/casement/casement/internal/fault"
)

// Milliseconds is a span of time, as C gives it.
type Milliseconds int64

// The two timeouts that need no clock.
const (
	Forever Milliseconds = -1
	Try     Milliseconds = 0
)

// duration saturates at some 290 years.
func (m Milliseconds) duration() time.Duration {
	const most = math.MaxInt64 / Milliseconds(time.Millisecond)
	return time.Duration(max(-most, min(m, most))) * time.Millisecond
}

func (m Milliseconds) validTimeout() error {
	if m < Forever {
		return fmt.Errorf("%w: the timeout is %d ms, and must be -1 or more", fs.ErrInvalid, m)
	}
	return nil
}

// ErrTimeout says that a call has done nothing in the time that it was given.
var ErrTimeout = errors.New("timed out")

// within runs a call that can wait, until the timeout has passed or life has ended. A timer costs
// more than most calls, so it first lets the call try without one.
func within(life context.Context, timeout Milliseconds, call func(ctx context.Context, wait bool) error) error {
	if err := timeout.validTimeout(); err != nil {
		return err
	}
	err := call(life, timeout == Forever)
	if timeout > Try && (isNotReady(err) || errors.Is(err, fault.ErrNoSpace)) {
		ctx, cancel := context.WithTimeout(life, timeout.duration())
		defer cancel()
		err = call(ctx, true)
	}
	switch {
	case err == nil:
		return nil
	case isNotReady(err), errors.Is(err, context.DeadlineExceeded):
		return ErrTimeout
	case errors.Is(err, context.Canceled):
		return errStale
	}
	return err
}

func isNotReady(err error) bool {
	return err == fault.ErrEmpty || err == fault.ErrFull //nolint:errorlint // they come bare
}

// sink is a queue or a topic.
type sink interface {
	push(message []byte, timeout Milliseconds) error
	CloseSend() error
}

const anySink = "a queue or a topic"

// Push pushes to a queue, or publishes to a topic.
func Push(h Handle, message []byte, timeout Milliseconds) error {
	s, err := find[sink](h, anySink)
	if err != nil {
		return err
	}
	return s.push(message, timeout)
}

// CloseSend closes a queue or a topic for all senders.
func CloseSend(h Handle) error {
	s, err := find[sink](h, anySink)
	if err != nil {
		return err
	}
	return s.CloseSend()
}

// source is a queue, a subscription or a cursor.
type source interface {
	receive(timeout Milliseconds) (Message, error)
}

// Receive returns the next message of a queue or a subscription, or the next key of a cursor.
func Receive(h Handle, timeout Milliseconds) (Message, error) {
	s, err := find[source](h, "a queue, a subscription or a cursor")
	if err != nil {
		return Message{}, err
	}
	return s.receive(timeout)
}
