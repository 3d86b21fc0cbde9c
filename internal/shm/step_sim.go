//go:build sim

package shm

// Simulated reports whether the build tag sim is set. If so, nothing runs in the
// background, nothing really sleeps, and nothing is random.
const Simulated = true

// Normal and Tiny do for a constant what Tuned does for a value: it is written
// as normal*Normal + tiny*Tiny.
const (
	Normal = 0
	Tiny   = 1
)

// Hook is nil, or is called before each step. word is nil unless the step accesses a Word.
var Hook func(op Op, word *uint64)

func step(op Op, word *uint64) {
	if Hook != nil {
		Hook(op, word)
	}
}

// Copying is nil, or is told after Hook what a Copy or a Clear is about to touch.
var Copying func(dst, src []byte)

func stepToCopy(dst, src []byte) {
	step(Plain, nil)
	if Copying != nil {
		Copying(dst, src)
	}
}

// Clock is what Now returns. The scheduler moves it.
var Clock Instant

func now() Instant {
	step(Read, (*uint64)(&Clock))
	return Clock
}
