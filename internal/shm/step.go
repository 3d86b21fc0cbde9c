package shm

// Op says what a step is about to do. Under the build tag sim, a scheduler can
// switch, stop or kill at each step; without it, steps cost nothing.
type Op uint8

// The kinds of step.
const (
	Read    Op = iota // load a Word
	Write             // store to a Word, or try to, with a full barrier
	Release           // store to a Word, which later loads may pass
	Barrier           // a full barrier that touches no Word
	Plain             // copy or clear a payload
	Syscall           // a system call that reads or changes shared state
	Yield             // spin or sleep: nothing new will happen until another peer runs
)

// Step marks a step that is not an access to a Word.
func Step(op Op) { step(op, nil) }

// Tuned returns normal, or tiny under the build tag sim, where rare events must
// happen within a few operations.
func Tuned[T any](normal, tiny T) T {
	if Simulated {
		return tiny
	}
	return normal
}
