package fault_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/casement/casement/internal/fault"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestTryTurnsDamageIntoAnError(t *testing.T) {
	env.OK(t, fault.Try(func() {}))
	err := fault.Try(func() { fault.Corrupt("the block at %#x", 64) })
	env.Is(t, err, fault.ErrCorrupt)
	env.Equal(t, "text", err.Error(), "corrupt: the block at 0x40")
}

// A user's callback may panic with an error that the library has given it.
func TestOtherPanicsPassThrough(t *testing.T) {
	for _, value := range []any{"text", fault.ErrCorrupt, fmt.Errorf("wrapped: %w", fault.Damage("found"))} {
		passed := env.Panics(t, "Try", func() { _ = fault.Try(func() { panic(value) }) })
		env.Equal(t, "panic", passed, value)
	}
}

func TestCatchKeepsAnOrdinaryError(t *testing.T) {
	call := func() (err error) {
		defer fault.Catch(&err)
		return fault.ErrBusy
	}
	env.Is(t, call(), fault.ErrBusy)
}

func TestTooLargeIsAShortageThatNoWaitingCures(t *testing.T) {
	err := fault.TooLarge(2000, 1000)
	env.Is(t, err, fault.ErrNoSpace, "2000 bytes", "largest block is 1000")
	env.Is(t, err, fault.ErrNeverFits)
	env.Is(t, fault.ErrNeverFits, fault.ErrNoSpace)
	env.Equal(t, "a mere shortage never fits", errors.Is(fault.ErrNoSpace, fault.ErrNeverFits), false)
}

func TestOnlyTheSentinelsThemselvesAreBare(t *testing.T) {
	env.Equal(t, "nil is bare", fault.IsBare(nil), true)
	for _, err := range []error{io.EOF, fault.ErrEmpty, fault.ErrFull, context.Canceled, context.DeadlineExceeded} {
		env.Equal(t, err.Error()+" is bare", fault.IsBare(err), true)
		env.Equal(t, err.Error()+", wrapped, is bare", fault.IsBare(errors.Join(err)), false)
	}
	for _, err := range []error{fault.ErrClosed, fault.ErrNoSpace, fault.ErrSendClosed, fault.Damage("found")} {
		env.Equal(t, err.Error()+" is bare", fault.IsBare(err), false)
	}
}
