package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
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

// onServer makes a side whose workers have a server of their own. They find its Unix socket in an environment variable.
func onServer(name, program, variable string, group workerGroup, args func(socket string) []string) side {
	return besideServer(name, program, args, func(t trial, socket string) (float64, error) {
		group.env = []string{variable + "=" + socket}
		return group.rate(t)
	})
}

// besideServer makes a side that is measured while a server of its own runs.
func besideServer(name, program string, args func(socket string) []string, measure func(t trial, socket string) (float64, error)) side {
	return side{name: name, program: program, measure: func(t trial) (float64, error) {
		dir, err := os.MkdirTemp("", "casement-bench-")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		socket := filepath.Join(dir, "socket")
		stop, err := startServer("unix", socket, t.programPath, args(socket)...)
		if err != nil {
			return 0, err
		}
		defer stop()
		return measure(t, socket)
	}}
}
