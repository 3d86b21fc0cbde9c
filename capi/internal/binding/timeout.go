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

// The timeouts that need no clock.
const (
	Forever Milliseconds = -1
	Try     Milliseconds = 0
	Watch   Milliseconds = -3
	// Doze is Watch for a receive or a pop that may first sleep: see doze.go. Only the Python package uses it.
	Doze Milliseconds = -4
)

// duration saturates at some 290 years.
func (m Milliseconds) duration() time.Duration {
	const most = math.MaxInt64 / Milliseconds(time.Millisecond)
	return time.Duration(max(-most, min(m, most))) * time.Millisecond
}

func (m Milliseconds) validTimeout() error {
	if m < Forever && m != Watch {
		return fmt.Errorf("%w: the timeout is %d ms, and must be -1 or more, or CASEMENT_WATCH", fs.ErrInvalid, m)
	}
	return nil
}

// ErrTimeout says that a call has done nothing in the time that it was given.
var ErrTimeout = errors.New("timed out")

func isTimeout(err error) bool { return err == ErrTimeout } //nolint:errorlint // it comes bare

// within runs a call that can wait, until the timeout has passed or life has ended. A timer costs
// more than most calls, so it first lets the call try without one. After ErrTimeout, the caller must tell w.
func within(life context.Context, timeout Milliseconds, w *watch, call func(ctx context.Context, wait bool) error) error {
	if err := timeout.validTimeout(); err != nil {
		return err
	}
	err := call(life, timeout == Forever)
	if timeout == Watch && isNotReady(err) && !w.isSlow.Load() && !w.hasNotes.Load() {
		for began := time.Now(); isNotReady(err) && time.Since(began) < brief/4; {
			w.pause()
			err = call(life, false)
		}
	}
	if timeout > Try && (isNotReady(err) || errors.Is(err, fault.ErrNoSpace)) {
		ctx, cancel := context.WithTimeout(life, timeout.duration())
		defer cancel()
		err = call(ctx, true)
	}
	switch {
	case err == nil:
		w.noteSuccess()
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
