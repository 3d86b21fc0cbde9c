//go:build !sim

package inspect_test

import (
	"errors"
	"io"
	"io/fs"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/queue"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

func attachTwice(t *testing.T) (a, other *object.Attachment) {
	s := testseg.New(t, env.MiB)
	return object.Of(s), object.Of(testseg.Attach(t, s))
}

func openQueue(t *testing.T, a *object.Attachment, messages ...int32) *queue.Typed[int32] {
	q := env.Must(queue.Open[int32](a, "q", queue.Options{Limit: 9}))
	env.Must(q.PushValues(t.Context(), messages))
	return q
}

// makeEmpty makes an object of any kind with no body, which for a queue is damage.
func makeEmpty(t *testing.T, a *object.Attachment, kind object.Kind) {
	spec := object.Spec{Name: "empty", Kind: kind, Types: []*layout.Type{env.Must(layout.Flat[int32]())}}
	env.OK(t, a.Directory.Use(spec, func(object.Entry) error { return nil }))
}

func TestEveryByteInUseIsAnObjectsOrLoose(t *testing.T) {
	a, other := attachTwice(t)
	openQueue(t, a, 1, 2, 3)
	env.OK(t, env.Must(hashmap.Open[string, bool](a, "m", keyed.Options{})).Keyed.Store("key", true))
	env.Must(a.Allocator.NewLoose(64))

	stats := env.Must(inspect.FullStats(other))
	sum, found := stats.Loose, map[string]inspect.Object{}
	for _, o := range stats.Objects {
		sum += o.Bytes
		o.Bytes = 0
		found[o.Name] = *o
	}
	env.Equal(t, "loose", stats.Loose, 64)
	env.Equal(t, "the sum of the parts", sum, stats.Used)
	env.Same(t, "objects", found, map[string]inspect.Object{
		"q": {Name: "q", Kind: "queue", Type: "int32", Len: 3, Limit: 9, Added: 3},
		"m": {Name: "m", Kind: "map", Key: "string", Type: "bool", Len: 1},
	})
}

func TestPeersAreChargedWithWhatTheyHold(t *testing.T) {
	a, other := attachTwice(t)
	openQueue(t, other, 1, 2)
	env.OK(t, openQueue(t, other).TakeValue(t.Context(), queue.Lease, new(int32), new(queue.Delivery)))
	peers := env.Must(inspect.FullStats(a)).Peers
	env.Equal(t, "peers", len(peers), 2)
	for _, p := range peers {
		open, unacked := []string{"q"}, 1 // once, for its two handles
		if p.Self {
			open, unacked = nil, 0
		}
		env.Same(t, "open", p.Open, open)
		env.Equal(t, "unacked", p.Unacked, unacked)
	}
}

func TestOnlyFullStatsMeetDamageInAnObject(t *testing.T) {
	a, _ := attachTwice(t)
	makeEmpty(t, a, queue.Kind)
	env.Is(t, env.Err(inspect.FullStats(a)), fault.ErrCorrupt, `queue "empty"`)
	env.Is(t, inspect.Dump(a, "empty", io.Discard), fault.ErrCorrupt, `object "empty"`)
	stats := env.Must(inspect.SegmentStats(a))
	env.Equal(t, "objects", len(stats.Objects), 0)
	env.Equal(t, "bytes are in use", stats.Used > 0, true)
}

// laterQueue is a version of the queue that this release does not know.
type laterQueue struct{ object.Kind }

func (laterQueue) Version() uint32 { return 1000 }

func TestObjectOfALaterReleaseIsListedButNotRead(t *testing.T) {
	a, _ := attachTwice(t)
	makeEmpty(t, a, laterQueue{queue.Kind})
	stats := env.Must(inspect.FullStats(a))
	env.Same(t, "objects", stats.Objects, []*inspect.Object{{Name: "empty", Kind: "queue", Bytes: stats.Used}})
	env.Is(t, inspect.Dump(a, "empty", io.Discard), fault.ErrVersion, "later release")
}

// lineWriter keeps each Write, and fails once it has its fill.
type lineWriter struct {
	lines []string
	room  int
}

var errFull = errors.New("the writer is full")

func (w *lineWriter) Write(b []byte) (int, error) {
	w.lines = append(w.lines, string(b))
	if len(w.lines) > w.room {
		return 0, errFull
	}
	return len(b), nil
}

func TestDumpWritesALineAtATimeUntilTheWriterFails(t *testing.T) {
	a, other := attachTwice(t)
	q, w := openQueue(t, a, 1, 2, 3), &lineWriter{room: 1}
	env.Equal(t, "error", inspect.Dump(other, "q", w), errFull)
	env.Same(t, "writes", w.lines, []string{`{"attempts":0,"state":"ready","failures":0,"value":1}` + "\n", `{"attempts":0,"state":"ready","failures":0,"value":2}` + "\n"})
	env.Equal(t, "length", env.Must(q.Untyped.Len()), 3)
	env.Is(t, inspect.Dump(other, "missing", w), fs.ErrNotExist, `"missing"`)
}
