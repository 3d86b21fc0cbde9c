//go:build !sim

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	ordered "github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
)

type job struct {
	ID   int32
	Path string
	Due  time.Time
}

type point struct{ X, Y int16 }

// furnish makes one object of each kind, and returns the offset of the domain's node.
func furnish(t *testing.T, s *segment.Segment) (node uint64) {
	todo := env.Must(queue.Open[job](s, "todo", queue.WithLimit(9)))
	env.Must(todo.PushBatch(t.Context(), []job{{1, "a", time.Unix(0, 0)}, {2, "b\n", time.Unix(1, 5)}}))
	env.Must(todo.TryReceive())
	scores := env.Must(ordered.Open[int, []byte](s, "scores"))
	env.OK(t, scores.Store(3, []byte("hi")))
	env.OK(t, scores.Store(-1, nil))
	env.OK(t, env.Must(hashmap.Open[point, float64](s, "grid")).Store(point{1, -2}, 0.5))
	env.Must(offptr.Named(s, "hits", func(n *atomic.Int64) error { n.Store(7); return nil }))
	d := env.Must(offptr.OpenDomain(s, "stack", func(g *offptr.Guard[point], p offptr.Ptr[point]) bool { return g.Root(0).Load() == p }))
	env.OK(t, d.Do(func(g *offptr.Guard[point]) error {
		p := env.Must(g.New())
		*g.Deref(p), node = point{3, 4}, p.Offset()
		g.Link(g.Root(0), offptr.Ptr[point]{}, p)
		return nil
	}))
	return node
}

func TestACacheIsShownWithItsBound(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	env.OK(t, env.Must(cache.Open[string, int](s, "pages", 3<<20)).Store("a\n", 1, 0))
	equal(t, casement(t, statusOK, "dump", name, "pages").out, `{"key":"a\n","expires":null,"value":1}`+"\n")
	text := strings.Join(strings.Fields(casement(t, statusOK, "stat", name).out), " ")
	equal(t, strings.Contains(text, "pages cache 1 - 3MiB"), true)
	equal(t, casement(t, statusOK, "check", name).out, name+": ok\n")
}

func TestDump(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	node := furnish(t, s)
	newQueue[string](t, s, "idle")
	ranks := env.Must(skiplist.Open[job, int](s, "ranks"))
	env.OK(t, ranks.Store(job{ID: 1, Path: "a\x00"}, 1))
	env.OK(t, ranks.Store(job{ID: -1, Due: time.Unix(0, 0)}, 2))
	for range 2 { // nothing is consumed
		for object, want := range map[string]string{
			"scores": `{"key":-1,"value":""}` + "\n" + `{"key":3,"value":"aGk="}` + "\n",
			"ranks": `{"key":{"ID":-1,"Path":"","Due":"1970-01-01T00:00:00Z"},"value":2}` + "\n" +
				`{"key":{"ID":1,"Path":"a\u0000","Due":"0001-01-01T00:00:00Z"},"value":1}` + "\n",
			"grid":  `{"key":{"X":1,"Y":-2},"value":0.5}` + "\n",
			"hits":  `{"value":7}` + "\n",
			"stack": fmt.Sprintf(`{"offset":%d,"value":{"X":3,"Y":4}}`+"\n", node),
			"idle":  "",
		} {
			equal(t, casement(t, statusOK, "dump", name, object).out, want)
		}
	}
	equal(t, casement(t, statusOK, "check", name).out, name+": ok\n")
}

func TestStalledDumpHoldsNothing(t *testing.T) {
	name, s := newSegment(t, 64<<20)
	const count = spoolMemory>>20 + 2
	message := strings.Repeat("x", 1<<20)
	want := strings.Repeat(`{"attempts":0,"state":"ready","failures":0,"value":"`+message+"\"}\n", count)
	env.OK(t, newQueue(t, s, "big", slices.Repeat([]string{message}, count)...).Close())

	temp := t.TempDir()
	t.Setenv("TMPDIR", temp+"/none")
	contains(t, casement(t, statusFailed, "dump", name, "big").errors, "TMPDIR")
	toFile, file := command(t, "dump", name, "big"), env.Must(os.Create(name+".jsonl"))
	defer file.Close()
	toFile.Stdout = file
	finish(t, statusOK, toFile)
	equal(t, env.Must(file.Stat()).Size(), int64(len(want)))

	t.Setenv("TMPDIR", temp)
	dump := start(t, command(t, "dump", name, "big"))
	env.Must(dump.out.Peek(1))
	env.OK(t, queue.Remove(s, "big"))
	env.OK(t, s.Recover())
	if stats := env.Must(s.Stats()); stats.Used != 0 || len(stats.Peers) != 1 {
		t.Errorf("during a stalled dump: %+v", stats)
	}
	equal(t, readAll(dump.out) == want, true)
	equal(t, dump.wait().ExitStatus(), statusOK)
	equal(t, files(temp), "")
}

func TestStatNamesWhatFillsASegment(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	furnish(t, s)
	env.Must(offptr.MakeSlice[byte](s, 1<<20))
	hog := newQueue[string](t, s, "hog")
	for hog.TryPush(strings.Repeat("x", 500)) == nil {
	}
	got := decodeLines[segment.Stats](casement(t, statusOK, "stat", "--json", name).out)[0]
	equal(t, got.Objects, env.Must(s.Stats()).Objects)
	if hog := got.Objects[2]; hog.Name != "hog" || hog.Bytes < 2<<20 || got.Loose < 1<<20 {
		t.Errorf("%+v", got)
	}
	text := strings.Join(strings.Fields(casement(t, statusOK, "stat", name).out), " ")
	contains(t, text, "ceiling 4MiB", "(loose 1MiB)", "todo queue 2 1 9 ", "scores list 2 - - ", "int -> []uint8",
		fmt.Sprintf("%d %s 1 ", os.Getpid(), filepath.Base(self)), "grid, hog, scores, stack, todo")
	casement(t, statusOK, "check", name)
	casement(t, statusOK, "dump", name, "todo")
	feed(t, statusNotNow, strings.Repeat("x", 100_000), "push", "--no-wait", name, "hog")
	casement(t, statusOK, "pop", "--no-wait", name, "hog")
	equal(t, env.Must(hog.Len()), 0)
}

func TestWatch(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	watch := start(t, command(t, "stat", name, "--watch=1ms", "--json"))
	equal(t, len(decodeLines[report](watch.line())[0].Objects), 0)
	newQueue[int](t, s, "new")
	env.Eventually(t, "the new queue", func() bool { return len(decodeLines[report](watch.line())[0].Objects) == 1 })

	second := start(t, command(t, "stat", name, "-w"))
	contains(t, second.line(), "ceiling")
	second.endBy(t, syscall.SIGTERM)

	env.OK(t, segment.Remove(name))
	readAll(watch.out)
	equal(t, watch.wait().ExitStatus(), statusMissing)
}

func TestCheckSaysWhere(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	env.OK(t, env.Must(hashmap.Open[string, int](s, "index")).Store("a needle", 1))
	env.OK(t, s.Close())
	equal(t, decodeLines[verdict](casement(t, statusOK, "check", "--json", name).out), []verdict{{name, "ok", ""}})
	patch(t, name, int64(bytes.Index(env.Must(os.ReadFile(name)), []byte("a needle"))), 'A')
	r := casement(t, statusCorrupt, "--json", "check", name)
	contains(t, r.errors, `map "index"`, "at 0x")
	equal(t, decodeLines[verdict](r.out)[0].Result, "corrupt")
}

func TestInspectingABusySegment(t *testing.T) {
	name, s := newSegment(t, 16<<20)
	q, m := newQueue(t, s, "q", make([]int, 1000)...), env.Must(hashmap.Open[int, int](s, "m"))
	var done atomic.Bool
	var user sync.WaitGroup
	defer user.Wait()
	defer done.Store(true)
	env.OK(t, m.Store(-1, -1))
	user.Go(func() {
		for i := 0; !done.Load(); i++ {
			env.Check(q.TryPush(i))
			env.Check(env.Must(q.TryReceive()).Ack())
			env.Check(m.Store(i%1000, i))
		}
	})
	start(t, command(t, "stat", name, "--watch=1ms"))
	for range 5 {
		out, _ := command(t, "check", "--json", name).Output()
		if v := decodeLines[verdict](string(out))[0]; v.Result != "ok" && v.Result != "busy" {
			t.Fatalf("%+v", v)
		}
		equal(t, strings.Count(casement(t, statusOK, "dump", name, "m").out, `{"key":-1,`), 1)
		values := decodeLines[struct{ Value int }](casement(t, statusOK, "dump", name, "q").out)
		if !slices.IsSortedFunc(values, func(a, b struct{ Value int }) int { return a.Value - b.Value }) {
			t.Fatalf("out of order: %v", values)
		}
	}
}

// onTerminal returns what a command shows on a pseudo-terminal. It must be little.
func onTerminal(t *testing.T, status int, args ...string) string {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		env.Lacks(t, "a pseudo-terminal", err)
	}
	defer master.Close()
	env.OK(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number := env.Must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN))
	terminal := env.Must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))
	cmd := command(t, args...)
	cmd.Stdout = terminal
	r := finish(t, status, cmd)
	env.OK(t, terminal.Close())
	var screen bytes.Buffer
	_, _ = screen.ReadFrom(master) // it ends with EIO
	return strings.ReplaceAll(screen.String(), "\r\n", "\n") + r.errors
}

func TestControlCharactersAreEscaped(t *testing.T) {
	const nasty = "é\x1b[2J\n\t\x7f\u009b\u202e"
	dir := t.TempDir()
	name := dir + "/" + nasty
	s := create(t, name, 1<<20)
	newQueue(t, s, nasty, nasty, nasty)
	env.OK(t, env.Must(hashmap.Open[string, string](s, "m")).Store("k", nasty))
	env.OK(t, env.Must(topic.Open[string](s, "t")).Publish(nasty))
	for _, args := range [][]string{
		{"ls", dir}, {"ls", dir, "--json"}, {"stat", name}, {"stat", name, "--json"}, {"check", name},
		{"dump", name, nasty}, {"pop", "-n1", name, nasty}, {"pop", "-n1", "--json", name, nasty}, {"rm", name},
		{"get", name, "m", "k"}, {"get", "--json", name, "m", `"k"`}, {"del", name, "m", nasty}, {"tail", "--no-wait", name, "t"},
		{"drop", name, nasty}, {"trim", name}, {"trim", "--json", name},
	} {
		screen := onTerminal(t, map[string]int{"rm": statusBusy, "drop": statusBusy, "del": statusMissing}[args[0]], args...)
		contains(t, screen, `é\`, `[2J\n\t\`)
		if strings.ContainsAny(screen, "\x1b\t\x7f\u009b\u202e") {
			t.Errorf("%q shows %q", args, screen)
		}
	}
	equal(t, list(t, "ls", dir)[nasty].Name, name)
}

func TestCompletion(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	furnish(t, s)
	newQueue[string](t, s, "s\x1b")
	env.Must(topic.Open[int](s, "news"))
	complete := func(args ...string) string {
		return casement(t, statusOK, append([]string{"__complete"}, args...)...).out
	}
	equal(t, complete("dump", name, "s"), "scores\nstack\n:4\n")
	equal(t, complete("pop", name, ""), "todo\n:4\n")
	equal(t, complete("pop", name, "todo", ""), ":4\n")
	equal(t, complete("pop", name+"-gone", ""), ":4\n")
	equal(t, complete("get", name, ""), "grid\nscores\n:4\n")
	equal(t, complete("set", name, "grid", ""), ":4\n")
	equal(t, complete("clear", name, ""), "grid\nnews\nscores\ntodo\n:4\n")
	equal(t, complete("drop", name, "scores", "s"), "stack\n:4\n")
	equal(t, complete("move", name, "s", ""), "todo\n:4\n")
	equal(t, complete("create", name, "t"), "queue\ntopic\nmap\ncache\nskiplist\nlist\nsemaphore\n:4\n")
	equal(t, complete("tail", name, ""), "news\n:4\n")
	equal(t, complete("tail", "--from", ""), "latest\noldest\nupcoming\n:4\n")
	equal(t, complete("stat", "./"), ":0\n")
	contains(t, casement(t, statusOK, "completion", "bash").out, "__start_casement")
}

func TestDumpTellsJobsApart(t *testing.T) {
	const nasty = "bad\x1b[2J\u009b\u202e\xff"
	name, s := newSegment(t, 1<<20)
	q := env.Must(queue.Open[string](s, "q", queue.WithBackoff(func(n int) time.Duration { return time.Duration(n-1) * time.Hour })))
	env.OK(t, q.TryPush("delayed"))
	for range 2 {
		env.OK(t, env.Must(q.TryReceive()).Fail(errors.New("twice")))
	}
	env.OK(t, q.TryPush("retried"))
	env.OK(t, env.Must(q.TryReceive()).Fail(errors.New(nasty)))
	env.Must(q.TryReceive())
	env.Must(q.PushBatch(t.Context(), []string{"held", "ready"}))
	env.Must(q.TryReceive())

	equal(t, isHarmless(strings.ReplaceAll(casement(t, statusOK, "dump", name, "q").out, "\n", "")), true)
	got := dumpOf[string](t, name, "q")
	equal(t, time.Until(got[2].Due).Round(time.Hour), time.Hour)
	want := []dumped[string]{
		{Attempts: 2, State: "held", Age: got[0].Age, Failures: 1, LastError: strings.ToValidUTF8(nasty, "\ufffd"), Value: "retried"},
		{Attempts: 1, State: "held", Age: got[1].Age, Value: "held"},
		{Attempts: 2, State: "delayed", Due: got[2].Due, Failures: 2, LastError: "twice", Value: "delayed"},
		{State: "ready", Value: "ready"},
	}
	for i := range 2 {
		want[i].Holder.PID, want[i].Holder.Program = os.Getpid(), filepath.Base(self)
	}
	equal(t, got, want)
	env.Eventually(t, "older deliveries", func() bool {
		later := dumpOf[string](t, name, "q")
		return *later[0].Age > *got[0].Age && *later[1].Age > *got[1].Age
	})
	env.Eventually(t, "a younger delivery", func() bool { // once a tick has moved the clock on
		d := env.Must(q.TryReceive())
		now := dumpOf[string](t, name, "q")
		env.OK(t, errors.Join(d.Ack(), q.TryPush("ready")))
		return *now[2].Age < *now[1].Age
	})
}

func TestDumpShowsTheJobOfADeadWorkerAsReady(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	env.OK(t, newQueue(t, s, "q", "a").Close()) // so nobody recovers it
	pop := start(t, command(t, "pop", name, "q"))
	env.Eventually(t, "the delivery", func() bool {
		shown := dumpOf[string](t, name, "q") // which may miss the job just as it is taken
		return len(shown) == 1 && shown[0].Holder.PID == pop.Process.Pid
	})
	pop.endBy(t, syscall.SIGKILL)
	equal(t, dumpOf[string](t, name, "q"), []dumped[string]{{Attempts: 1, State: "ready", LastError: "the process that held the message died", Value: "a"}})
}

func TestPushTakesTheValuesOfADump(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	numbers, texts := []uint64{1<<64 - 1, 0}, []string{"a\n", "\xff", ""}
	from, to := env.Must(queue.Open[uint64](s, "json", queue.WithCodec(codec.JSON))), env.Must(queue.Open[uint64](s, "json2", queue.WithCodec(codec.JSON)))
	env.Must(from.PushBatch(t.Context(), numbers))
	newQueue(t, s, "texts", texts...)
	copied := newQueue[string](t, s, "texts2")
	for _, q := range []string{"json", "texts"} {
		equal(t, feed(t, statusOK, casement(t, statusOK, "dump", "--values", name, q).out, "push", "--json", name, q+"2").errors, "")
	}
	equal(t, drain(to), numbers)
	equal(t, drain(copied), texts)
	contains(t, feed(t, statusOK, casement(t, statusOK, "dump", name, "json").out, "push", "--json", name, "json2").errors, "dump --values")
}
