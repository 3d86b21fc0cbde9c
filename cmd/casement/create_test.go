//go:build !sim

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	ordered "github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	csync "github.com/casement/casement/sync"
)

// on runs a command on a segment. The line has its name and then its other arguments.
func on(t *testing.T, status int, name, line string) result {
	t.Helper()
	words := strings.Fields(line)
	return casement(t, status, append([]string{words[0], name}, words[1:]...)...)
}

func boundsOf(s *segment.Segment) (text string) {
	for _, o := range env.Must(s.Stats()).Objects {
		text += fmt.Sprintf("%s %d %d; ", o.Name, o.Limit, o.MaxBytes)
	}
	return text
}

func TestProgramsOpenWhatIsCreated(t *testing.T) {
	name := filepath.Join(t.TempDir(), "jobs")
	contains(t, on(t, statusMissing, name, "create queue q").errors, "--segment-size")
	for _, line := range []string{
		"queue q --type json --limit 5 --max-bytes 64K --segment-size 8M", "topic t --max-bytes 4096", "map m --type int64",
		"cache c --type bytes --max-bytes 2MiB", "skiplist s", "list l", "semaphore p --limit 2",
	} {
		on(t, statusOK, name, "create "+line)
	}
	feed(t, statusOK, `{"X":1}`, "push", name, "q")
	on(t, statusOK, name, "create queue q --type json --segment-size 1G")
	contains(t, on(t, statusFailed, name, "create queue q").errors, "json")
	contains(t, on(t, statusFailed, name, "create topic q").errors, "queue")

	s := env.Must(segment.Open(name))
	defer s.Close()
	equal(t, boundsOf(s), "c 2097152 2097152; l 0 0; m 0 0; p 2 0; q 5 65536; s 0 0; t 0 4096; ")
	equal(t, drain(env.Must(queue.Lookup[point](s, "q", queue.WithCodec(codec.JSON)))), []point{{X: 1}})
	env.Must(topic.Lookup[string](s, "t"))
	env.Must(hashmap.Lookup[string, int64](s, "m"))
	env.Must(cache.Lookup[string, []byte](s, "c"))
	env.Must(skiplist.Lookup[string, string](s, "s"))
	env.Must(ordered.Lookup[string, string](s, "l"))
	env.Must(csync.OpenSemaphore(s, "p", 0))
}

func TestAWrongCreateMakesNothing(t *testing.T) {
	name := filepath.Join(t.TempDir(), "jobs")
	for line, mention := range map[string]string{
		"q queue": "one of queue, topic", "queue q --type int": "--type", "queue q --limit 0": "above zero", "map m --limit 5": "no bounds",
		"queue q --max-bytes 99999999PiB": "size", "cache c --max-bytes 1K": "1MiB", "semaphore p": "--limit",
		"queue " + strings.Repeat("q", 999): "name",
	} {
		contains(t, on(t, statusUsage, name, "create --segment-size 1M "+line).errors, mention)
	}
	env.Is(t, env.Err(os.Stat(name)), os.ErrNotExist)
}

func TestLimit(t *testing.T) {
	name, s := newSegment(t, 16<<20)
	q, pages := newQueue(t, s, "q", 1, 2, 3), env.Must(cache.Open[int, []byte](s, "c", 4<<20))
	news, permits := env.Must(topic.Open[[]byte](s, "t")), env.Must(csync.OpenSemaphore(s, "p", 1))
	for i := range 300 {
		env.OK(t, pages.Store(i, make([]byte, 8000), 0))
		env.OK(t, news.Publish(make([]byte, 4000)))
	}
	env.Must(permits.TryAcquire())
	for _, line := range []string{"q 2", "q --max-bytes 1M", "c --max-bytes 1M", "t --max-bytes 64K", "p 2"} {
		on(t, statusOK, name, "limit "+line)
	}
	equal(t, boundsOf(s), "c 1048576 1048576; p 2 0; q 2 1048576; t 0 65536; ")
	equal(t, env.Must(pages.Stats()).Bytes <= 1<<20 && env.Must(news.Len()) < 150 && env.Must(permits.TryAcquire()) != nil, true)
	env.Is(t, q.TryPush(4), queue.ErrFull)

	pushed := env.Go(func() error { return q.Push(env.Context(t), 4) })
	on(t, statusOK, name, "limit q none --max-bytes none")
	env.OK(t, pushed())
	equal(t, drain(q), []int{1, 2, 3, 4})

	for line, mention := range map[string]string{"c 5": "--max-bytes", "c --max-bytes 1": "at least", "t --max-bytes none": "none", "p --max-bytes 1M": "permits"} {
		contains(t, on(t, statusFailed, name, "limit "+line).errors, mention)
	}
	on(t, statusMissing, name, "limit gone 1")
	equal(t, boundsOf(s), "c 1048576 1048576; p 2 0; q 0 0; t 0 65536; ")
}
