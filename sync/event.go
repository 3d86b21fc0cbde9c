// Package sync provides a memory barrier, and an event, a mutex and a semaphore that work
// between processes and survive their deaths.
//
// A [Semaphore] is opened by name, as a container is.
//
// An [Event] or a [Mutex] must lie in the segment that is passed to its methods, in
// something from offptr.Named or offptr.New. The zero value of each is ready for use, and
// neither may be copied.
//
// Their methods report a closed segment without touching it. But the expression
// state.mu.Lock reads from state first, so a goroutine that may outlive Close should take
// mu := &state.mu beforehand.
package sync

import (
	"context"
	"unsafe"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/segment"
)

// Fence is a full memory barrier: no load or store, plain or atomic, crosses it.
func Fence() { shm.Fence() }

// Event lets goroutines in any process sleep until a condition holds. The
// condition is the caller's own, kept in shared atomics or under a Mutex.
type Event struct {
	shared isync.EventCount
}

// count is a conversion, since taking a field's address would read from e, which may be unmapped.
func (e *Event) count() *isync.EventCount { return (*isync.EventCount)(unsafe.Pointer(e)) }

// Notify makes all waiters look at their conditions. Call it after making a condition true.
// It does not wait, and is nearly free when there is no waiter. It does nothing if s is
// closed or does not hold e.
func (e *Event) Notify(s *segment.Segment) { object.Of(s).Local.Notify(e.count()) }

// Wait waits until ready returns true, ctx ends or s is closed. It calls ready at once,
// after each Notify, and now and then besides: if a process dies between making the
// condition true and calling Notify, Wait returns about 100 ms late.
func (e *Event) Wait(ctx context.Context, s *segment.Segment, ready func() bool) error {
	return object.Of(s).Local.Wait(ctx, e.count(), ready)
}
