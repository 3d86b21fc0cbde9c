// Package futex lets a test see sleeps and wake-ups from the kernel's side.
//
// Every sleep in the library is bounded, so a waiter returns whether or not it is woken,
// and only the clock could tell the two apart. Here the system calls tell instead. The Go
// runtime uses only private futexes, so the shared ones are all the library's.
package futex

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const sharedWait, sharedWake = 0, 1

// Sleepers returns how many threads of this process sleep on a shared futex.
func Sleepers() (int, error) {
	if _, err := os.Stat("/proc/self/syscall"); err != nil {
		return 0, err
	}
	threads, err := filepath.Glob("/proc/self/task/*/syscall")
	n := 0
	for _, thread := range threads {
		state, _ := os.ReadFile(thread) // the thread may have ended
		call := strings.Fields(string(state))
		if len(call) <= 2 {
			continue
		}
		if call[0] == fmt.Sprint(unix.SYS_FUTEX_WAITV) || call[0] == fmt.Sprint(unix.SYS_FUTEX) && call[2] == fmt.Sprintf("%#x", sharedWait) {
			n++
		}
	}
	return n, err
}

// DieAtWake has the kernel kill this process, with SIGSYS, in place of the next wake-up
// that the calling goroutine sends to a shared futex. No more of its code runs.
func DieAtWake() error {
	runtime.LockOSThread() // the filter is this thread's
	const (
		load        = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		numberAt    = 0 // in struct seccomp_data
		operationAt = 24
	)
	filter := []unix.SockFilter{
		{Code: load, K: numberAt},
		{Code: jumpIfEqual, K: unix.SYS_FUTEX, Jf: 3},
		{Code: load, K: operationAt},
		{Code: jumpIfEqual, K: sharedWake, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil { // leave no core file
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}
