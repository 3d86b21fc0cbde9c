//go:build !sim

package compat_test

// testdata/release2.segment.gz has every kind and type that the second release added, left by a
// process that died in the middle of several things. Like the first sample, it is never rewritten.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
)

// extended has a field for each rule of the extended types.
type extended struct {
	N       int
	Skipped func() `casement:"-"`
	Number  *int32
	Nothing *string
	Addr    netip.Addr
	Source  *url.URL
	Tags    []string
	Pairs   [2][]string
	Limits  map[string]int
	Empty   map[int8]bool
	Nil     map[int8]bool
	Steps   []extended
	Stamped struct {
		time.Time
		Notes []string
	}
}

func extendedOf(n int) extended {
	v := extended{
		N: n, Number: new(int32(-n)), Addr: netip.MustParseAddr("fe80::1%eth0"), Source: env.Must(url.Parse("file:///a?b=c")),
		Tags: []string{"", "é\xff"}, Pairs: [2][]string{1: {"x"}}, Limits: map[string]int{"a": 1, "b": n}, Empty: map[int8]bool{},
		Steps: []extended{{N: 1, Steps: []extended{{N: 2}}}},
	}
	v.Stamped.Time, v.Stamped.Notes = time.Unix(1e9, 7).UTC(), []string{"kept"}
	return v
}

type score struct {
	Points int32
	Name   string
	When   time.Time
}

func scoreOf(n int) score {
	return score{int32(n/2 - 100), fmt.Sprint("p", n%2), time.Unix(int64(n), 0).UTC()}
}

type job struct {
	ID     int
	Secret string `casement:"-"`
}

type tailNode struct{ Length int64 }

const (
	century     = 100 * 365 * 24 * time.Hour
	scores      = 500
	published   = 400
	keptAtLeast = 16 << 10
	tailText    = "bytes that follow the node"
)

var (
	client   = netip.MustParseAddrPort("192.0.2.1:80")
	snapshot = bytes.Repeat([]byte("in place "), 5000)
)

func newsOf(n int) string { return fmt.Sprintf("%0100d", n) }

// added is all that the segment holds, but for a queue that ends with its maker.
type added struct {
	jobs      *queue.Queue[job] // with a delay, failures, and a dead-letter queue
	extended  *queue.Queue[extended]
	json      *queue.Queue[job]
	news      *topic.Topic[string]
	ended     *topic.Topic[extended]
	scores    *skiplist.Map[score, int]
	ordered   *list.List[string, extended]
	clients   *hashmap.Map[netip.AddrPort, extended]
	snapshots *hashmap.Map[string, []byte]
	pages     *cache.Cache[string, extended]
	tails     *offptr.Domain[tailNode]
}

func openAdded(s *segment.Segment) added {
	reachable := func(g *offptr.Guard[tailNode], p offptr.Ptr[tailNode]) bool { return g.Root(0).Load() == p }
	return added{
		env.Must(queue.Open[job](s, "jobs", queue.WithDeadLetter("dead", 2))),
		env.Must(queue.Open[extended](s, "extended")),
		env.Must(queue.Open[job](s, "json", queue.WithCodec(codec.JSON))),
		env.Must(topic.Open[string](s, "news", topic.WithRetention(keptAtLeast))),
		env.Must(topic.Open[extended](s, "ended")),
		env.Must(skiplist.Open[score, int](s, "scores")),
		env.Must(list.Open[string, extended](s, "ordered")),
		env.Must(hashmap.Open[netip.AddrPort, extended](s, "clients")),
		env.Must(hashmap.Open[string, []byte](s, "snapshots")),
		env.Must(cache.Open[string, extended](s, "pages", env.MiB)),
		env.Must(offptr.OpenDomain(s, "tails", reachable)),
	}
}

// buildAdded returns what capture makes of the segment, in the middle of a computation.
func buildAdded(t *testing.T, capture func(s *segment.Segment, path string) []byte) (image []byte) {
	path, ctx := filepath.Join(t.TempDir(), "original"), env.Context(t)
	s := testseg.Keep(t, env.Must(segment.Create(path, 16*env.MiB)))
	o := openAdded(s)
	o.fillQueues(ctx)
	env.Check(env.Must(queue.Open[int](s, "replies", queue.WithAutoRemove())).Push(ctx, 1))
	o.fillTopics()
	o.fillKeyed()
	env.Check(o.tails.Do(func(g *offptr.Guard[tailNode]) error {
		n := env.Must(g.NewWithTail(len(tailText)))
		g.Deref(n).Length = int64(copy(g.Tail(n), tailText))
		g.Link(g.Root(0), offptr.Ptr[tailNode]{}, n)
		return nil
	}))
	env.Check(offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, 4*env.MiB))))
	env.Check(s.Trim()) // which leaves hollow runs
	env.Must(o.pages.LoadOrCompute(ctx, "claimed", func(context.Context) (extended, time.Duration, error) {
		image = capture(s, path)
		return extended{}, 0, nil
	}))
	return image
}

func (o added) fillQueues(ctx context.Context) {
	for id := range 3 {
		env.Check(o.jobs.Push(ctx, job{id, "secret"}))
	}
	env.Check(env.Must(o.jobs.Receive(ctx)).NackAfter(century))
	for range 3 { // job 1 fails twice, and is dead; job 2 fails once
		env.Check(env.Must(o.jobs.Receive(ctx)).Nack())
	}
	env.Check(o.extended.Push(ctx, extendedOf(1)))
	env.Check(o.json.Push(ctx, job{7, "JSON has its own tags"}))
}

func (o added) fillTopics() {
	env.Check(env.Must(o.news.Resume("behind", topic.Oldest)).Close())
	reader := env.Must(o.news.Resume("reader", topic.Oldest))
	for n := range published {
		env.Check(o.news.Publish(newsOf(n)))
		if n < published-10 {
			_, _, err := reader.TryNext()
			env.Check(err)
		}
	}
	env.Check(errors.Join(o.ended.Publish(extendedOf(2)), o.ended.CloseSend()))
}

func (o added) fillKeyed() {
	for n := range scores {
		env.Check(o.scores.Store(scoreOf(n*7%scores), n*7%scores))
	}
	env.Check(errors.Join(
		o.ordered.Store("a", extendedOf(3)),
		o.clients.Store(client, extendedOf(4)),
		hashmap.StoreInPlace(o.snapshots, "all", len(snapshot), func(b []byte) error { copy(b, snapshot); return nil }),
		o.pages.Store("for ever", extendedOf(5), 0),
		o.pages.Store("for a century", extendedOf(6), century),
		o.pages.Store("expired", extendedOf(7), time.Nanosecond),
	))
}

func (o added) checkQueues(t *testing.T, s *segment.Segment) {
	d := env.Must(o.jobs.TryReceive())
	env.Equal(t, "the job that has failed once", fmt.Sprint(d.Value(), d.Attempts()), "{2 } 2")
	env.OK(t, d.Nack())
	formatSame(t, "jobs that are due", formatDrain(t, o.jobs, queue.ErrEmpty), nil)
	env.Equal(t, "delayed jobs", env.Must(o.jobs.Len()), 1)
	formatSame(t, "dead jobs", formatDrain(t, env.Must(queue.Lookup[job](s, "dead")), queue.ErrEmpty), []job{{ID: 1}, {ID: 2}})

	env.OK(t, o.extended.TryPush(extendedOf(8)))
	formatSame(t, "extended", formatDrain(t, o.extended, queue.ErrEmpty), []extended{extendedOf(1), extendedOf(8)})
	formatSame(t, "json", formatDrain(t, o.json, queue.ErrEmpty), []job{{7, "JSON has its own tags"}})
	env.OK(t, s.Recover())
	env.Is(t, env.Err(queue.Lookup[int](s, "replies")), fs.ErrNotExist)
}

func (o added) checkTopics(t *testing.T) {
	env.OK(t, o.news.Publish(newsOf(published)))
	// readOn returns the number of the first message, having checked that the rest follow.
	readOn := func(name string) (first, missedFirst int) {
		sub := env.Must(o.news.Resume(name, topic.Upcoming))
		text, missedFirst, err := sub.TryNext()
		env.OK(t, err)
		env.Must(fmt.Sscan(strings.TrimLeft(text, "0"), &first))
		for n := first + 1; n <= published; n++ {
			text, missed, err := sub.TryNext()
			env.Equal(t, "a message", fmt.Sprint(text, missed, err), fmt.Sprint(newsOf(n), 0, nil))
		}
		return first, missedFirst
	}
	first, missed := readOn("reader")
	env.Equal(t, "the message that the reader died with", fmt.Sprint(first, missed), fmt.Sprint(published-11, 0))
	first, missed = readOn("behind")
	env.Equal(t, "missed", missed, first)
	env.Equal(t, "some are dropped, and enough kept", first > 0 && (published-first)*100 >= keptAtLeast-100, true)

	sub := env.Must(o.ended.Subscribe(topic.Oldest))
	v, _, err := sub.TryNext()
	env.OK(t, err)
	formatSame(t, "the last message", v, extendedOf(2))
	_, _, err = sub.TryNext()
	env.Is(t, err, io.EOF)
}

func (o added) checkKeyed(t *testing.T) {
	env.OK(t, o.scores.Store(scoreOf(scores), scores))
	keys, all := formatContents(t, o.scores)
	env.Equal(t, "scores", len(keys), scores+1)
	for n, k := range keys {
		formatSame(t, "a score", k, scoreOf(n))
		env.Equal(t, "its value", all[k], n)
	}
	_, ordered := formatContents(t, o.ordered)
	formatSame(t, "ordered", ordered, map[string]extended{"a": extendedOf(3)})
	_, clients := formatContents(t, o.clients)
	formatSame(t, "clients", clients, map[netip.AddrPort]extended{client: extendedOf(4)})
	_, snapshots := formatContents(t, o.snapshots)
	formatSame(t, "snapshots", snapshots, map[string][]byte{"all": snapshot})

	env.Must(o.pages.LoadOrCompute(env.Context(t), "claimed", func(context.Context) (extended, time.Duration, error) {
		return extendedOf(9), 0, nil
	}))
	_, pages := formatContents(t, o.pages)
	formatSame(t, "pages", pages, map[string]extended{"for ever": extendedOf(5), "for a century": extendedOf(6), "claimed": extendedOf(9)})
}

func (o added) check(t *testing.T, s *segment.Segment) {
	o.checkQueues(t, s)
	o.checkTopics(t)
	o.checkKeyed(t)
	env.OK(t, o.tails.Do(func(g *offptr.Guard[tailNode]) error {
		n := g.Root(0).Load()
		env.Equal(t, "the tail", string(g.Tail(n)[:g.Deref(n).Length]), tailText)
		return nil
	}))
}

func checkAdded(t *testing.T, image []byte) {
	path := filepath.Join(t.TempDir(), "copy")
	env.OK(t, os.WriteFile(path, image, 0o600))
	s := testseg.Keep(t, env.Must(segment.Open(path)))
	env.OK(t, s.Check())

	openAdded(s).check(t, s)
	env.OK(t, offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, 13*env.MiB)))) // only with the hollow runs is there room
	env.OK(t, errors.Join(s.Check(), s.Close()))
	requireRemovable(t, path)
}

func TestSecondSample(t *testing.T) { checkAdded(t, readSample("testdata/release2.segment.gz")) }

// If this passes and TestSecondSample fails, the fault is in the upgrade.
func TestSecondSampleOfThisRelease(t *testing.T) {
	image := buildAdded(t, imageOf)
	checkAdded(t, image)
	storeSample(t, image)
}
