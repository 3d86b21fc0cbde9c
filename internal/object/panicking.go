package object

import "runtime"

// IsPanicking reports whether the caller is within a deferred call that a panic is running.
// recover would tell only the deferred function itself, and would end the panic.
func IsPanicking() bool {
	callers := make([]uintptr, 64)
	n := runtime.Callers(0, callers)
	for ; n == len(callers); n = runtime.Callers(0, callers) {
		callers = make([]uintptr, 4*n)
	}
	frames := runtime.CallersFrames(callers[:n])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == "runtime.gopanic" {
			return true
		}
	}
	return false
}
