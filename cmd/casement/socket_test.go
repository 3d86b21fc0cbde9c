//go:build !sim

package main

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

// socketPair returns what ksh93 and Node use for a pipe.
func socketPair(t *testing.T) (r, w *os.File) {
	ends := env.Must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	r, w = os.NewFile(uintptr(ends[0]), "r"), os.NewFile(uintptr(ends[1]), "w")
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func popTo(t *testing.T, w *os.File, args ...string) running {
	pop := command(t, append([]string{"pop"}, args...)...)
	pop.Stdout = w
	env.OK(t, pop.Start())
	env.OK(t, w.Close())
	t.Cleanup(func() { _ = pop.Wait() }) // the test's context has ended, which kills it
	return running{Cmd: pop}
}

func TestPopToASocketTakesOnlyWhatIsRead(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	for _, second := range []string{"b", strings.Repeat("longer than a socket holds ", 20_000)} {
		q := newQueue(t, s, "q", "a", second, "c")
		r, w := socketPair(t)
		pop := popTo(t, w, "--no-wait", name, "q")
		env.Must(io.ReadFull(r, make([]byte, len("a\nb")))) // but not the end of that line
		env.OK(t, r.Close())
		equal(t, pop.wait().ExitStatus(), signalled(syscall.SIGPIPE).status())
		equal(t, drain(q), []string{second, "c"})
	}
}

func TestReplayThroughASocketKeepsWhatIsRefused(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	failed, work := newQueue(t, s, "failed", 1, 300, 3), newQueue[int8](t, s, "work")
	r, w := socketPair(t)
	pop, push := popTo(t, w, "--json", "--no-wait", name, "failed"), command(t, "push", "--json", name, "work")
	push.Stdin = r
	contains(t, finish(t, statusFailed, push).errors, "line 2 ")
	env.OK(t, r.Close())
	equal(t, pop.wait().ExitStatus(), signalled(syscall.SIGPIPE).status())
	equal(t, drain(work), []int8{1})
	equal(t, drain(failed), []int{300, 3})
}

func TestPopWithNoOutputTakesNothing(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q := newQueue(t, s, "q", "a", "b")
	contains(t, finish(t, statusFailed, process(t, "sh", "-c", `"$CASEMENT" pop --no-wait "$0" q >&-`, name)).errors, "closed")
	finish(t, statusOK, process(t, "sh", "-c", `"$CASEMENT" pop -n 1 "$0" q > /dev/null`, name))
	equal(t, drain(q), []string{"b"})
}
