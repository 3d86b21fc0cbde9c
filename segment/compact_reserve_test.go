package segment_test

import (
	"fmt"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

const manyLists = 301

// interleave fills a segment with the keys of many lists, in turn, and deletes half of them.
func interleave(t *testing.T, s *segment.Segment) (lists []*list.List[int, []byte]) {
	const n = manyLists
	for i := range n {
		lists = append(lists, env.Must(list.Open[int, []byte](s, fmt.Sprint("list ", i))))
	}
	keys := 0
	for lists[keys%n].Store(-keys, nil) == nil {
		keys++
	}
	testseg.Fill(t, s)
	for key := keys - 1; key >= 0; key-- {
		if key%2 != 0 {
			_, _, err := lists[key%n].LoadAndDelete(-key)
			env.OK(t, err)
		}
	}
	return lists
}

// inCallbacks runs f during a call on each of the lists.
func inCallbacks(t *testing.T, lists []*list.List[int, []byte], f func()) {
	if len(lists) == 0 {
		f()
		return
	}
	env.OK(t, lists[0].Range(func(int, []byte) bool {
		inCallbacks(t, lists[1:], f)
		return false
	}))
}

// There are more objects than the reserve has blocks.
func TestCompactionOfManyObjectsLeavesTheReserve(t *testing.T) {
	env.SkipUnderRace(t)
	for name, busy := range map[string]int{"idle": 0, "busy": manyLists} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 4*env.MiB)
			q, other := env.Must(queue.Open[int](s, "q")), newMapStore(s, "other")
			env.OK(t, q.TryPush(1))
			lists := interleave(t, s)
			inCallbacks(t, lists[:busy], func() { other.fill(t, always(20_000)) })
			if busy == 0 && len(other.sizes) < 20 {
				t.Errorf("compaction made room for only %d values", len(other.sizes))
			}

			testseg.Fill(t, s)
			consumer, err := queue.Open[int](testseg.Attach(t, s), "q")
			env.OK(t, err)
			env.OK(t, env.Err(consumer.Receive(env.Context(t))))
		})
	}
}
