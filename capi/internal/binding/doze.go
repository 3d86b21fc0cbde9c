package binding

// A wait by descriptor wakes several threads for each message. So a caller who has no event loop first dozes: its own
// thread sleeps on the structure's futex. A signal ends the sleep, and so does a tick, after which the descriptor takes over.

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	isync "github.com/casement/casement/internal/sync"
)

// alarm is a futex that has been armed before a try.
type alarm struct {
	word  *uint32
	value uint32
	due   time.Duration // after which another try is worth making, with no wake-up
}

// dozers is the threads that doze on one handle.
type dozers struct {
	count atomic.Int32
	word  atomic.Uintptr // of their futex, which may have been unmapped since
}

// doze follows a try that has timed out. It repeats the try for up to a tick.
func (d *dozers) doze(w *watch, arm func() (alarm, error), try func() error) error {
	d.count.Add(1)
	defer d.count.Add(-1)
	for began := time.Now(); ; {
		a, err := arm()
		if err != nil {
			return err
		}
		d.word.Store(uintptr(unsafe.Pointer(a.word)))
		err = try()
		waited := time.Since(began)
		w.isSlow.Store(waited > brief)
		if !isTimeout(err) || waited >= isync.MaxSleep {
			return err
		}
		limit := unix.NsecToTimespec(int64(min(max(a.due, time.Millisecond), isync.MaxSleep-waited)))
		if futex(d.word.Load(), futexWait, a.value, &limit) == unix.EINTR {
			return err
		}
	}
}

// wake follows the closing of the dozers' handle. A thread that is about to sleep notices the close within a tick.
func (d *dozers) wake() {
	if d.count.Load() > 0 {
		_ = futex(d.word.Load(), futexWake, math.MaxInt32, nil)
	}
}

const futexWait, futexWake = 0, 1

func futex(word, operation uintptr, value uint32, limit *unix.Timespec) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, word, operation, uintptr(value), uintptr(unsafe.Pointer(limit)), 0, 0)
	return errno
}
