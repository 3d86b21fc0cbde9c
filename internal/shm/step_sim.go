//go:build sim

package shm

// Simulated reports whether the build tag sim is set. If so, nothing runs in the
// background, nothing really sleeps, and nothing is random.
const Simulated = true

// Tiny is Simulated as a number, for constants.
const Tiny = 1

// Hook is nil, or is called before each step, with the word if there is one.
var Hook func(op Op, word *uint64)

func step(op Op, word *uint64) {
	if Hook != nil {
		Hook(op, word)
	}
}
