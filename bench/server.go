package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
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
