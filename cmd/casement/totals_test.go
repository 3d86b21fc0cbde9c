//go:build !sim

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/casement/casement/internal/object/inspect"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
	csync "github.com/casement/casement/sync"
)

func TestTotalsFollowTheOtherTables(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	furnish(t, s)
	done := newQueue(t, s, "done", 1, 2, 3)
	env.Must(done.TryPop())
	env.OK(t, done.CloseSend())
	publish(t, env.Must(topic.Open[int](s, "news")), 1)
	tables := strings.Split(casement(t, statusOK, "stat", name).out, "\n\n")
	equal(t, strings.Fields(tables[1])[:8], []string{"OBJECT", "KIND", "LEN", "UNACKED", "LIMIT", "BYTES", "TYPE", "done"})
	equal(t, strings.Fields(tables[2])[0], "PID")
	equal(t, tables[3:], []string{`SENDING  NAME  ADDED  REMOVED  READY  DELAYED  MAX-BYTES
closed   done  3      1        2      0        -
open     news  1      0        -      -        128KiB
open     todo  2      0        1      0        -
`})
}

func TestQuickStat(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	furnish(t, s)
	equal(t, decodeLines[segment.Stats](casement(t, statusOK, "stat", "--quick", "--json", name).out)[0].Objects, env.Must(s.QuickStats()).Objects)
	text := strings.Join(strings.Fields(casement(t, statusOK, "stat", "--quick", name).out), " ")
	contains(t, text, "(loose ?)", "todo queue 2 1 9 1.6KiB ", "scores list ? - - 528B ")
	metrics := casement(t, statusOK, "stat", "--quick", "--prometheus", name).out
	equal(t, strings.Contains(metrics, "} -1") || strings.Contains(metrics, "loose_bytes"), false)
	contains(t, metrics, "object_bytes")
}

func TestRates(t *testing.T) {
	stats := func(name, kind string, added int64, length int) *inspect.Object {
		return &inspect.Object{Name: name, Kind: kind, Type: "int", Added: added, Len: length}
	}
	earlier := []*inspect.Object{stats("m", "map", 0, 1), stats("q", "queue", 10, 10), stats("remade", "queue", 9, 0)}
	later := []*inspect.Object{stats("m", "map", 0, 2), stats("new", "topic", 1, 1), stats("q", "queue", 30, 25), stats("remade", "queue", 1, 0)}
	equal(t, formatTotals(later, ratesBetween(earlier, later, 2*time.Second), true), `
SENDING  NAME    ADDED  REMOVED  ADDED/S  REMOVED/S  READY  DELAYED  MAX-BYTES
open     new     1      0        ?        ?          -      -        -
open     q       30     5        10.0     2.5        25     0        -
open     remade  1      1        ?        ?          0      0        -
`)

	name, s := newSegment(t, 1<<20)
	q := newQueue[int](t, s, "q")
	watch := start(t, command(t, "stat", name, "--watch=1ms", "--json"))
	equal(t, decodeLines[report](watch.line())[0].Rates, nil)
	env.OK(t, q.TryPush(1))
	env.Eventually(t, "a rate", func() bool { return decodeLines[report](watch.line())[0].Rates[0].Added > 0 })
}

func TestPrometheus(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	furnish(t, s)
	env.Must(cache.Open[int, int](s, "pages", 1<<20))
	news := env.Must(topic.Open[int](s, "news"))
	env.Must(news.Resume("a\"b\\c\nd", topic.Oldest))
	publish(t, news, 1, 2)
	env.OK(t, news.CloseSend())
	text := casement(t, statusOK, "stat", "--prometheus", name).out
	contains(t, strings.ReplaceAll(text, name, "S"), `# TYPE casement_object_added_total counter
casement_object_added_total{segment="S",object="news",kind="topic"} 2
casement_object_added_total{segment="S",object="todo",kind="queue"} 2
#`,
		`casement_segment_size_bytes{segment="S"} 4194304`+"\n",
		`casement_object_send_closed{segment="S",object="news",kind="topic"} 1`+"\n",
		`casement_object_unacked{segment="S",object="todo",kind="queue"} 1`+"\n",
		`casement_subscriber_lag{segment="S",object="news",subscriber="a\"b\\c\nd"} 2`+"\n")

	manual, seen := string(env.Must(os.ReadFile("../../docs/command.md"))), map[string]bool{}
	for line := range strings.Lines(text) {
		if declared, ok := strings.CutPrefix(line, "# TYPE casement_"); ok {
			metric := strings.Fields(declared)[0]
			contains(t, manual, "`"+metric+"`")
			equal(t, seen[metric], false)
			seen[metric] = true
		}
	}
}

func TestEachNameHasAHarmlessLabelOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"é", `"a"`, "\xff", "\xfe", "\ufffd", `\xff`, `"\xff"`, `"\"\\xff\""`, "\x1b[2J", "\r", "\n", `\n`, "\u202e"} {
		text := label("l", name)
		if seen[text] || !isHarmless(text) {
			t.Errorf("%q has the label %s", name, text)
		}
		seen[text] = true
	}
	equal(t, label("l", `"é"`), `l="\"é\""`)
}

func TestStatOfDelaysCachesAndSemaphores(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	q := newQueue(t, s, "q", 1, 2, 3, 4)
	env.Must(q.TryReceive())
	env.OK(t, errors.Join(q.PushAfter(t.Context(), 5, time.Hour), q.PushAfter(t.Context(), 6, time.Hour)))
	pages, permits := env.Must(cache.Open[int, int](s, "pages", 1<<20)), env.Must(csync.OpenSemaphore(s, "gpu\x1b", 3))
	env.OK(t, pages.Store(0, 0, 0))
	for key := range 3 {
		_, _, err := pages.Load(key)
		env.OK(t, err)
	}
	env.Must(permits.TryAcquire())
	env.Must(permits.TryAcquire())
	program := filepath.Base(self)
	for _, flag := range []string{"--quick", "--quick=false"} {
		text := strings.Join(strings.Fields(casement(t, statusOK, "stat", flag, name).out), " ")
		contains(t, text, "READY DELAYED MAX-BYTES open q 6 0 3 2 -", "CACHE 1 2 0 0 pages", fmt.Sprintf(`2 "gpu\x1b" %d %s`, os.Getpid(), program))
		metrics := strings.ReplaceAll(casement(t, statusOK, "stat", flag, "--prometheus", name).out, `segment="`+name+`",`, "")
		contains(t, metrics, `object_ready{object="q",kind="queue"} 3`, `object_delayed{object="q",kind="queue"} 2`,
			`cache_hits_total{object="pages",kind="cache"} 1`, `cache_misses_total{object="pages",kind="cache"} 2`, `cache_evictions_total{`,
			`object_limit{object="\"gpu\\x1b\"",kind="semaphore"} 3`, `program_permits{object="\"gpu\\x1b\"",program="`+program+`"} 2`)
	}
}

func TestReplyQueuesAddNoSeries(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	var series []int
	for i := range 3 {
		env.OK(t, env.Must(queue.Open[int](s, fmt.Sprint("reply-", i), queue.WithAutoRemove(), queue.WithLimit(1))).TryPush(1))
		metrics := strings.ReplaceAll(casement(t, statusOK, "stat", "--prometheus", name).out, name, "S")
		contains(t, metrics, fmt.Sprint(`object_length{segment="S",object="",kind="queue"} `, i+1), fmt.Sprint(`auto_remove_queues{segment="S"} `, i+1))
		equal(t, strings.Contains(metrics, "reply-") || strings.Contains(metrics, "added_total"), false)
		series = append(series, strings.Count(metrics, "\n"))
	}
	equal(t, series[2], series[0])
}
