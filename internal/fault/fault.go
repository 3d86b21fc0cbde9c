// Package fault holds the errors that every layer shares, and the way in which
// damage found deep inside an algorithm reaches the caller.
package fault

import (
	"errors"
	"fmt"
)

// Package segment exports these and documents them.
var (
	ErrClosed       = errors.New("closed")
	ErrNoSpace      = errors.New("no space left")
	ErrCorrupt      = errors.New("corrupt")
	ErrVersion      = errors.New("unsupported format")
	ErrTypeMismatch = errors.New("type mismatch")
	ErrNotSymmetric = errors.New("not mapped at the agreed address")
	ErrBusy         = errors.New("busy")
)

// Damage is the panic value that unwinds an operation which has read something
// impossible. It never leaves the library: entry points turn it into an error.
type Damage string

func (d Damage) Error() string { return "corrupt: " + string(d) }
func (d Damage) Unwrap() error { return ErrCorrupt }

// Corrupt abandons the current operation.
func Corrupt(format string, args ...any) {
	panic(Damage(fmt.Sprintf(format, args...)))
}

// Caught returns the error for a recovered value, and resumes any other panic.
func Caught(recovered any) error {
	if recovered == nil {
		return nil
	}
	if err, ok := recovered.(error); ok {
		if d, ok := err.(interface{ Damage() Damage }); ok { // a wrapped one is the user's panic
			return d.Damage()
		}
	}
	panic(recovered)
}

// Damage marks the panic values that Caught accepts.
func (d Damage) Damage() Damage { return d }

// Catch stores Damage in *err, when it is deferred.
func Catch(err *error) {
	if damage := Caught(recover()); damage != nil {
		*err = damage
	}
}

// Try runs f and returns the Damage that it met, if any.
func Try(f func()) (err error) {
	defer Catch(&err)
	f()
	return nil
}
