//go:build !sim

package skiplist_test

// What the skip list shares with the list and the hash map is tested in package keyed.

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/casement/casement/internal/object"
	iskiplist "github.com/casement/casement/internal/structures/skiplist"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/skiplist"
)

// rig is a skip list of the keys from 0, each with itself as its value.
type rig struct {
	*skiplist.Map[int, int]
	*iskiplist.Probe
	s *segment.Segment
}

func newRig(t *testing.T, keys int) rig {
	s := testseg.New(t, 16*env.MiB)
	m := env.Must(skiplist.Open[int, int](s, "m"))
	for k := range keys {
		env.OK(t, m.Store(k, k))
	}
	return rig{m, iskiplist.NewProbe(object.Of(s), "m"), s}
}

// keysOnLevels returns the keys of the three lowest upper levels.
func (r rig) keysOnLevels() (keys [3][]int) {
	for i := range keys {
		for _, n := range r.Level(i + 1) {
			keys[i] = append(keys[i], r.KeyOf(n))
		}
	}
	return keys
}

func TestEachLevelHasAQuarterOfTheOneBelow(t *testing.T) {
	want := 40_000
	for _, keys := range newRig(t, want).keysOnLevels() {
		want /= 4
		if len(keys) < want*2/3 || len(keys) > want*3/2 {
			t.Errorf("a level has %d keys, not about %d", len(keys), want)
		}
	}
}

func TestReplacedAndMovedNodesKeepTheirLevels(t *testing.T) {
	const keys = 20_000
	r := newRig(t, keys)
	for k := range keys {
		if k%8 != 0 {
			env.OK(t, r.Delete(k))
		}
	}
	want := r.keysOnLevels()
	env.OK(t, env.Together(4, func(int) (err error) {
		for i := 0; i < keys/2 && err == nil; i++ {
			err = r.Store(8*rand.N(16), 0)
		}
		return err
	})())
	env.Same(t, "keys after replacement", r.keysOnLevels(), want)

	before := r.Level(1)
	env.OK(t, r.s.Trim())
	env.Equal(t, "tall nodes have moved", slices.Equal(r.Level(1), before), false)
	env.Same(t, "keys after compaction", r.keysOnLevels(), want)
	testseg.Rest(t, r.s)
}

func TestInspectionLeavesADeletionAsItIs(t *testing.T) {
	const keys = 1000
	r := newRig(t, keys)
	before := r.keysOnLevels()
	r.BeginDelete(before[1][0])
	env.Equal(t, "length", testseg.Rest(t, r.s).Objects[0].Len, keys-1)
	env.Same(t, "keys on the levels", r.keysOnLevels(), before)
	r.Probe.Close()
	env.Equal(t, "keys on level 2 afterwards", len(r.Level(2)), len(before[1])-1)
}

// Each damage is done where a search for a key must come.
func TestDamageEndsASearch(t *testing.T) {
	for name, spoil := range map[string]func(r rig, tall, next uint64){
		"a marked head":             func(r rig, _, _ uint64) { r.Word(0, 15).SetBits(iskiplist.Mark) },
		"a node that links itself":  func(r rig, tall, _ uint64) { r.Word(tall, 2).Store(tall) },
		"a marked one that does":    func(r rig, tall, _ uint64) { r.Word(tall, 2).Store(tall | iskiplist.Mark) },
		"a link backwards":          func(r rig, tall, _ uint64) { r.Word(tall, 1).Store(r.Level(1)[0]) },
		"a node that has left":      func(r rig, tall, _ uint64) { r.Word(tall, 2).Store(iskiplist.Left) },
		"marked only on level 1":    func(r rig, tall, _ uint64) { r.Word(tall, 1).SetBits(iskiplist.Mark) },
		"marked only in the chain":  func(r rig, tall, _ uint64) { r.Word(tall, 0).SetBits(iskiplist.Mark) },
		"no height":                 func(r rig, _, next uint64) { r.Word(next, -1).Store(0) },
		"a height beyond its value": func(r rig, _, next uint64) { r.Word(next, -1).Store(16) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2000)
			tall, next := r.heightThreeBeforeOne()
			key := r.KeyOf(next)
			spoil(r, tall, next)
			_, _, err := r.Load(key)
			env.Is(t, err, segment.ErrCorrupt, `skiplist "m"`)
		})
	}
}

// heightThreeBeforeOne returns two neighbours with those heights, which are not the first on any level.
func (r rig) heightThreeBeforeOne() (tall, next uint64) {
	for _, tall := range r.Level(2)[1:] {
		next := r.Word(tall, 0).Load()
		if r.Word(tall, -1).Load() == 3 && r.Word(next, -1).Load() == 1 {
			return tall, next
		}
	}
	panic("there are no such nodes")
}

func TestCheckFindsDamagedLevels(t *testing.T) {
	for mention, spoil := range map[string]func(r rig, tall, next uint64){
		"on level 2, and not on the one below": func(r rig, tall, _ uint64) { r.skip(tall, 1) },
		"on level 1, and not on the one below": func(r rig, tall, _ uint64) { r.skip(tall, 0) },
		"not one of its nodes of that height":  func(r rig, tall, next uint64) { r.Word(tall, 1).Store(next) },
		"cannot have a height of 17":           func(r rig, _, next uint64) { r.Word(next, -1).Store(17) },
	} {
		t.Run(mention, func(t *testing.T) {
			r := newRig(t, 2000)
			tall, next := r.heightThreeBeforeOne()
			spoil(r, tall, next)
			env.Is(t, r.s.Check(), segment.ErrCorrupt, `skiplist "m"`, mention)
		})
	}
}

// skip takes a node off one level.
func (r rig) skip(node uint64, level int) {
	nodes := r.Level(level)
	r.Word(nodes[slices.Index(nodes, node)-1], level).Store(r.Word(node, level).Load())
}

func TestCheckFindsALinkToAFreedNode(t *testing.T) {
	r := newRig(t, 2000)
	first := r.Level(1)[0]
	env.OK(t, errors.Join(r.Delete(r.KeyOf(first)), r.s.Recover()))
	r.Word(0, 1).Store(first)
	env.Is(t, r.s.Check(), segment.ErrCorrupt, "level 1 links")
}
