package sys

import (
	"errors"
	"math"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

const futexWait, futexWake = 0, 1 // the forms that work between processes

// These are nil, or stand in for the kernel's futexes under the build tag sim.
var (
	Slept   func(word *uint32, value uint32)
	Woke    func(word *uint32)
	WokeOne func(word *uint32)
)

// FutexWait sleeps while *word is value, for at most limit. It may return early.
func FutexWait(word *uint32, value uint32, limit time.Duration) (timedOut bool) {
	if shm.Simulated {
		if Slept != nil {
			Slept(word, value)
		}
		return false
	}
	timeout := unix.NsecToTimespec(int64(limit))
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value),
		uintptr(unsafe.Pointer(&timeout)), 0, 0)
	return errno == unix.ETIMEDOUT
}

// FutexWaitRaw is FutexWait during which the Go runtime takes the goroutine to be running. The runtime's
// preemption signal ends the sleep.
func FutexWaitRaw(word *uint32, value uint32, limit time.Duration) {
	timeout := unix.NsecToTimespec(int64(limit))
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value),
		uintptr(unsafe.Pointer(&timeout)), 0, 0)
}

// futexWaiter is the kernel's struct futex_waitv.
type futexWaiter struct {
	value, address uint64
	flags, _       uint32
}

// CanWaitForAny reports whether FutexWaitAny works, as it does from Linux 5.16 unless a sandbox refuses it.
var CanWaitForAny = sync.OnceValue(func() bool {
	return runtime.GOOS != "android" && // which kills a process for a call that it does not know
		errors.Is(waitForAny([]Futex{{Word: &neverOne, Value: 1}}), unix.EAGAIN)
})

var neverOne uint32

// FutexWaitAny sleeps while each of up to MostFutexes words has its value. It may return early.
func FutexWaitAny(words []Futex) { _ = waitForAny(words) }

func waitForAny(words []Futex) error {
	const size32 = 2 // FUTEX2_SIZE_U32
	var waiters [MostFutexes]futexWaiter
	for i, w := range words {
		waiters[i] = futexWaiter{value: uint64(w.Value), address: uint64(uintptr(unsafe.Pointer(w.Word))), flags: size32}
	}
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX_WAITV, uintptr(unsafe.Pointer(&waiters)), uintptr(len(words)), 0, 0, 0, 0)
	runtime.KeepAlive(words)
	return errno
}

// FutexWake wakes all threads that sleep on word. It does not access the word.
func FutexWake(word *uint32) {
	shm.Step(shm.Syscall)
	if shm.Simulated && Woke != nil {
		Woke(word)
		return
	}
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32)
}

// FutexWakeOne wakes the longest sleeper on word.
func FutexWakeOne(word *uint32) {
	shm.Step(shm.Syscall)
	if shm.Simulated && WokeOne != nil {
		WokeOne(word)
		return
	}
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, 1)
}

// Yield offers this core to another thread.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
