package sync

import (
	"context"
	"unsafe"

	"github.com/casement/casement/internal/object"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/segment"
)

// ErrNotOwner is returned by Unlock if the mutex was not locked through that Segment.
var ErrNotOwner = errNotOwner()

// As in io/fs, this keeps an internal name out of the documentation.
func errNotOwner() error { return isync.ErrNotOwner }

// Mutex excludes goroutines and processes alike. Its recorded owner is the attachment, so
// one goroutine may lock it and another unlock it. It is not recursive. Nor is it first
// come, first served; but once a Lock has waited for a millisecond, newer calls let it go
// first, for up to a millisecond each.
type Mutex struct {
	// The methods convert the receiver, since taking this field's address would read from
	// memory that may be unmapped.
	shared isync.Mutex
}

// Lock waits for the mutex, which is held if and only if err is nil. ownerDied
// says that the last owner died or closed its segment while holding it, so that
// what it guards may be half changed. A stopped owner keeps the mutex.
func (m *Mutex) Lock(ctx context.Context, s *segment.Segment) (ownerDied bool, err error) {
	return object.Of(s).Local.Lock(ctx, (*isync.Mutex)(unsafe.Pointer(m)))
}

// TryLock takes the mutex unless a living attachment holds it, which may be s itself. It
// does not wait, and does not let waiters go first. ownerDied is as for Lock, and is true
// only if locked is. If another attachment holds the mutex, TryLock makes a system call to
// learn whether the holder has died.
func (m *Mutex) TryLock(s *segment.Segment) (locked, ownerDied bool, err error) {
	return object.Of(s).Local.TryLock((*isync.Mutex)(unsafe.Pointer(m)))
}

// Unlock releases the mutex, or fails with ErrNotOwner. It does not wait. If the caller
// dies in it, the mutex is free, or the next Lock reports ownerDied.
func (m *Mutex) Unlock(s *segment.Segment) (err error) {
	return object.Of(s).Local.Unlock((*isync.Mutex)(unsafe.Pointer(m)))
}
