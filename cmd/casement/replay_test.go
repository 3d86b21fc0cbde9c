//go:build !sim

package main

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/structures/queue"
)

// replay starts "pop --json | push --json" from the queue "failed" to the queue "work".
func replay(t *testing.T, name string, pushFlags ...string) (pop running, push *exec.Cmd, complaints *strings.Builder) {
	pop = start(t, command(t, "pop", "--json", "--no-wait", name, "failed"))
	push, complaints = command(t, append([]string{"push", "--json", name, "work"}, pushFlags...)...), new(strings.Builder)
	push.Stdin, push.Stderr = pop.pipe, complaints
	env.OK(t, push.Start())
	env.OK(t, pop.pipe.Close())
	t.Cleanup(func() { _ = push.Wait() }) // the test's context has ended, which kills it
	return pop, push, complaints
}

func TestReplayOfAnyType(t *testing.T) {
	type task struct {
		ID   uint64
		Text string
		From netip.Addr
		Tags map[string][]float32
		Next *task
	}
	tasks := []task{
		{},
		{1<<64 - 1, "a\n\xff", netip.IPv6Loopback(), map[string][]float32{"k": {0.1}}, &task{ID: 2}},
		{Text: strings.Repeat("longer than a pipe ", 100_000)},
		{ID: 4},
	}
	name, s := newSegment(t, 16<<20)
	failed, work := newQueue(t, s, "failed", tasks...), newQueue[task](t, s, "work")
	pop, push, _ := replay(t, name)
	env.OK(t, push.Wait())
	equal(t, pop.wait().ExitStatus(), statusOK)
	equal(t, env.Must(failed.Len()), 0)
	equal(t, reflect.DeepEqual(drain(work), tasks), true)
}

func TestReplayOfWhatNoWorkerCouldDecode(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	for _, q := range []string{"failed", "work"} {
		env.Must(queue.Open[int](s, q, queue.WithCodec(codec.JSON)))
	}
	messages := [][]byte{[]byte("{"), []byte("7")}
	newQueue(t, s, "failed", messages...)
	_, push, _ := replay(t, name)
	env.OK(t, push.Wait())
	equal(t, drain(newQueue[[]byte](t, s, "work")), messages)
}

func TestReplayKeepsWhatIsRefused(t *testing.T) {
	type wide struct {
		N   int
		Pad string
	}
	type narrow struct {
		N   int8
		Pad string
	}
	for _, pad := range []string{"", strings.Repeat("x", 300_000)} {
		name, s := newSegment(t, 4<<20)
		failed, work := newQueue(t, s, "failed", wide{1, pad}, wide{300, pad}, wide{3, pad}), newQueue[narrow](t, s, "work")
		pop, push, complaints := replay(t, name)
		_ = push.Wait()
		equal(t, push.ProcessState.ExitCode(), statusFailed)
		contains(t, complaints.String(), "line 2 ", "field N: ", "int8")
		equal(t, pop.wait().ExitStatus(), signalled(syscall.SIGPIPE).status())
		equal(t, drain(work), []narrow{{1, pad}})
		equal(t, drain(failed), []wide{{300, pad}, {3, pad}})
	}
}

func TestReplayInAFullSegmentKeepsItsMessage(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	large := strings.Repeat("x", 5<<19)
	failed := newQueue(t, s, "failed", large)
	newQueue[string](t, s, "work")
	pop, push, _ := replay(t, name, "--no-wait")
	_ = push.Wait()
	equal(t, push.ProcessState.ExitCode(), statusNotNow)
	pop.wait()
	equal(t, slices.Equal(drain(failed), []string{large}), true)
}

func TestReplaySurvivesKills(t *testing.T) {
	const messages, rounds, perRound = 400, 12, 25
	name, s := newSegment(t, 4<<20)
	failed, work := newQueue[int](t, s, "failed"), env.Must(queue.Open[int](s, "work", queue.WithLimit(4)))
	for i := range messages {
		env.OK(t, failed.TryPush(i))
	}
	arrived := map[int]int{}
	collect := func(numbers ...int) {
		for _, n := range numbers {
			arrived[n]++
		}
	}
	for round := range rounds {
		pop, push, _ := replay(t, name)
		for range perRound {
			collect(env.Must(work.Pop(env.Context(t))))
		}
		if round%4 < 2 { // push then has a line that it cannot push
			env.Eventually(t, "a full queue", func() bool { return env.Must(work.Len()) == 4 && unacked(s) == 1 })
		}
		victims := []*os.Process{push.Process, pop.Process}
		env.OK(t, victims[round%2].Kill())
		if round%2 == 1 { // push is left to finish
			pop.wait()
			collect(drain(work)...)
		}
		_ = push.Wait()
		pop.wait()
		collect(drain(work)...)
		env.OK(t, s.Recover())
	}
	collect(drain(failed)...)
	equal(t, len(arrived), messages)
	repeats := -messages
	for _, times := range arrived {
		repeats += times
	}
	equal(t, repeats <= rounds, true)
	env.Is(t, env.Err(work.TryPop()), queue.ErrEmpty)
}

func TestPushJSONAsPeopleSaveIt(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q := newQueue[job](t, s, "q")
	feed(t, statusOK, "\ufeff"+`{"Path": "a", "ID": 1}`+"\r\n\r\n"+`{"Due":"1970-01-01T01:00:00+01:00"}`, "push", "--json", name, "q")
	equal(t, drain(q), []job{{ID: 1, Path: "a"}, {Due: time.Unix(0, 0)}})
	for input, complaint := range map[string]string{
		"\n\n" + `{"id":1}`:         `line 3 and the rest were not pushed: "{\"id\":1}": unknown field "id" (the fields are ID, Path, Due)`,
		`{"ID":"1"}`:                "field ID: want an integer",
		"{\n  \"ID\": 1\n}\n":       "alone on one line",
		`[{"ID":1}]`:                "want an object, not an array",
		`{"Path":"` + "\xe9" + `"}`: "not UTF-8",
	} {
		contains(t, feed(t, statusFailed, input, "push", "--json", name, "q").errors, complaint)
	}
	equal(t, env.Must(q.Len()), 0)
	newQueue[string](t, s, "texts")
	contains(t, feed(t, statusFailed, strings.Repeat(" ", 7<<20), "push", "--json", name, "texts").errors, "6 times as long")
}

func TestPeekerLeavesItsLastReadInThePipe(t *testing.T) {
	var ends [2]int
	env.OK(t, syscall.Pipe2(ends[:], syscall.O_NONBLOCK|syscall.O_CLOEXEC)) // as some parents make it
	r, w := os.NewFile(uintptr(ends[0]), "r"), os.NewFile(uintptr(ends[1]), "w")
	defer r.Close()
	peeker, b := env.Must(peekIfPipe(r)), make([]byte, 2)
	read := env.Go(func() error { return env.Err(io.ReadFull(peeker, b)) })
	env.AwaitCall(t, "unix.Poll")
	env.Must(w.WriteString("abcdef"))
	env.OK(t, errors.Join(read(), w.Close()))
	env.Must(peeker.Read(b))
	equal(t, string(b), "cd")
	equal(t, readAll(r), "cdef")
	contains(t, env.Err(peeker.Read(b)).Error(), "another process is reading")
}

func TestTheManualsRecipesKeepLongNumbers(t *testing.T) {
	for _, program := range []string{"jq", "python3"} {
		if _, err := exec.LookPath(program); err != nil {
			env.Lacks(t, program, err)
		}
	}
	type task struct {
		ID      uint64
		Retries int
	}
	dir := t.TempDir()
	s := create(t, dir+"/jobs", 1<<20)
	newQueue(t, s, "failed", task{1<<64 - 1, 2}, task{1<<53 + 1, 7})
	work := newQueue[task](t, s, "work")
	_, section, _ := strings.Cut(string(env.Must(os.ReadFile("../../docs/command.md"))), "To choose or edit messages")
	recipes := strings.ReplaceAll(strings.TrimPrefix(strings.Split(section, "```")[1], "sh"), " jobs ", " ./jobs ")
	shell := process(t, "sh", "-ec", `casement() { "$CASEMENT" "$@"; }`+recipes)
	shell.Dir = dir
	finish(t, statusOK, shell)
	equal(t, drain(work), []task{{1<<64 - 1, 2}, {1<<64 - 1, 0}, {1<<53 + 1, 0}})
}
