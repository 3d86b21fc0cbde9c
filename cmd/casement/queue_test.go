//go:build !sim

package main

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
)

func TestPushInput(t *testing.T) {
	name, s := newSegment(t, 16<<20)
	q := newQueue[string](t, s, "q")
	long := strings.Repeat("0123456789", 300_000)
	for _, c := range []struct {
		flag, input string
		want        []string
		complaint   string
	}{
		{input: ""},
		{input: "\ufeff"},
		{input: "a\n\n b \nc", want: []string{"a", "", " b ", "c"}},
		{input: "\ufeffa\r\n\r\nb\rc\r\n", want: []string{"a", "", "b\rc"}},
		{input: "\xe9\x00\n", want: []string{"\xe9\x00"}},
		{input: long + "\r\n" + long, want: []string{long, long}},
		{input: "\xff\xfea\x00\n\x00", complaint: "UTF-16"},
		{input: "a\rb\r", complaint: "CR alone"},
		{flag: "-z", input: "\ufeffa\r\n\x00\x00b", want: []string{"\ufeffa\r\n", "", "b"}},
		{flag: "--json", input: "\"a\\n\"\r\n\n{\"base64\":\"/w==\"}", want: []string{"a\n", "\xff"}},
		{flag: "--json", input: "\"a\"\nnull\n\"b\"", want: []string{"a"}, complaint: "line 2 "},
		{flag: "--json", input: `{"value":"YQ=="}`, complaint: "not a JSON string"},
		{flag: "--json", input: "\"\xe9\"", complaint: "not UTF-8"},
		{flag: "--json", input: `"a" "b"`, complaint: "line 1 "},
	} {
		status := statusOK
		if c.complaint != "" {
			status = statusFailed
		}
		contains(t, feed(t, status, c.input, append([]string{"push", name, "q"}, strings.Fields(c.flag)...)...).errors, c.complaint)
		equal(t, drain(q), c.want)
	}
}

func TestPushRefusesWhatCanNeverFit(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q := newQueue[string](t, s, "q")
	contains(t, feed(t, statusFailed, "a\n"+strings.Repeat("x", 1<<20-1)+"\nb\n", "push", "--close", name, "q").errors, "line 2 ", "never fit")
	endless, zeroes := command(t, "push", name, "q"), env.Must(os.Open("/dev/zero"))
	defer zeroes.Close()
	endless.Stdin = zeroes
	contains(t, finish(t, statusFailed, endless).errors, "ceiling")
	env.OK(t, q.TryPush("still open"))
	equal(t, drain(q), []string{"a", "still open"})
}

func TestFullEmptyAndClosed(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	env.Must(queue.Open[[]byte](s, "q", queue.WithLimit(2)))
	contains(t, feed(t, statusNotNow, "a\nb\nc\n", "push", "--no-wait", name, "q").errors, "line 3 ", "full")
	equal(t, casement(t, statusNotNow, "pop", "--no-wait", "-n", "3", name, "q").out, "a\nb\n")
	equal(t, casement(t, statusOK, "pop", "--no-wait", name, "q").out, "")
	casement(t, statusOK, "pop", "-n", "0", name, "q")

	text := strings.Repeat("one\n\ntwo\n", 100)
	push := command(t, "push", "--close", name, "q")
	push.Stdin = strings.NewReader(text)
	pushing := start(t, push)
	equal(t, casement(t, statusOK, "pop", name, "q").out, text)
	equal(t, pushing.wait().ExitStatus(), statusOK)

	casement(t, statusClosed, "pop", "-n", "1", name, "q")
	feed(t, statusClosed, "late\n", "push", name, "q")
}

func TestOtherTypes(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	furnish(t, s)
	newQueue(t, s, "points", point{1, 2})
	contains(t, feed(t, statusFailed, "a\n", "push", name, "points").errors, "struct{X int16; Y int16}")
	contains(t, casement(t, statusFailed, "pop", name, "points").errors, "--json")
	contains(t, casement(t, statusFailed, "pop", name, "grid").errors, "belongs to a map")
	equal(t, casement(t, statusOK, "pop", "--json", "-n1", name, "points").out, `{"X":1,"Y":2}`+"\n")
}

func TestMessagesThatAreNotLines(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	newQueue(t, s, "q", "a", "b\nc", "d\x00")
	r := casement(t, statusFailed, "pop", name, "q")
	contains(t, r.errors, `"b\nc"`, "--null")
	equal(t, r.out, "a\n")
	equal(t, casement(t, statusFailed, "pop", "-z", name, "q").out, "b\nc\x00")
	equal(t, casement(t, statusOK, "pop", "--json", "--no-wait", name, "q").out, `"d\u0000"`+"\n")

	texts, blobs := []string{"", "\xff\n", "\r"}, [][]byte{nil, {0, '\n', 0xff}}
	textQueue, blobQueue := newQueue(t, s, "texts", texts...), newQueue(t, s, "blobs", blobs...)
	for _, q := range []string{"texts", "blobs"} {
		feed(t, statusOK, casement(t, statusOK, "pop", "--json", "--no-wait", name, q).out, "push", "--json", name, q)
	}
	equal(t, drain(textQueue), texts)
	equal(t, drain(blobQueue), blobs)
}

func TestPopTakesOnlyWhatIsRead(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q := newQueue(t, s, "q", "a", "b", "c", "d")
	const script = `"$CASEMENT" pop "$0" q | head -n "$1"`
	equal(t, finish(t, statusOK, process(t, "sh", "-c", script, name, "1")).out, "a\n")
	equal(t, env.Must(q.Len()), 3)

	full, cmd := env.Must(os.OpenFile("/dev/full", os.O_WRONLY, 0)), command(t, "pop", name, "q")
	defer full.Close()
	cmd.Stdout = full
	contains(t, finish(t, statusFailed, cmd).errors, "no space")

	// With nothing more to write, it must notice all the same that the reader has left.
	r := finish(t, statusOK, process(t, "sh", "-c", script, name, "3"))
	equal(t, r.out+r.errors, "b\nc\nd\n")
	equal(t, env.Must(q.Len()), 0)
}

func unacked(s *segment.Segment) int { return env.Must(s.Stats()).Objects[0].Unacked }

func TestInterruptedPopLosesNothing(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	q := newQueue(t, s, "q", "read")
	pop := start(t, command(t, "pop", name, "q"))
	pop.line()
	pop.endBy(t, syscall.SIGTERM)
	if _, err := q.TryPop(); !errors.Is(err, queue.ErrEmpty) || env.Must(q.Len()) != 0 {
		t.Fatal("a message that was read has stayed:", err)
	}
	for _, c := range []struct {
		message string
		signal  syscall.Signal
	}{{"unread", syscall.SIGTERM}, {strings.Repeat("stuck", 300_000), syscall.SIGTERM}, {"unread", syscall.SIGKILL}} {
		env.OK(t, q.TryPush(c.message))
		pop = start(t, command(t, "pop", name, "q"))
		env.Eventually(t, "the delivery", func() bool { return unacked(s) == 1 })
		pop.endBy(t, c.signal)
		env.OK(t, s.Recover())
		equal(t, env.Must(q.TryPop()) == c.message, true)
	}
}

func TestPushDoesNotWaitForMoreInput(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q := newQueue[string](t, s, "q")
	cmd := command(t, "push", "--close", name, "q")
	input := env.Must(cmd.StdinPipe())
	push := start(t, cmd)
	env.Must(io.WriteString(input, "a\nhalf a li"))
	equal(t, env.Must(q.Pop(t.Context())), "a")
	push.endBy(t, syscall.SIGTERM)
	_, err := q.TryPop()
	equal(t, errors.Is(err, queue.ErrEmpty), true)
}

func TestPopToAFileAcksWholeLinesOnly(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	line := strings.Repeat("x", 99)
	q := newQueue(t, s, "q", slices.Repeat([]string{line}, 100)...)
	const limited = `trap '' XFSZ; ulimit -f 4096; "$CASEMENT" pop --no-wait "$0" q >> "$0.out"` // 2 MiB
	env.OK(t, os.WriteFile(name+".out", make([]byte, 2<<20-7050), 0o600))
	contains(t, finish(t, statusFailed, process(t, "sh", "-c", limited, name)).errors, "too large")
	equal(t, env.Must(q.Len()), 30)

	env.OK(t, q.CloseSend()) // it must not wait for what it holds itself
	finish(t, statusOK, process(t, "sh", "-c", `"$CASEMENT" pop "$0" q > "$0.out"`, name))
	equal(t, string(env.Must(os.ReadFile(name+".out"))), strings.Repeat(line+"\n", 30))
}

func TestPushOfABlankLastLine(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q, objects := newQueue[string](t, s, "q"), env.Must(queue.Open[int](s, "json", queue.WithCodec(codec.JSON)))
	for text, want := range map[string][]string{"a\n\nb\n\n": {"a", "", "b"}, "\ufeffa\r\n\r\n\r\n": {"a"}, "\n": {""}} {
		env.OK(t, os.WriteFile(name+".txt", []byte(text), 0o600))
		finish(t, statusOK, process(t, "sh", "-c", `"$CASEMENT" push "$0" q < "$0.txt"`, name))
		equal(t, drain(q), want)
	}
	contains(t, feed(t, statusOK, "a\n\n", "push", name, "q").errors, "pushed as an empty message")
	equal(t, drain(q), []string{"a", ""})
	feed(t, statusOK, "\ufeff1\r\n\r\n2\r\n \r\n", "push", name, "json")
	equal(t, drain(objects), []int{1, 2})
}

func TestPushWithADelayAndToATopic(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q, news := newQueue[string](t, s, "q"), env.Must(topic.Open[point](s, "news"))
	before := time.Now()
	feed(t, statusOK, "a\nb\n", "push", "--delay", "1h", name, "q")
	equal(t, drain(q), nil)
	for i, m := range dumpOf[string](t, name, "q") {
		equal(t, m.Value == "ab"[i:i+1] && m.Due.After(before.Add(time.Hour)) && m.Due.Before(time.Now().Add(time.Hour)), true)
	}
	equal(t, env.Must(q.Len()), 2)

	contains(t, feed(t, statusFailed, "{}", "push", "--json", "--delay", "1s", name, "news").errors, "only a queue")
	feed(t, statusOK, `{"X":1}`+"\n{}", "push", "--json", "--close", name, "news")
	equal(t, casement(t, statusOK, "tail", "--from", "oldest", name, "news").out, `{"X":1,"Y":0}`+"\n"+`{"X":0,"Y":0}`+"\n")
	env.Is(t, news.Publish(point{}), topic.ErrSendClosed)
	feed(t, statusClosed, "{}", "push", "--json", name, "news")
}
