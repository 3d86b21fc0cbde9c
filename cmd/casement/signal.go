package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signalled is the error of a command that a signal has ended.
type signalled syscall.Signal

func (s signalled) Error() string { return syscall.Signal(s).String() }

// status is how a shell reports it.
func (s signalled) status() int { return 128 + int(s) }

// die ends the process by the signal, since only then does a shell leave its loop.
func (s signalled) die() {
	if sig := syscall.Signal(s); sig != syscall.SIGPIPE { // Go ignores a SIGPIPE that is sent
		signal.Reset(sig)
		raise(sig)
		time.Sleep(time.Second)
	}
	os.Exit(s.status())
}

// untilSignal returns a context that SIGINT, SIGTERM or SIGHUP ends, with a signalled as its cause.
func untilSignal(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	go func() { cancel(signalled((<-signals).(syscall.Signal))) }()
	return ctx, cancel
}
