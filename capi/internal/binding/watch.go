package binding

// A watch tells an event loop when a try may succeed. A goroutine waits in the structure, takes nothing, and makes
// an eventfd readable.
//
// Invariant: once a watch has a descriptor, the descriptor is readable or the goroutine is waiting. Only a try that has failed
// clears the descriptor, and it starts a wait that begins with a look. So what comes between the two is not missed.

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/sys"
)

// await returns when a try is worth making. A try is also worth making after an error, since the try will say what is wrong.
type await func(context.Context) error

type watch struct {
	// hasBacklog is nil, or reports whether the other side has so much to do that a short sleep cannot leave it idle.
	hasBacklog func() bool

	isOpen   atomic.Bool // it has a descriptor
	hasNotes atomic.Bool // a try has failed since the last that succeeded
	isSlow   atomic.Bool // the last wait was so long that spinning would have been in vain

	mu         sync.Mutex
	descriptor int
	isReadable bool
	isClosed   bool
	current    *round    // the latest wait, or nil
	failedAt   time.Time // when the first of the tries failed that have failed since one succeeded
	inVain     int       // how many waits in a row have ended at once, with no success between
}

// round is one wait of the goroutine's.
type round struct {
	size    int // of the push for which it waits; otherwise zero
	cancel  context.CancelFunc
	endedAt time.Time // zero until it has made the descriptor readable
	err     error
}

// brief is about what it costs to sleep and be woken.
const brief = 200 * time.Microsecond

// pause comes between the tries of a caller who has yet to use the descriptor.
func (w *watch) pause() {
	if w.hasBacklog == nil || !w.hasBacklog() {
		sys.Yield()
		return
	}
	_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(brief))), nil) // a signal may end it
}

// open returns a new descriptor, for the caller to close. The first call begins a wait.
func (w *watch) open(size int, first await) (descriptor int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isClosed {
		return 0, errStale
	}
	if !w.isOpen.Load() {
		defer sys.ReserveStandardDescriptors()()
		w.descriptor, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		if err != nil {
			return 0, fmt.Errorf("making a descriptor: %w", err)
		}
		w.isOpen.Store(true)
		countWatches(1)
		w.start(size, first)
	}
	return duplicate(w.descriptor)
}

// duplicate returns none of the standard descriptors, to which a program that has closed them may still write.
func duplicate(descriptor int) (int, error) {
	copied, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
	if err != nil {
		return 0, fmt.Errorf("making a descriptor: %w", err)
	}
	return copied, nil
}

// noteFailure follows a try that has timed out. A wait that is under way goes on, unless it is for a longer push.
func (w *watch) noteFailure(size int, next await) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hasNotes.Swap(true) {
		w.failedAt = time.Now()
	}
	if w.isOpen.Load() && !w.isClosed && (w.isReadable || w.current.size > size) {
		w.replaceWait(size, next)
	}
}

// restart is noteFailure for a caller who wants something else than before.
func (w *watch) restart(next await) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isOpen.Load() && !w.isClosed {
		w.replaceWait(0, next)
	}
}

// abandon ends the wait as if it had found something.
func (w *watch) abandon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isOpen.Load() && !w.isClosed && !w.isReadable {
		w.current.cancel()
		w.current.endedAt = time.Now()
		w.makeReadable()
	}
}

func (w *watch) replaceWait(size int, next await) {
	if w.isReadable {
		var count [8]byte
		_, _ = unix.Read(w.descriptor, count[:]) // it cannot fail or block
		w.isReadable = false
	}
	w.current.cancel()
	w.start(size, next)
}

// noteSuccess follows a try that has succeeded.
func (w *watch) noteSuccess() {
	if !w.hasNotes.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasNotes.Store(false)
	w.isSlow.Store(time.Since(w.failedAt) > brief)
	w.inVain = 0
}

// start needs the lock. A wait may see what no try can have, such as a message for which there is no lease.
// So after several waits that have ended at once, start first pauses, for up to a tick.
func (w *watch) start(size int, wait await) {
	const tolerated = 4
	var pause time.Duration
	if w.inVain > tolerated {
		pause = min(brief<<min(w.inVain-tolerated, 16), isync.MaxSleep)
	}
	ctx, cancel := context.WithCancel(context.Background())
	r := &round{size: size, cancel: cancel}
	w.current = r
	go func() {
		time.Sleep(pause)
		began := time.Now()
		err := wait(context.WithValue(ctx, announcer{}, func() { w.end(r, began, nil) }))
		w.end(r, began, err)
	}()
}

type announcer struct{}

// announce lets a wait make the descriptor readable before it returns.
func announce(ctx context.Context) { ctx.Value(announcer{}).(func())() }

func (w *watch) end(r *round, began time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current != r || !r.endedAt.IsZero() {
		return
	}
	r.endedAt, r.err = time.Now(), err
	w.inVain++
	if r.endedAt.Sub(began) > brief {
		w.inVain = 0
	}
	w.makeReadable()
}

func (w *watch) makeReadable() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(w.descriptor, one[:]) // it cannot fail or block
	w.isReadable = true
}

// outcome returns the latest wait, if it has ended.
func (w *watch) outcome() (r round, hasEnded bool) {
	if !w.isOpen.Load() {
		return round{}, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		return round{}, false
	}
	return *w.current, w.isReadable
}

// close leaves the callers' descriptors readable.
func (w *watch) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isOpen.Load() && !w.isClosed {
		w.current.cancel()
		w.current = nil
		w.makeReadable()
		_ = unix.Close(w.descriptor)
		countWatches(-1)
	}
	w.isClosed = true
}

// watched is what has a descriptor.
type watched interface{ descriptor() (int, error) }

// Descriptor returns a descriptor that is readable when a try on a handle may succeed.
func Descriptor(h Handle) (int, error) {
	w, err := find[watched](h, "a queue, a subscription, a semaphore, a computation or a transaction")
	if err != nil {
		return 0, err
	}
	return w.descriptor()
}
