package segment_test

import (
	"errors"
	"sync/atomic"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

// Loose blocks have taken all the memory for guards, so the goroutines must share a few.
func TestDeletingAlwaysWorksInAFullMap(t *testing.T) {
	const goroutines = 200
	s := testseg.New(t, 2*env.MiB)
	m := env.Must(hashmap.Open[int, []byte](s, "m"))
	(&store{keys: m, sizes: map[int]int{}}).fill(t, always(100))
	testseg.Fill(t, s)
	var next, deleted atomic.Int64
	remove := func(key int) error {
		_, found, err := m.LoadAndDelete(key)
		if found {
			deleted.Add(1)
		}
		return err
	}
	env.OK(t, env.Together(goroutines, func(i int) (err error) {
		for n := 0; n < 20 && err == nil; n++ {
			err = m.Store(int(next.Add(1)), pattern[:100])
			if !errors.Is(err, segment.ErrNoSpace) {
				continue
			}
			var nested error
			switch oldest := -int(next.Load()); i % 3 {
			case 0:
				err = remove(oldest)
			case 1:
				err = m.Range(func(key int, _ []byte) bool {
					nested = remove(key)
					return false
				})
			default:
				_, err = m.Update(0, func([]byte, bool) ([]byte, hashmap.Op) {
					nested = remove(oldest)
					return nil, hashmap.Delete
				})
			}
			err = errors.Join(err, nested)
		}
		return err
	})())
	if deleted.Load() == 0 {
		t.Error("the map was never full")
	}
	testseg.Rest(t, s)
}

// Callbacks nest more deeply than there are guards, so each takes away its caller's.
func TestCallbacksShareGuardsInAFullSegment(t *testing.T) {
	const keys, depth = 50, 8
	s := testseg.New(t, env.MiB)
	l := env.Must(list.Open[int, int](s, "l"))
	for key := range keys + depth {
		env.OK(t, l.Store(key, key))
	}
	testseg.Fill(t, s)
	var nest func(level int)
	calls := 0
	nest = func(level int) {
		if level == depth {
			return
		}
		env.Must(l.Update(keys+level, func(int, bool) (int, list.Op) {
			calls++
			nest(level + 1)
			return 0, list.Delete
		}))
	}
	next := 0
	env.OK(t, l.Range(func(key, _ int) bool {
		env.Equal(t, "key", key, next)
		next++
		nest(0)
		return true
	}))
	env.Equal(t, "keys seen, calls and keys left", [3]int{next, calls, env.Must(l.Len())}, [3]int{keys, keys * depth, keys})
}

func TestManyHandlesShareFewGuards(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	var maps []*hashmap.Map[int, int]
	var queues []*queue.Queue[int]
	for i := range env.Scale(30_000, 3000) {
		maps = append(maps, env.Must(hashmap.Open[int, int](s, "m")))
		env.OK(t, maps[i].Store(0, i))
		if i%10 == 0 {
			queues = append(queues, env.Must(queue.Open[int](s, "q")))
		}
	}
	for i, q := range queues { // each must wake up
		env.OK(t, q.TryPush(i))
		d := env.Must(queues[len(queues)-1-i].TryReceive())
		env.Equal(t, "message", d.Value(), i)
		env.OK(t, d.Ack())
	}
	for _, o := range testseg.Rest(t, s).Objects {
		if o.Bytes > 200*env.KiB {
			t.Errorf("%s has %d bytes", o.Name, o.Bytes)
		}
	}

	for _, m := range maps[1:] {
		env.OK(t, m.Close())
	}
	env.Is(t, hashmap.Remove(testseg.Attach(t, s), "m"), segment.ErrBusy) // the dormant one has it open
	v, _, err := maps[0].Load(0)
	env.OK(t, errors.Join(err, maps[0].Close(), hashmap.Remove(s, "m")))
	env.Equal(t, "value", v, len(maps)-1)
	testseg.Rest(t, s)
}
