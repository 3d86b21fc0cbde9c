package testenv

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// PinToCore binds the calling goroutine to the nth of the cores that it may use, until unpin is called. On a busy machine
// the kernel may otherwise keep two threads on one core, where they never overlap.
func PinToCore(n int) (unpin func()) {
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	Check(unix.SchedGetaffinity(0, &allowed))
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	one.Set(cores[n%len(cores)])
	Check(unix.SchedSetaffinity(0, &one))
	return func() {
		Check(unix.SchedSetaffinity(0, &allowed))
		runtime.UnlockOSThread()
	}
}
