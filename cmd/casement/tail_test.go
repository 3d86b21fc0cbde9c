//go:build !sim

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/structures/topic"
)

func publish[T any](t *testing.T, to *topic.Topic[T], messages ...T) {
	for _, m := range messages {
		env.OK(t, to.Publish(m))
	}
}

func TestTailStartsAndEnds(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	news := env.Must(topic.Open[string](s, "t"))
	publish(t, news, "a", "b\nc", "d")
	tail := func(status int, flags ...string) result {
		return casement(t, status, append([]string{"tail", name, "t"}, flags...)...)
	}
	equal(t, tail(statusOK, "--no-wait").out, "d\n")
	equal(t, tail(statusOK, "--no-wait", "--from=upcoming").out, "")
	equal(t, tail(statusOK, "--count=2", "--from=oldest", "--json").out, `"a"`+"\n"+`"b\nc"`+"\n")
	equal(t, tail(statusNotNow, "--count=4", "--from=oldest", "--no-wait", "-z").out, "a\x00b\nc\x00d\x00")
	r := tail(statusFailed, "--from=oldest")
	contains(t, r.errors, "newline")
	equal(t, r.out, "a\n")

	following := start(t, command(t, "tail", name, "t"))
	equal(t, following.line(), "d\n")
	publish(t, news, "e")
	equal(t, following.line(), "e\n")
	env.OK(t, news.CloseSend())
	equal(t, following.wait().ExitStatus(), statusOK)
	equal(t, tail(statusClosed, "--count=2").out, "e\n")
}

func TestTailEndsWithASignalOrItsReader(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	publish(t, env.Must(topic.Open[point](s, "t")), point{1, 2})
	tail := start(t, command(t, "tail", name, "t"))
	equal(t, tail.line(), `{"X":1,"Y":2}`+"\n")
	tail.endBy(t, syscall.SIGTERM)

	tail = start(t, command(t, "tail", name, "t"))
	tail.line()
	env.OK(t, tail.pipe.Close())
	equal(t, tail.wait().ExitStatus(), signalled(syscall.SIGPIPE).status())

	newQueue[int](t, s, "q")
	contains(t, casement(t, statusFailed, "tail", name, "q").errors, "belongs to a queue")
}

func TestTailSaysWhatItMissed(t *testing.T) {
	const last = 300_000
	name, s := newSegment(t, 1<<20)
	numbers := env.Must(topic.Open[int](s, "t"))
	publish(t, numbers, 0)
	tail := start(t, process(t, "sh", "-c", `exec "$CASEMENT" tail "$0" t 2>&1`, name))
	equal(t, tail.line(), "0\n")
	for n := 1; n <= last; n++ { // while nobody reads the pipe
		publish(t, numbers, n)
	}
	env.OK(t, numbers.CloseSend())
	next, gaps := 1, 0
	for line := range strings.Lines(readAll(tail.out)) {
		if _, notice, ok := strings.Cut(line, "missed "); ok {
			var missed int
			env.Must(fmt.Sscan(notice, &missed))
			next, gaps = next+missed, gaps+1
			continue
		}
		equal(t, line, fmt.Sprintln(next))
		next++
	}
	equal(t, next, last+1)
	equal(t, gaps > 0, true)
}
