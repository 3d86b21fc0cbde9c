//go:build !sim

package hashmap_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

func (m intMap) delete(from, to int) {
	for k := from; k < to; k++ {
		env.OK(m.t, m.Keyed.Delete(k))
	}
}

// requireShape checks that the cells and the pages are in proportion to so many keys.
func (m intMap) requireShape(keys int) {
	m.t.Helper()
	const slack = 64 // since the keys are counted only now and then
	cells, pages, _ := m.Index().Shape()
	least, most := keys/hashmap.KeysPerCell-slack, keys*hashmap.Sparseness/hashmap.KeysPerCell+slack
	// A cell that was split out of turn may have a page to itself.
	if cells < least || cells > most || pages > 2*most/hashmap.CellsPerPage+2 {
		m.t.Fatalf("%d keys have %d cells, in %d pages", keys, cells, pages)
	}
}

func TestCellsAndPagesFollowTheKeys(t *testing.T) {
	m, had := open(t, testseg.New(t, 64*env.MiB)), 0
	for _, keys := range []int{10, 1000, env.Scale(100_000, 30_000), 5000, 20_000, 100, 0, 3000} {
		m.store(had, keys)
		m.delete(keys, had)
		m.requireShape(keys)
		m.verify(keys)
		had = keys
	}
	m.remove()
}

func TestAnEmptiedMapGivesItsMemoryBack(t *testing.T) {
	for name, keys := range map[string]int{"Delete": env.Scale(200_000, 30_000), "Clear": env.Scale(1_000_000, 30_000)} {
		t.Run(name, func(t *testing.T) {
			m := open(t, testseg.New(t, 256*env.MiB))
			m.store(0, keys)
			if name == "Clear" {
				env.OK(t, m.Keyed.Untyped.Clear())
			} else {
				m.delete(0, keys)
			}
			m.requireShape(0)
			if used := testseg.Rest(t, m.s).Used; used > 32*env.KiB {
				t.Errorf("%d bytes are in use", used)
			}
			env.OK(t, m.s.Trim())
			if committed := testseg.Committed(m.s); committed > env.MiB {
				t.Errorf("%d bytes are committed", committed)
			}
			m.remove()
		})
	}
}

func TestAMapThatManyEmptyAtOnceLosesItsCells(t *testing.T) {
	const goroutines = 16
	m, keys := open(t, testseg.New(t, 64*env.MiB)), env.Scale(200_000, 30_000)
	m.store(0, keys)
	env.OK(t, env.Together(goroutines, func(first int) (err error) {
		for k := first; k < keys && err == nil; k += goroutines {
			err = m.Keyed.Delete(k)
		}
		return err
	})())
	if cells, _, _ := m.Index().Shape(); cells > keys/100 {
		t.Errorf("%d cells are left", cells)
	}
}

func TestANewMapGetsItsCellsInASegmentThatWasFull(t *testing.T) {
	s := testseg.New(t, int64(env.Scale(4, 2))*env.MiB)
	old, m, n := env.Must(hashmap.Open[int, int](object.Of(s), "old", keyed.Options{})), open(t, s), 0
	for old.Keyed.Store(n, n) == nil {
		n++
	}
	for k := range n {
		if k%10 != 0 {
			env.OK(t, old.Keyed.Delete(k))
		}
	}
	m.store(0, n/2)
	m.requireShape(n / 2)
	m.verify(n / 2)
}

func TestAFullLeafIsSplitOutOfTurn(t *testing.T) {
	const sharedBits = 12
	m := open(t, testseg.New(t, 4*env.MiB))
	var crowd []int
	for k := -1; len(crowd) < 5*leaves.Capacity; k-- {
		if m.Index().Hash(binary.LittleEndian.AppendUint64(nil, uint64(k)))>>(64-sharedBits) == 0xabc {
			crowd = append(crowd, k)
			env.OK(t, m.Keyed.Store(k, -k))
		}
	}
	if _, _, deepest := m.Index().Shape(); deepest <= sharedBits {
		t.Fatalf("the deepest cell has depth %d", deepest)
	}
	m.store(0, 40_000) // growth passes those cells, and shrinking finds them crowded
	m.delete(0, 40_000)
	env.Equal(t, "length", testseg.Rest(t, m.s).Objects[0].Len, len(crowd))
	for _, k := range crowd {
		v, _, err := m.Keyed.LoadAndDelete(k)
		env.OK(t, err)
		env.Equal(t, "value", v, -k)
	}
	m.verify(0)
	m.requireShape(0)
	m.remove()
}

func TestKeysWithOneHash(t *testing.T) {
	t.Run("in the leaf", func(t *testing.T) { testOneHash(t, func(a, b uint64) [4]uint64 { return [4]uint64{a, b} }) })
	t.Run("outside it", func(t *testing.T) { testOneHash(t, func(a, b uint64) [25]uint64 { return [25]uint64{a, b} }) })
}

func testOneHash[K comparable](t *testing.T, makeKey func(first, second uint64) K) {
	s := testseg.New(t, 4*env.MiB)
	m := env.Must(hashmap.Open[K, int](object.Of(s), "m", keyed.Options{}))
	// XXH3 multiplies a key's second word by zero if the first is this.
	const firstOfSecret = 0xbe4ba423396cfeb8
	key := func(i int) K { return makeKey(firstOfSecret+m.Index().Seed(), uint64(i)*0x9e3779b97f4a7c15) }
	var want, seen []int
	for i := range leaves.Capacity {
		env.OK(t, m.Keyed.Store(key(i), i))
		want = append(want, i)
	}
	// No split can part them, though the attempts reach the deepest level of the page table.
	env.Is(t, m.Keyed.Store(key(-1), -1), fault.ErrNoSpace, "limit")
	testseg.Rest(t, s)

	env.OK(t, m.Keyed.Range(nil, func(k K, v int) bool { // which loses its place at each key
		env.Equal(t, "key", k, key(v))
		seen = append(seen, v)
		return m.Keyed.Store(k, v) == nil && len(seen) <= len(want)
	}))
	slices.Sort(seen)
	env.Same(t, "values", seen, want)
	for i := range leaves.Capacity {
		v, _, err := m.Load(key(i))
		env.OK(t, errors.Join(err, m.Keyed.Delete(key(i))))
		env.Equal(t, "value and length", [2]int{v, env.Must(m.Keyed.Untyped.Len())}, [2]int{i, leaves.Capacity - 1 - i})
	}
	env.OK(t, errors.Join(m.Keyed.Untyped.Close(), object.Of(s).Remove(hashmap.Kind, "m")))
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}
