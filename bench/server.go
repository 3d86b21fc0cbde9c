package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// startServer starts a peer's server, and returns when it listens at the address.
func startServer(network, address, program string, args ...string) (stop func(), err error) {
	server := exec.Command(program, args...)
	server.Stderr, server.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		return nil, err
	}
	stop = func() { _, _ = server.Process.Kill(), server.Wait() }
	for deadline := now() + grace; ; time.Sleep(2 * time.Millisecond) {
		conn, err := net.Dial(network, address)
		if err == nil {
			_ = conn.Close()
			return stop, nil
		}
		if now() > deadline {
			stop()
			return nil, fmt.Errorf("%s has not started: %w", program, err)
		}
	}
}

// dialBlocking connects to a Unix socket past the runtime's poller, which would add to each round trip.
func dialBlocking(path string) *os.File {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(err)
	must(unix.Connect(fd, &unix.SockaddrUnix{Name: path}))
	return os.NewFile(uintptr(fd), path)
}
