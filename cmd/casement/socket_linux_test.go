//go:build !sim

package main

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestPopsThatShareASocketLoseNothing(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q := newQueue(t, s, "q", "a", "b")
	r, w := socketPair(t)
	copyOfW := os.NewFile(uintptr(env.Must(unix.FcntlInt(w.Fd(), unix.F_DUPFD_CLOEXEC, 0))), "w")
	pops := []running{popTo(t, w, "-n", "1", name, "q"), popTo(t, copyOfW, "-n", "1", name, "q")}
	env.Eventually(t, "both lines", func() bool { return env.Must(unix.IoctlGetUint32(int(r.Fd()), unix.TIOCINQ)) == 4 })
	env.OK(t, r.Close())
	for _, pop := range pops {
		equal(t, pop.wait().ExitStatus(), signalled(syscall.SIGPIPE).status())
	}
	equal(t, slices.Sorted(slices.Values(drain(q))), []string{"a", "b"})
}
