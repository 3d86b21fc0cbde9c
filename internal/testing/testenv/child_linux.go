package testenv

import (
	"errors"
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

const dumpStacks = syscall.SIGQUIT

func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// skipIfRefused takes the error of starting the child.
func (c *Child) skipIfRefused(err error) {
	c.t.Helper()
	attr := c.Cmd.SysProcAttr
	switch privileged := attr.Cloneflags|attr.Unshareflags != 0 || attr.Credential != nil; {
	case errors.Is(err, syscall.ENOEXEC), privileged && (errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EACCES)):
		Lacks(c.t, "to start a child, which an emulator may refuse", err)
	case privileged && errors.Is(err, syscall.EPERM):
		Lacks(c.t, "root, to give a child a namespace or another user", err)
	}
}

// DiesAtWake fails unless the child, which calls futex.DieAtWake, is killed as it sends a wake-up.
func (c *Child) DiesAtWake() {
	c.t.Helper()
	line, err := c.read()
	c.reap()
	if !errors.Is(err, io.EOF) || c.Cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGSYS {
		c.fail("it sent no wake-up: got %q, %v", line, err)
	}
}

// Kill kills and reaps the child, and fails if it had ended in any other way.
func (c *Child) Kill() {
	c.t.Helper()
	c.reap()
	if c.Cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL || c.stderr.Len() != 0 {
		c.fail("it had failed before it was killed")
	}
}

// Zombify kills the child and waits for its end, but does not reap it.
func (c *Child) Zombify() { c.signal(syscall.SIGKILL, unix.WEXITED) }

// Stop stops the child, and waits until all its threads have stopped.
func (c *Child) Stop() { c.signal(syscall.SIGSTOP, unix.WSTOPPED) }

// Continue undoes Stop.
func (c *Child) Continue() { Check(c.Cmd.Process.Signal(syscall.SIGCONT)) }

func (c *Child) signal(sig syscall.Signal, state int) {
	Check(c.Cmd.Process.Signal(sig))
	for {
		err := unix.Waitid(unix.P_PID, c.Cmd.Process.Pid, new(unix.Siginfo), state|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			Check(err)
			return
		}
	}
}
