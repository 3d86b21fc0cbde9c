//go:build !sim

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

const roleVariable = "CASEMENT_TEST_ROLE"

// TestMain lets the test binary stand in for the command, and for a rank.
func TestMain(m *testing.M) {
	switch {
	case os.Getenv(roleVariable) == "":
		os.Exit(m.Run())
	case len(os.Args) > 1 && os.Args[1] == "be-a-rank":
		beRank(os.Args[2])
	default:
		main()
	}
}

var self = env.Must(os.Executable())

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// process is a program in whose environment the test binary is the command.
func process(t *testing.T, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), roleVariable+"=command", "GORACE=atexit_sleep_ms=0", "TERM=xterm", "CASEMENT="+self)
	cmd.WaitDelay = time.Second
	return cmd
}

func command(t *testing.T, args ...string) *exec.Cmd { return process(t, self, args...) }

type result struct{ out, errors string }

// finish runs a process, which must end with a status.
func finish(t *testing.T, status int, cmd *exec.Cmd) result {
	t.Helper()
	var out, errors bytes.Buffer
	cmd.Stderr = &errors
	if cmd.Stdout == nil {
		cmd.Stdout = &out
	}
	err := cmd.Run()
	if cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%.200q: %v, want status %d\n%.1000s%s", cmd.Args[1:], err, status, &out, &errors)
	}
	return result{out.String(), errors.String()}
}

func casement(t *testing.T, status int, args ...string) result {
	t.Helper()
	return finish(t, status, command(t, args...))
}

func feed(t *testing.T, status int, input string, args ...string) result {
	t.Helper()
	cmd := command(t, args...)
	cmd.Stdin = strings.NewReader(input)
	return finish(t, status, cmd)
}

// running is a command whose output the test reads at its own pace.
type running struct {
	*exec.Cmd
	pipe *os.File
	out  *bufio.Reader
}

func start(t *testing.T, cmd *exec.Cmd) running {
	t.Helper()
	r, w, err := os.Pipe()
	env.OK(t, err)
	defer w.Close()
	cmd.Stdout = w
	env.OK(t, cmd.Start())
	t.Cleanup(func() {
		_ = r.Close()
		_ = cmd.Wait() // the test's context has ended, which kills it
	})
	return running{cmd, r, bufio.NewReader(r)}
}

func (r running) line() string { return env.Must(r.out.ReadString('\n')) }

func (r running) wait() syscall.WaitStatus {
	_ = r.Wait()
	return r.ProcessState.Sys().(syscall.WaitStatus)
}

func (r running) endBy(t *testing.T, sig syscall.Signal) {
	t.Helper()
	env.OK(t, r.Process.Signal(sig))
	equal(t, r.wait().Signal(), sig)
}

// create makes a segment that stays open until the test ends, unless it is closed.
func create(t *testing.T, name string, size int64, opts ...segment.Option) *segment.Segment {
	s := env.Must(segment.Create(name, size, opts...))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func newSegment(t *testing.T, size int64) (string, *segment.Segment) {
	name := filepath.Join(t.TempDir(), "jobs")
	return name, create(t, name, size)
}

func newQueue[T any](t *testing.T, s *segment.Segment, name string, messages ...T) *queue.Queue[T] {
	q := env.Must(queue.Open[T](s, name))
	env.Must(q.PushBatch(t.Context(), messages))
	return q
}

func drain[T any](q *queue.Queue[T]) (messages []T) {
	for m, err := q.TryPop(); err == nil; m, err = q.TryPop() {
		messages = append(messages, m)
	}
	return messages
}

func decodeLines[T any](text string) (values []T) {
	for line := range strings.Lines(text) {
		var v T
		values = append(values, *env.Must(&v, json.Unmarshal([]byte(line), &v)))
	}
	return values
}

func patch(t *testing.T, path string, at int64, b ...byte) {
	f := env.Must(os.OpenFile(path, os.O_WRONLY, 0))
	env.Must(f.WriteAt(b, at))
	env.OK(t, f.Close())
}

func readAll(r io.Reader) string { return string(env.Must(io.ReadAll(r))) }

func TestWrongCommandLines(t *testing.T) {
	for args, want := range map[string]string{
		"stats":                        "did you mean stat",
		"stat":                         "Usage: casement stat NAME",
		"ls a b":                       "at most 1",
		"rm":                           "at least 1",
		"ls --\x1b[2J":                 `unknown flag: --\x1b[2J`,
		"stat ./x --watch=0s":          "above zero",
		"pop ./x q -n -1":              "negative",
		"push ./x q -z --json":         "together",
		"stat ./x --prometheus -w":     "together",
		"stat ./x --prometheus --json": "together",
		"tail ./x t --from start":      "oldest, latest or upcoming",
		"set ./x m k v --ttl -1s":      "negative",
		"get ./x m -1":                 "put -- before",
		"drop ./x":                     "at least 2",
		"push ./x q --delay -1s":       "negative",
		"limit ./x q":                  "give a LIMIT",
		"limit ./x q 1MiB":             "after --max-bytes",
		"run true":                     "how many ranks",
		"run -n 0 true":                "1024",
		"run -n 1000000 true":          "1024",
		"run -n 2":                     "at least 1",
		"dump ./x q --no-such!":        "unknown flag",
	} {
		r := casement(t, statusUsage, strings.Fields(args)...)
		contains(t, r.errors, want)
		equal(t, r.out, "")
	}
}

func TestMissing(t *testing.T) {
	name, _ := newSegment(t, 1<<20)
	gone := name + "-gone"
	for _, args := range [][]string{
		{"ls", gone}, {"prune", gone}, {"stat", gone}, {"check", gone}, {"rm", gone}, {"dump", gone, "q"},
		{"dump", name, "gone"}, {"push", name, "gone"}, {"pop", name, "gone"}, {"tail", name, "gone"}, {"trim", gone},
		{"get", name, "gone", "k"}, {"set", name, "gone", "k", "v"}, {"del", "-f", name, "gone", "k"}, {"clear", name, "gone"}, {"drop", name, "gone"},
	} {
		contains(t, casement(t, statusMissing, args...).errors, "gone")
	}
	casement(t, statusOK, "rm", "--force", gone)
	casement(t, statusOK, "drop", "--force", name, "gone")
}

// The manual and the help must name everything that is supported.
func TestDocumented(t *testing.T) {
	manual := string(env.Must(os.ReadFile("../../docs/command.md")))
	contains(t, casement(t, statusOK).out, statusHelp)
	for _, cmd := range newRoot().Commands() {
		contains(t, manual, "casement "+cmd.Use)
		contains(t, cmd.Example, "casement "+cmd.Name())
		for word := range strings.FieldsSeq(cmd.LocalFlags().FlagUsages()) {
			if flag, _, _ := strings.Cut(word, "["); strings.HasPrefix(flag, "--") {
				contains(t, manual, flag)
			}
		}
	}
}

func TestSize(t *testing.T) {
	for n, want := range map[int64]string{0: "0B", 1023: "1023B", 1536: "1.5KiB", 1<<20 - 1: "1MiB", 64 << 30: "64GiB"} {
		equal(t, size(n), want)
	}
}
