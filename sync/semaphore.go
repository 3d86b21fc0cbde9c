package sync

import (
	"context"
	"unsafe"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/semaphore"
	"github.com/casement/casement/segment"
)

// Semaphore is a handle on a named semaphore, which has at most n holders among all
// processes. A death or a Close frees the permits; a stopped process keeps its permits.
// With n = 1 it elects a leader.
//
// It is not first come, first served. But once an Acquire has waited for a millisecond,
// newer calls let it go first, for up to a millisecond each.
//
// Any number of goroutines may use a handle. Acquiring and releasing need no memory in the segment.
type Semaphore struct {
	inner *semaphore.Semaphore
}

// Permit is one holder's share of a semaphore. Any goroutine may release it. It must not be copied.
type Permit struct {
	inner semaphore.Permit // the only field, so that asPermit can convert a pointer
}

func asPermit(p *semaphore.Permit) *Permit { return (*Permit)(unsafe.Pointer(p)) }

// OpenSemaphore finds or makes a semaphore of n permits, from 1 to 65,536, which take 8 bytes each.
//
// If the semaphore exists, n applies to it at once, for every process. A lower n revokes no
// permit: nobody gets a permit until fewer than n are held. Zero leaves the semaphore as it
// is, and gives fs.ErrNotExist if there is none.
func OpenSemaphore(s *segment.Segment, name string, n int) (*Semaphore, error) {
	inner, err := semaphore.Open(object.Of(s), name, n)
	if err != nil {
		return nil, err
	}
	return &Semaphore{inner}, nil
}

// RemoveSemaphore removes a semaphore. It fails with segment.ErrBusy while a live process
// has it open, and with fs.ErrNotExist if there is none.
func RemoveSemaphore(s *segment.Segment, name string) error {
	return object.Of(s).Remove(semaphore.Kind, name)
}

// Acquire waits for a permit. It fails at once if ctx has ended. After an error the caller
// holds no new permit, and if the caller dies in Acquire no permit is lost.
func (m *Semaphore) Acquire(ctx context.Context) (*Permit, error) {
	p, err := m.inner.Acquire(ctx)
	return asPermit(p), err
}

// TryAcquire returns a permit, or nil and no error if all are taken. It does not wait for a holder,
// but leaves a free permit to a starving Acquire for a millisecond. Before it returns nil, it asks
// the kernel whether the holders have died, with a system call for each of up to 16 attachments.
func (m *Semaphore) TryAcquire() (*Permit, error) {
	p, err := m.inner.TryAcquire()
	return asPermit(p), err
}

// Close closes this handle and releases its permits. Calls that are waiting on it
// return segment.ErrClosed.
func (m *Semaphore) Close() error { return m.inner.Close() }

// Release gives the permit back, and does not wait. A second call gives fs.ErrInvalid.
// Closing the handle or its segment releases the permit too, and Release then gives
// segment.ErrClosed.
func (p *Permit) Release() error { return (*semaphore.Permit)(unsafe.Pointer(p)).Release() }
