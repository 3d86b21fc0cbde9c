package fault

import "fmt"

// Damage is the panic value that unwinds an operation which has read something
// impossible. It never leaves the library: entry points turn it into an error.
type Damage string

func (d Damage) Error() string { return "corrupt: " + string(d) }
func (d Damage) Unwrap() error { return ErrCorrupt }

// Damage marks the panic values that Caught accepts.
func (d Damage) Damage() Damage { return d }

// Corrupt abandons the current operation.
func Corrupt(format string, args ...any) {
	panic(Damage(fmt.Sprintf(format, args...)))
}

// Caught returns the error for a recovered Damage, and resumes any other panic. It also resumes an error that merely
// wraps Damage, since only a user's callback can throw such an error.
func Caught(recovered any) error {
	if recovered == nil {
		return nil
	}
	if d, ok := recovered.(interface{ Damage() Damage }); ok {
		return d.Damage()
	}
	panic(recovered)
}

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
