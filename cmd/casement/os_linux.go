package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/sys"
)

// raise sends a signal to this process.
func raise(sig syscall.Signal) { _ = unix.Kill(os.Getpid(), sig) }

// resume lets a process go on, if it is stopped.
func resume(p *os.Process) { _ = p.Signal(unix.SIGCONT) }

func isTerminal(f *os.File) bool {
	_, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	return err == nil
}

// inOurGroup reports whether a signal to this process's group reaches p.
func inOurGroup(p *os.Process) bool {
	group, err := unix.Getpgid(p.Pid)
	return err == nil && group == unix.Getpgrp()
}

// readerGone waits a while for the last reader of a pipe to close it.
func readerGone(pipe *os.File, patience time.Duration) bool {
	timeout := unix.NsecToTimespec(int64(patience))
	n, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(pipe.Fd())}}, &timeout, nil)
	return n > 0
}

// awaitRead waits until all that is in a pipe has been read. The kernel has no
// event for that, so it polls, eagerly at first.
func awaitRead(ctx context.Context, pipe *os.File) error {
	const yields, longest = 200, 10 * time.Millisecond
	var ended error
	for looks, pause := 0, 50*time.Microsecond; ; looks++ {
		if unread, err := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ); err != nil || unread == 0 {
			return err
		}
		switch {
		case ended != nil: // the pipe has been checked once more since
			return ended
		case looks < yields:
			sys.Yield()
		case readerGone(pipe, pause):
			ended = unix.EPIPE
		default:
			ended, pause = ctx.Err(), min(pause+pause/2, longest)
		}
	}
}

// anyLock reports whether anybody holds a lock on any byte of a segment's file.
func anyLock(name string) (bool, error) {
	path, err := isegment.Path(name)
	if err != nil {
		return false, err
	}
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false, errors.Unwrap(err)
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock)
	return err == nil && lock.Type != unix.F_UNLCK, err
}
