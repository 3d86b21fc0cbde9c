package segment_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/casement/casement/internal/object"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
)

// store is a list or a map of byte slices whose contents follow from their keys.
type store struct {
	keys interface {
		Store(int, []byte) error
		LoadAndDelete(int) ([]byte, bool, error)
		Range(func(int, []byte) bool) error
	}
	sizes map[int]int
	next  int
}

func newMapStore(s *segment.Segment, name string) *store {
	return &store{keys: env.Must(hashmap.Open[int, []byte](s, name)), sizes: map[int]int{}}
}

func newListStore(s *segment.Segment, name string) *store {
	return &store{keys: env.Must(list.Open[int, []byte](s, name)), sizes: map[int]int{}}
}

func newSkipListStore(s *segment.Segment, name string) *store {
	return &store{keys: env.Must(skiplist.Open[int, []byte](s, name)), sizes: map[int]int{}}
}

var pattern = env.Pattern(1, 9*env.MiB)

func valueOf(key, size int) []byte { return pattern[-key%4096:][:size] }

// fill stores values until one does not fit, and returns their number.
func (st *store) fill(t *testing.T, size func() int) (n int) {
	t.Helper()
	for ; ; n++ {
		st.next-- // which keeps a list's insertions at its head
		size := size()
		err := st.keys.Store(st.next, valueOf(st.next, size))
		if errors.Is(err, segment.ErrNoSpace) {
			return n
		}
		env.OK(t, err)
		st.sizes[st.next] = size
	}
}

func (st *store) deleteIf(t *testing.T, doomed func(key int) bool) {
	t.Helper()
	for key := st.next; key < 0; key++ {
		if _, ok := st.sizes[key]; ok && doomed(key) {
			_, _, err := st.keys.LoadAndDelete(key)
			env.OK(t, err)
			delete(st.sizes, key)
		}
	}
}

func (st *store) verify(t *testing.T) {
	t.Helper()
	seen := 0
	env.OK(t, st.keys.Range(func(key int, value []byte) bool {
		size, ok := st.sizes[key]
		if !ok || !bytes.Equal(value, valueOf(key, size)) {
			t.Fatalf("key %d has changed", key)
		}
		seen++
		return true
	}))
	env.Equal(t, "keys", seen, len(st.sizes))
}

func always(size int) func() int { return func() int { return size } }

// requireRoom verifies that values of one size fill three quarters of what is not in use.
func requireRoom(t *testing.T, s *segment.Segment, st *store, size int) {
	t.Helper()
	before := testseg.Rest(t, s)
	if before.Used > before.Size/2 {
		t.Fatalf("the history has left %d of %d bytes in use", before.Used, before.Size)
	}
	st.fill(t, always(size))
	after := testseg.Rest(t, s)
	share := float64(after.Used-before.Used) / float64(before.Size-before.Used)
	t.Logf("values of %d bytes filled %.0f%% of the rest", size, 100*share)
	if share < 0.75 {
		t.Errorf("values of %d bytes filled only %.0f%% of the rest", size, 100*share)
	}
}

func TestFreedMemoryServesAnySize(t *testing.T) {
	env.SkipUnderRace(t)
	ceiling := env.Scale(16, 8) * env.MiB
	largest := ceiling / 64
	const slowest = "tiny values and many buckets"
	histories := map[string]func(*testing.T, *store, *rand.Rand){
		"small values": func(t *testing.T, st *store, r *rand.Rand) {
			st.fill(t, always(100))
			st.deleteIf(t, func(int) bool { return r.IntN(5) > 0 })
		},
		slowest: func(t *testing.T, st *store, r *rand.Rand) {
			st.fill(t, always(8))
			st.deleteIf(t, func(int) bool { return r.IntN(5) > 0 })
		},
		"all sizes": func(t *testing.T, st *store, r *rand.Rand) {
			for range 3 {
				st.fill(t, func() int { return r.IntN(largest >> r.IntN(14)) })
				st.deleteIf(t, func(int) bool { return r.IntN(5) > 1 })
			}
		},
		"gaps too short for what is left": func(t *testing.T, st *store, _ *rand.Rand) {
			kept := largest * 5 / 8
			st.fill(t, func() int { return kept - -st.next%2*16*env.KiB })
			st.deleteIf(t, func(key int) bool { return key%2 != 0 || key < st.next*7/8 })
		},
	}
	for name, history := range histories {
		sizes := []int{1000, 20_000, largest*5/8 + 16*env.KiB, largest}
		if name == slowest {
			sizes = sizes[env.Scale(0, 3):]
		}
		for _, size := range sizes {
			t.Run(fmt.Sprint(name, "/", size), func(t *testing.T) {
				s := testseg.New(t, int64(ceiling))
				st := newMapStore(s, "m")
				history(t, st, rand.New(rand.NewPCG(1, uint64(size))))
				requireRoom(t, s, st, size)
				st.verify(t)
			})
		}
	}
}

func TestOneObjectMovesForAnother(t *testing.T) {
	for _, newStore := range []func(*segment.Segment, string) *store{newListStore, newSkipListStore} {
		s, r := testseg.New(t, 8*env.MiB), rand.New(rand.NewPCG(1, 2))
		sparse, other := newStore(s, "sparse"), newMapStore(s, "other")
		sparse.fill(t, always(1000))
		sparse.deleteIf(t, func(int) bool { return r.IntN(4) > 0 })
		requireRoom(t, s, other, 100*env.KiB)
		sparse.verify(t)
	}
}

// A store splits a leaf, lacks memory, and compacts, which merges leaves. That must not go on for ever.
func TestStoresInAFullSkipListEnd(t *testing.T) {
	for seed := range uint64(env.Scale(6, 2)) {
		s, r := testseg.New(t, env.MiB), rand.New(rand.NewPCG(seed+1, 0))
		env.Must(offptr.MakeSlice[byte](s, (600+r.IntN(200))*env.KiB))
		sorted, hashed := env.Must(skiplist.Open[int, []byte](s, "m")), env.Must(hashmap.Open[int, []byte](s, "h"))
		most, keys := 8+r.IntN(150), 500+r.IntN(8000)
		step := func(i int) error {
			switch key, n := r.IntN(keys), r.IntN(10); {
			case n < 5:
				return sorted.Store(key, pattern[:r.IntN(most)])
			case n < 6:
				return sorted.Store(keys+i, pattern[:r.IntN(most)])
			case n < 7:
				return hashed.Store(key%100, pattern[:r.IntN(3000)])
			case n < 8:
				return hashed.Delete(key % 100)
			default:
				return sorted.Delete(key)
			}
		}
		for i := range 8000 {
			if err := env.Go(func() error { return step(i) })(); !errors.Is(err, segment.ErrNoSpace) {
				env.OK(t, err)
			}
		}
		testseg.Rest(t, s)
	}
}

// Each push needs a row that only a compaction can make. The limit on one call's compactions must not add up over calls.
func TestEveryPushAndPublishMayCompact(t *testing.T) {
	const size, calls = 256 * env.KiB, 24
	opens := map[string]func(*segment.Segment) func([]byte) error{
		"queue": func(s *segment.Segment) func([]byte) error { return env.Must(queue.Open[[]byte](s, "q")).TryPush },
		"topic": func(s *segment.Segment) func([]byte) error {
			return env.Must(topic.Open[[]byte](s, "t", topic.WithRetention(2*size*calls))).Publish
		},
	}
	for kind, open := range opens {
		t.Run(kind, func(t *testing.T) {
			s := testseg.New(t, 16*env.MiB)
			st, add := newMapStore(s, "m"), open(s)
			st.fill(t, always(4000))
			st.deleteIf(t, func(key int) bool { return key%4 != 0 })
			for range calls {
				env.OK(t, add(pattern[:size]))
			}
			for _, o := range env.Must(s.Stats()).Objects {
				if o.Name != "m" {
					env.Equal(t, "messages", o.Len, calls)
				}
			}
		})
	}
}

// One compaction cannot gather the sixteenth that producers leave.
func TestAllocationInALargeSparseSegmentMovesLittle(t *testing.T) {
	s := testseg.New(t, 160*env.MiB)
	st, q := newMapStore(s, "m"), env.Must(queue.Open[[]byte](s, "q"))
	env.OK(t, q.TryPush(nil))
	st.fill(t, always(1000))
	st.deleteIf(t, func(key int) bool { return key%2 != 0 })
	h := object.Of(s).Segment.Heap
	for _, store := range []func([]byte) error{q.TryPush, func(v []byte) error { return st.keys.Store(0, v) }} {
		before := h.UsedPages()
		env.OK(t, store(pattern[:env.MiB]))
		if gained := int(before) - int(h.UsedPages()); gained > 256 {
			t.Errorf("it has freed %d pages besides the 65 that it needs", gained)
		}
	}
}

func TestCompactionDoesNotRepeatAnUpdate(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	st := newMapStore(s, "m")
	st.fill(t, always(100))
	st.deleteIf(t, func(key int) bool { return key%8 != 0 })
	highest, calls := st.next/8*8+8, 0
	env.Must(st.keys.(*hashmap.Map[int, []byte]).Update(highest, func(old []byte, _ bool) ([]byte, hashmap.Op) {
		calls++
		env.OK(t, s.Trim()) // which moves the neighbours
		return old, hashmap.Set
	}))
	env.Equal(t, "calls", calls, 1)
	st.verify(t)
}

func TestCallsGoOnDuringCompaction(t *testing.T) {
	const keys, writers = 2000, 3
	s := testseg.New(t, 4*env.MiB)
	counters := env.Must(hashmap.Open[int, [12]int](testseg.Attach(t, s), "counters"))
	env.Must(hashmap.Open[int, [12]int](s, "counters"))
	ballast, rounds := newMapStore(s, "ballast"), env.Scale(30, 5)
	for key := range keys {
		env.OK(t, counters.Store(key, [12]int{}))
	}
	writing := env.Together(writers, func(int) (err error) {
		for n := 0; n < rounds*keys && err == nil; {
			_, err = counters.Update(n%keys, func(old [12]int, _ bool) ([12]int, hashmap.Op) {
				old[0]++
				return old, hashmap.Set
			})
			if err == nil {
				n++
			} else if errors.Is(err, segment.ErrNoSpace) { // until the ballast is deleted
				err = nil
			}
		}
		return err
	})
	for round := range rounds {
		ballast.fill(t, always(96<<(round%3*4)))
		ballast.deleteIf(t, func(key int) bool { return key%16 != 0 || round%3 == 2 })
		env.OK(t, s.Trim())
	}
	env.OK(t, writing())
	ballast.verify(t)
	env.OK(t, counters.Range(func(_ int, v [12]int) bool {
		env.Equal(t, "count", v[0], writers*rounds)
		return true
	}))
}

func TestErrorTellsFragmentationFromFullness(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	var blocks []offptr.Slice[byte]
	for {
		block, err := offptr.MakeSlice[byte](s, 8200)
		if err != nil {
			env.Is(t, err, segment.ErrNoSpace, "8200 bytes needed", "a block of 16320", "free pages have 0 bytes")
			break
		}
		blocks = append(blocks, block)
	}
	for i := 10; i < 50; i += 2 {
		env.OK(t, offptr.FreeSlice(s, blocks[i]))
	}
	env.Is(t, env.Err(offptr.MakeSlice[byte](s, 20_000)), segment.ErrNoSpace, "free pages have 327680 bytes, at most 16384 in a row")
}

func TestErrorCountsTheGapsBelowTheUncommittedEnd(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	gap := env.Must(offptr.MakeSlice[byte](s, 6*env.MiB))
	env.Must(offptr.MakeSlice[byte](s, 6*env.MiB))
	env.OK(t, offptr.FreeSlice(s, gap))
	env.Is(t, env.Err(offptr.MakeSlice[byte](s, 7*env.MiB)), segment.ErrNoSpace, "free pages have 10141696 bytes, at most 6406144 in a row")
}

// The only long row of free pages reaches into the last thirty-second of the heap, where producers must not allocate.
func TestPushCompactsThoughTheLastPagesAreFree(t *testing.T) {
	const size, page, lastPages = 700 * env.KiB, 16 * env.KiB, 70
	s := testseg.New(t, 16*env.MiB)
	st, q := newMapStore(s, "m"), env.Must(queue.Open[[]byte](s, "q"))
	env.OK(t, q.TryPush(nil)) // a push into an empty queue may take the last pages
	st.fill(t, always(page-env.KiB))
	st.deleteIf(t, func(key int) bool { return key%2 != 0 || key <= st.next+lastPages })
	env.OK(t, q.TryPush(pattern[:size]))
	st.verify(t)
}
