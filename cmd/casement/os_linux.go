package main

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	isegment "github.com/casement/casement/internal/segment"
)

// raise sends a signal to this process.
func raise(sig syscall.Signal) { _ = unix.Kill(os.Getpid(), sig) }

// resume lets a process go on, if it is stopped.
func resume(p *os.Process) { _ = p.Signal(unix.SIGCONT) }

// copyOwner gives f another file's group and owner, as far as this process may.
func copyOwner(f *os.File, from os.FileInfo) {
	if stat, ok := from.Sys().(*syscall.Stat_t); ok {
		_ = f.Chown(-1, int(stat.Gid))
		_ = f.Chown(int(stat.Uid), -1)
	}
}

func isTerminal(f *os.File) bool {
	_, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	return err == nil
}

// requireOutput fails if the command was started with its standard output closed. Go's runtime has then
// opened /dev/null in its place, for reading and writing, which a shell's "> /dev/null" does not.
func requireOutput() error {
	output, err := os.Stdout.Stat()
	if err != nil {
		return err
	}
	null, err := os.Stat(os.DevNull)
	flags, _ := unix.FcntlInt(os.Stdout.Fd(), unix.F_GETFL, 0) // the descriptor is open
	if err == nil && os.SameFile(output, null) && flags&unix.O_ACCMODE == unix.O_RDWR {
		return errors.New(`the standard output is closed, or is /dev/null opened for reading too; to discard the output, use "> /dev/null"`)
	}
	return nil
}

// inOurGroup reports whether a signal to this process's group reaches p.
func inOurGroup(p *os.Process) bool {
	group, err := unix.Getpgid(p.Pid)
	return err == nil && group == unix.Getpgrp()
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
