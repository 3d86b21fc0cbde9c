package object

import "runtime"

// isPanicking reports whether the caller is within a deferred call that a panic is running.
// recover would tell only the deferred function itself, and would end the panic.
func isPanicking() bool {
	var callers [32]uintptr // a deferred call is near the top
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == "runtime.gopanic" {
			return true
		}
	}
	return false
}
