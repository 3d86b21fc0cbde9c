//go:build !sim

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/topic"
)

func lengths(s *segment.Segment) map[string]int {
	found := map[string]int{}
	for _, o := range env.Must(s.Stats()).Objects {
		found[o.Name] = o.Len
	}
	return found
}

func TestClear(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	furnish(t, s)
	publish(t, env.Must(topic.Open[int](s, "news")), 1, 2)
	delayed := newQueue(t, s, "delayed", 1, 2)
	env.OK(t, env.Must(delayed.TryReceive()).NackAfter(time.Hour))
	for _, object := range []string{"grid", "scores", "news"} {
		env.Equal(t, "the output", casement(t, statusOK, "clear", name, object), result{})
	}
	for _, object := range []string{"todo", "delayed"} {
		contains(t, casement(t, statusOK, "clear", name, object).errors, "1 left")
	}
	contains(t, casement(t, statusFailed, "clear", name, "stack").errors, "its own program")
	equal(t, lengths(s), map[string]int{"grid": 0, "scores": 0, "news": 0, "todo": 1, "delayed": 1, "hits": 1, "stack": 1})
}

func TestClearTakesWhatTheDeadHeld(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	env.OK(t, newQueue(t, s, "q", "a").Close())
	pop := start(t, command(t, "pop", name, "q"))
	env.Eventually(t, "the delivery", func() bool { return unacked(s) == 1 })
	pop.endBy(t, syscall.SIGKILL)
	env.Equal(t, "the output", casement(t, statusOK, "clear", name, "q"), result{})
	equal(t, lengths(s)["q"], 0)
}

func TestDrop(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	furnish(t, s)
	env.OK(t, newQueue(t, s, "idle", 1).Close())
	r := casement(t, statusBusy, "drop", "--force", name, "todo", "hits", "idle")
	contains(t, r.errors, `queue "todo"`, `value "hits"`, fmt.Sprintf("(pid %d)", os.Getpid()))
	equal(t, lengths(s), map[string]int{"grid": 1, "scores": 2, "todo": 2, "hits": 1, "stack": 1})

	env.OK(t, s.Close())
	casement(t, statusOK, "drop", name, "grid", "scores", "todo", "hits", "stack")
	left := decodeLines[report](casement(t, statusOK, "stat", "--json", name).out)[0]
	equal(t, len(left.Objects), 0)
	equal(t, left.Used, 0)
}

func TestRmOfAnObjectRemovesNothing(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	other, second := newSegment(t, 1<<20)
	object := testseg.Name(t) // no segment has that name
	newQueue[int](t, s, object)
	newQueue[int](t, s, other)
	newQueue[int](t, s, name)
	env.OK(t, errors.Join(s.Close(), second.Close()))
	contains(t, casement(t, statusUsage, "rm", name, other, object).errors, "nothing was removed", "casement drop")
	casement(t, statusUsage, "rm", "--force", name, object)
	casement(t, statusUsage, "rm", name, name) // an object that has its segment's name
	casement(t, statusOK, "rm", name, other)   // a segment, though an object has its name
	casement(t, statusMissing, "stat", name)
}

func TestTrimCompactsWhatNobodyHasOpen(t *testing.T) {
	const keys = 20_000
	name, s := newSegment(t, 64<<20)
	furnish(t, s)
	m := env.Must(hashmap.Open[int, [500]byte](s, "m"))
	for k := range keys {
		env.OK(t, m.Store(k, [500]byte{}))
	}
	for k := range keys {
		if k%10 != 0 {
			env.OK(t, m.Delete(k))
		}
	}
	env.OK(t, s.Close())
	r := decodeLines[trimmed](casement(t, statusOK, "trim", "--json", name).out)[0]
	if r.After > r.Before/2 {
		t.Errorf("%+v", r)
	}
	equal(t, strings.Count(casement(t, statusOK, "dump", name, "m").out, "\n"), keys/10)
	casement(t, statusOK, "check", name)
}

func TestCommandsWorkInAFullSegment(t *testing.T) {
	name, s := newSegment(t, 2<<20)
	objects := keyedObjects[string, string](s) // they stay open, so the command cannot take over their guards
	for kind := range objects {
		casement(t, statusOK, "set", name, kind, "k", "v")
		casement(t, statusOK, "set", name, kind, "other", "v")
	}
	newQueue(t, s, "q", "a")
	publish(t, env.Must(topic.Open[string](s, "t")), "a")
	env.OK(t, newQueue(t, s, "idle", "a").Close())
	testseg.Fill(t, s)
	feed(t, statusNotNow, strings.Repeat("x", 100_000), "set", name, "map", "k")
	equal(t, casement(t, statusOK, "tail", "--no-wait", name, "t").out, "a\n")
	casement(t, statusOK, "stat", "--quick", "--prometheus", name)
	for kind, m := range objects {
		equal(t, casement(t, statusOK, "get", name, kind, "k").out, "v\n")
		casement(t, statusOK, "del", name, kind, "k")
		casement(t, statusOK, "clear", name, kind)
		equal(t, env.Must(m.Len()), 0)
		testseg.Fill(t, s)
	}
	casement(t, statusOK, "clear", name, "q")
	casement(t, statusOK, "clear", name, "t")
	casement(t, statusOK, "trim", name)
	casement(t, statusOK, "drop", name, "idle")
	env.OK(t, s.Check())
}
