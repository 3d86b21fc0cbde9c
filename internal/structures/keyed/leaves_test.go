package keyed_test

// What the two maps must get right because several entries share a leaf.

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/skiplist"
)

func TestLeaves(t *testing.T) {
	t.Run("map", mapKind.runOnLeaves)
	t.Run("skiplist", skipListKind.runOnLeaves)
}

func (k kind[Op]) runOnLeaves(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *segment.Segment){
		"every size": k.everySize, "common prefixes": k.commonPrefixes, "longest keys": k.longestKeys,
		"update beside changes": k.updateBesideChanges, "update beside compaction": k.updateBesideCompaction,
		"range while it reshapes": k.rangeWhileItReshapes, "hundreds of goroutines": k.hundredsOfGoroutines,
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 512*env.MiB)
			test(t, s)
			testseg.Rest(t, s)
		})
	}
}

// requireContents checks by each way of reading that a map has just these entries.
func (k kind[Op]) requireContents(t *testing.T, h env.Keyed[string, string, Op], want map[string]string) {
	t.Helper()
	var seen []string
	env.OK(t, h.Range(func(key, v string) bool {
		loaded, found, err := h.Load(key)
		if !found || err != nil || v != want[key] || loaded != v {
			t.Fatalf("a key of %d bytes has %d and then %d bytes, not %d: %v", len(key), len(v), len(loaded), len(want[key]), err)
		}
		seen = append(seen, key)
		return true
	}))
	if k.name == "map" {
		slices.Sort(seen)
	}
	env.Equal(t, "Range saw the keys", slices.Equal(seen, slices.Sorted(maps.Keys(want))), true)
	env.Equal(t, "length", env.Must(h.Len()), len(want))
}

// storeAndDelete stores the keys and deletes them again, each in a random order.
func (k kind[Op]) storeAndDelete(t *testing.T, s *segment.Segment, keys []string) {
	h, want, random := env.Must(k.strings(s, "t")), map[string]string{}, rand.New(rand.NewPCG(1, 1))
	for _, i := range random.Perm(len(keys)) {
		want[keys[i]] = fmt.Sprint(i)
		env.OK(t, h.Store(keys[i], want[keys[i]]))
	}
	for n, i := range random.Perm(len(keys)) {
		if n == 0 || n == len(keys)*3/4 {
			k.requireContents(t, h, want)
			testseg.Rest(t, s)
		}
		v, _, err := h.LoadAndDelete(keys[i])
		env.OK(t, err)
		env.Equal(t, "value", v, want[keys[i]])
		delete(want, keys[i])
	}
	if used := testseg.Rest(t, s).Used; used > 16*env.KiB {
		t.Errorf("%d bytes are still in use", used)
	}
}

// As their sizes pass some bounds, first the value and then the key leave the leaf.
func (k kind[Op]) everySize(t *testing.T, s *segment.Segment) {
	const most = 270 // beyond what a byte can count
	h, want := env.Must(k.strings(s, "t")), map[string]string{}
	for round := 0; round < most; round += env.Scale(3, 17) {
		for keySize := range most {
			key := string(env.Pattern(uint64(keySize), keySize))
			want[key] = string(env.Pattern(uint64(round), (round+keySize)%most))
			env.OK(t, h.Store(key, want[key]))
		}
		k.requireContents(t, h, want)
	}
}

func (k kind[Op]) commonPrefixes(t *testing.T, s *segment.Segment) {
	var keys []string
	for _, size := range []int{0, 7, 8, 9, 150, 1000, 7000} {
		for i := range env.Scale(600, 100) {
			// Some differ only in their zeros at the end, and some only long after they have parted from the rest.
			keys = append(keys, fmt.Sprint(strings.Repeat("p", size), "/", i/30, "--------", i/3, strings.Repeat("\x00", i%3)))
		}
	}
	k.storeAndDelete(t, s, keys)
}

// There are enough for a split, whose fence is as long as they are.
func (k kind[Op]) longestKeys(t *testing.T, s *segment.Segment) {
	long := strings.Repeat("k", env.Scale(16*env.MiB-1, env.MiB))
	keys := []string{"", long, long[1:], long[2:], long[1:] + "l"}
	for i := range 9 {
		keys = append(keys, fmt.Sprint("a", i), fmt.Sprint("z", i))
	}
	k.storeAndDelete(t, s, keys)
}

func (k kind[Op]) updateBesideChanges(t *testing.T, s *segment.Segment) {
	h, other := env.Must(k.strings(s, "t")), env.Must(k.strings(testseg.Attach(t, s), "t"))
	// Each call of this splits the key's leaf, or merges it.
	isCrowded := false
	changeNeighbours := func() {
		isCrowded = !isCrowded
		for i := range 200 {
			if key := fmt.Sprint(i, "th"); isCrowded {
				env.OK(t, other.Store(key, ""))
			} else {
				env.OK(t, other.Delete(key))
			}
		}
	}
	for _, size := range []int{1, 1000, 10_000} {
		for _, op := range []Op{env.OpSet, env.OpSet, env.OpDelete} { // an insertion, a replacement and a deletion
			calls, want := 0, strings.Repeat("v", size*int(env.OpDelete-op))
			env.Must(h.Update("5", func(string, bool) (string, Op) {
				if calls++; calls == 1 {
					changeNeighbours()
				}
				return want, op
			}))
			env.Equal(t, "calls", calls, 1)
			v, _, _ := other.Load("5")
			env.Equal(t, "value", v, want)
		}
	}
}

func (k kind[Op]) updateBesideCompaction(t *testing.T, s *segment.Segment) {
	h := env.Must(k.strings(s, "t"))
	for _, size := range []int{40, 600} {
		keys, value := env.MiB/size, strings.Repeat("v", size)
		for i := range keys {
			env.OK(t, h.Store(fmt.Sprint(i), value))
		}
		for i := range keys {
			if i%50 != 0 {
				env.OK(t, h.Delete(fmt.Sprint(i)))
			}
		}
		// Compaction comes while each of these is between its reading and its writing.
		calls, before := 0, testseg.Committed(s)
		var nest func(i int)
		nest = func(i int) {
			if i >= keys {
				env.OK(t, s.Trim())
				return
			}
			env.Must(h.Update(fmt.Sprint(i), func(old string, _ bool) (string, Op) {
				if calls++; calls == i/(keys/500*50)+1 {
					nest(i + keys/500*50)
				}
				return old + "!", env.OpSet
			}))
			v, _, _ := h.Load(fmt.Sprint(i))
			env.Equal(t, "value", v, value+"!")
		}
		nest(0)
		env.Equal(t, "calls", calls, (keys-1)/(keys/500*50)+1)
		env.Equal(t, "compaction has freed pages", testseg.Committed(s) < before, true)
		env.OK(t, h.Clear())
	}
}

func (k kind[Op]) rangeWhileItReshapes(t *testing.T, s *segment.Segment) {
	const stable, spacing = 60, 200
	h := env.Must(k.ints(s, "t"))
	ranges := map[int]func(func(int, int) bool) error{0: h.Range}
	if ordered, ok := any(h).(*skiplist.Map[int, int]); ok {
		ranges = map[int]func(func(int, int) bool) error{1: h.Range, -1: ordered.ReverseRange}
	}
	for direction, rangeOver := range ranges {
		want, seen, last := map[int]int{}, map[int]bool{}, -direction*stable*spacing
		store := func(key int) {
			want[key]++
			env.OK(t, h.Store(key, want[key]))
		}
		for i := range stable {
			store(i * spacing)
		}
		visits := 0
		env.OK(t, rangeOver(func(key, v int) bool {
			if seen[key] || v != want[key] || (key-last)*direction < 0 {
				t.Fatalf("after %d came %d, with %d for %d; seen before: %t", last, key, v, want[key], seen[key])
			}
			seen[key], last = true, key
			if key%spacing != 0 {
				return true
			}
			// The map grows twenty times as large, or shrinks again, on both sides of the key.
			visits++
			for other := 0; other < stable*spacing; other += 10 {
				if visits%2 == 1 || other%spacing == 0 {
					store(other)
				} else {
					delete(want, other)
					env.OK(t, h.Delete(other))
				}
			}
			return true
		}))
		env.Equal(t, "keys that stayed and were seen", visits, stable)
		env.OK(t, h.Clear())
	}
}

// The counters' leaves are split and merged all the while, by the keys that come and go between them.
func (k kind[Op]) hundredsOfGoroutines(t *testing.T, s *segment.Segment) {
	const goroutines, counters, passing = 300, 10, 30
	handles, rounds := k.both(t, s), env.Scale(8, 1)
	env.OK(t, env.Together(goroutines, func(id int) (err error) {
		h := handles[id%2]
		for n := 0; n < 2*passing*rounds && err == nil; n++ {
			own := n%passing*1000 + 1 + id
			if n/passing%2 == 0 {
				err = h.Store(own, id)
			} else if v, found, _ := h.LoadAndDelete(own); !found || v != id {
				return fmt.Errorf("key %d has %d, found: %t", own, v, found)
			}
			err = errors.Join(err, env.Err(h.Update(n%counters*1000, func(old int, _ bool) (int, Op) { return old + 1, env.OpSet })))
		}
		return err
	})())
	for i := range counters {
		v, _, _ := handles[0].Load(i * 1000)
		env.Equal(t, "count", v, goroutines*2*passing*rounds/counters)
	}
	env.Equal(t, "length", env.Must(handles[0].Len()), counters)
}
