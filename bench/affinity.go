package main

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// allowed holds the CPUs that this process was started with.
var allowed = func() (set unix.CPUSet) {
	must(unix.SchedGetaffinity(0, &set))
	return set
}()

// pin binds the calling goroutine to its thread, and that thread to the worker's CPU, round-robin as the C++ peers
// do. The runtime's other threads stay free.
func pin(worker int) {
	runtime.LockOSThread()
	must(unix.SchedSetaffinity(0, cpuOf(worker)))
}

func cpuOf(worker int) *unix.CPUSet {
	skip := worker % allowed.Count()
	for cpu := 0; ; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		if skip == 0 {
			var one unix.CPUSet
			one.Set(cpu)
			return &one
		}
		skip--
	}
}

// onOneCore confines every process that a side starts to the first CPU: they inherit it from this thread.
func onOneCore(s side) side {
	measure := s.measure
	s.measure = func(t trial) (float64, error) {
		pin(0)
		defer runtime.UnlockOSThread()
		defer func() { must(unix.SchedSetaffinity(0, &allowed)) }()
		return measure(t)
	}
	return s
}
