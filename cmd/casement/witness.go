package main

import (
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// witness tells a signal that was sent to this process alone from a signal that was sent to its whole
// process group, as a terminal sends Ctrl-C. A Go program cannot ask who sent a signal. So an
// idle child stands in the group, and such a signal ends it too.
type witness struct {
	cmd   *exec.Cmd
	input io.Closer // nil if it could not be started, and then it sees nothing
	end   func() syscall.Signal
}

func startWitness() *witness {
	w := &witness{cmd: exec.Command("cat")} // which has no handlers, so its fate is settled when a signal is sent
	w.end = sync.OnceValue(w.awaitEnd)
	input, err := w.cmd.StdinPipe()
	if err == nil && w.cmd.Start() == nil {
		w.input = input
	}
	return w
}

// awaitEnd dismisses the witness, and returns the signal that had ended it, or zero.
func (w *witness) awaitEnd() syscall.Signal {
	if w.input == nil {
		return 0
	}
	_ = w.input.Close()
	resume(w.cmd.Process) // it may have been stopped with the group
	_ = w.cmd.Wait()
	if status := w.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return status.Signal()
	}
	return 0
}
