package casement_test

import (
	"io/fs"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
)

func TestWhatIsClosedMatchesErrClosed(t *testing.T) {
	s := env.Must(segment.InMemory(16 << 20))
	q, news := env.Must(queue.Open[int](s, "queue")), env.Must(topic.Open[int](s, "topic"))
	m, l := env.Must(hashmap.Open[int, int](s, "map")), env.Must(list.Open[int, int](s, "list"))
	sorted, c := env.Must(skiplist.Open[int, int](s, "skiplist")), env.Must(cache.Open[int, int](s, "cache", 1<<20))
	d := env.Must(offptr.OpenDomain(s, "domain", func(*offptr.Guard[int], offptr.Ptr[int]) bool { return false }))
	semaphore, subscription := env.Must(sync.OpenSemaphore(s, "semaphore", 1)), env.Must(news.Resume("reader", topic.Oldest))
	env.OK(t, q.TryPush(1))
	delivery, permit := env.Must(q.TryReceive()), env.Must(semaphore.TryAcquire())

	for _, thing := range []struct {
		name       string
		close, use func() error
	}{
		{"queue", q.Close, delivery.Ack},
		{"subscription", subscription.Close, subscription.Commit},
		{"topic", news.Close, news.CloseSend},
		{"map", m.Close, m.Clear},
		{"list", l.Close, l.Clear},
		{"skip list", sorted.Close, sorted.Clear},
		{"cache", c.Close, c.Clear},
		{"domain", d.Close, func() error { return d.Do(nil) }},
		{"semaphore", semaphore.Close, permit.Release},
		{"segment", s.Close, s.Check},
	} {
		t.Run(thing.name, func(t *testing.T) {
			env.OK(t, thing.close())
			for _, err := range []error{thing.use(), thing.close()} {
				env.Is(t, err, segment.ErrClosed)
				env.Is(t, err, fs.ErrClosed)
			}
		})
	}
}
