//go:build !sim

package skiplist_test

// What the ordered map shares with the hash map is tested in package keyed.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/structures/skiplist"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

type tree struct {
	*skiplist.Typed[int, int]
	t *testing.T
	s *segment.Segment
}

func newTree(t *testing.T, size int64, keys []int) tree {
	s := testseg.New(t, size)
	m := tree{env.Must(skiplist.Open[int, int](object.Of(s), "m", keyed.Options{})), t, s}
	for _, k := range keys {
		env.OK(t, m.Keyed.Store(k, -k))
	}
	return m
}

func rising(n int) []int {
	keys := make([]int, n)
	for i := range keys {
		keys[i] = i
	}
	return keys
}

func falling(n int) []int {
	keys := rising(n)
	slices.Reverse(keys)
	return keys
}

func shuffled(n int) []int { return rand.New(rand.NewPCG(1, uint64(n))).Perm(n) }

func (m tree) height() int { return m.Top().Load().Depth() }

// requireShape checks that the tree has so many keys, and on average at least so many in a leaf.
func (m tree) requireShape(keys, perLeaf, greatestHeight int) {
	m.t.Helper()
	env.Equal(m.t, "length", testseg.Rest(m.t, m.s).Objects[0].Len, keys)
	if n := m.Leaves(m.Top()); n > keys/perLeaf+1 || m.height() > greatestHeight {
		m.t.Fatalf("%d keys have %d leaves, in a tree of height %d", keys, n, m.height())
	}
}

func TestTheTreeFollowsTheKeys(t *testing.T) {
	n := env.Scale(40_000, 8000)
	for name, c := range map[string]struct {
		stored, deleted []int
		perLeaf         int
	}{
		"a queue":    {rising(n), rising(n), skiplist.LeafEntries},
		"a stack":    {rising(n), falling(n), skiplist.LeafEntries},
		"from above": {falling(n), shuffled(n), skiplist.LeafEntries / 2},
		"at random":  {shuffled(n), shuffled(n + 1), skiplist.LeafEntries / 2},
	} {
		t.Run(name, func(t *testing.T) {
			m := newTree(t, 16*env.MiB, c.stored)
			m.requireShape(n, c.perLeaf, 4)
			left := n
			for _, k := range c.deleted {
				_, found, err := m.Keyed.LoadAndDelete(k)
				env.OK(t, err)
				if !found {
					continue
				}
				left--
				if height, isDue := map[int]int{n / 10: 4, 40: 2, 0: 1}[left]; isDue {
					m.requireShape(left, skiplist.LeafEntries/4, height)
				}
			}
			env.OK(t, errors.Join(m.Keyed.Untyped.Close(), object.Of(m.s).Remove(skiplist.Kind, "m")))
			env.Equal(t, "bytes in use", testseg.Rest(t, m.s).Used, 0)
		})
	}
}

func TestAClearedTreeGivesItsMemoryBack(t *testing.T) {
	m := newTree(t, 256*env.MiB, rising(env.Scale(1_000_000, 30_000)))
	env.OK(t, m.Keyed.Untyped.Clear())
	m.requireShape(0, 1, 1)
	if used := testseg.Rest(t, m.s).Used; used > 4*env.KiB {
		t.Errorf("%d bytes are in use", used)
	}
	env.OK(t, m.s.Trim())
	if committed := testseg.Committed(m.s); committed > env.MiB {
		t.Errorf("%d bytes are committed", committed)
	}
}

// A merge needs memory, and a deletion may not.
func TestATreeThatIsDrainedInAFullSegmentGetsLower(t *testing.T) {
	const keys = 20_000
	m := newTree(t, 2*env.MiB, shuffled(keys))
	testseg.Fill(t, m.s)
	for k := range keys {
		env.Equal(t, "the least", env.Must(m.PopMin()), skiplist.Entry[int, int]{Key: k, Value: -k, OK: true})
	}
	env.OK(t, m.s.Trim())
	m.requireShape(0, 1, 1)
}

func TestFormatOfANode(t *testing.T) {
	a := object.Of(testseg.New(t, env.MiB))
	m := env.Must(skiplist.Open[string, int](a, "m", keyed.Options{}))
	for i := 0; m.Leaves(m.Top()) < 3; i++ { // each full leaf stays as it is, so the fences are keys 22 and 44
		env.OK(t, m.Keyed.Store(fmt.Sprintf("a prefix %02d", i), 0))
	}
	cells, le := m.Node(m.Top()).Cells, binary.LittleEndian
	want := []byte("\x03\x03\x00\x00\x09\x00\x00\x00a prefix ")
	want = append(want, make([]byte, 7)...)
	for _, word := range []uint64{0, 0x3232 << 48, 0x3434 << 48, uint64(cells[0].Load()), uint64(cells[1].Load()), uint64(cells[2].Load())} {
		want = le.AppendUint64(want, word)
	}
	want = append(le.AppendUint32(le.AppendUint32(le.AppendUint32(want, 0), 11), 22), "a prefix 22a prefix 44"...)
	got := bytes.Clone(a.Segment.Mem.Bytes(m.Top().Load().Block().Offset()+8, shm.Size(len(want))))
	clear(got[2:4]) // the padding may be anything
	clear(got[17:24])
	env.Same(t, "the node after its offptr.Block", got, want)
	env.Equal(t, "its word", m.Top().Load(), leaves.MakeWord(2, 1, m.Top().Load().Block()))
}

func TestDamageIsFound(t *testing.T) {
	// Each damages the second of the lowest nodes.
	word := func(change func(leaves.Word) leaves.Word) func(skiplist.Node) {
		return func(n skiplist.Node) { n.Cells[0].Store(change(n.Cells[0].Load())) }
	}
	for name, c := range map[string]struct {
		damage     func(skiplist.Node)
		mention    string
		stopsCalls bool // or else only Check need see it
	}{
		"a node's kind":  {func(n skiplist.Node) { n.Header[8]++ }, "no node", true},
		"no children":    {func(n skiplist.Node) { n.Header[9] = 0 }, "no node", true},
		"too many":       {func(n skiplist.Node) { n.Header[9] = skiplist.Fanout + 1 }, "no node", true},
		"a long prefix":  {func(n skiplist.Node) { n.Header[15] = 1 }, "", true},
		"a height":       {word(func(w leaves.Word) leaves.Word { return w.AtDepth(2) }), "height", true},
		"vacant":         {word(func(leaves.Word) leaves.Word { return leaves.Vacant }), "height", true},
		"gone":           {word(func(leaves.Word) leaves.Word { return leaves.Gone }), "is gone", true},
		"staged":         {word(func(w leaves.Word) leaves.Word { return w | offptr.Staged }), "", true},
		"a head":         {func(n skiplist.Node) { n.Heads[2]++ }, "fences", false},
		"a fence":        {func(n skiplist.Node) { n.Fences[2][0] = 0 }, "fences", false},
		"its own fence":  {func(n skiplist.Node) { n.Fences[0][0]++ }, "wrong place", false},
		"a leaf's place": {func(n skiplist.Node) { n.Cells[1].Store(n.Cells[2].Load()) }, "beyond its fences", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := newTree(t, env.MiB, rising(2*skiplist.Fanout*skiplist.LeafEntries))
			env.Equal(t, "height", m.height(), 3)
			c.damage(m.Node(&m.Node(m.Top()).Cells[1]))
			env.Is(t, m.s.Check(), fault.ErrCorrupt, `skiplist "m"`, c.mention)
			if c.stopsCalls {
				all := func(int, int) bool { return true }
				k := m.Keyed
				for _, err := range []error{env.Err(k.Untyped.Len()), k.Range(nil, all), k.ReverseRange(nil, all), k.Untyped.Clear()} {
					env.Is(t, err, fault.ErrCorrupt, `skiplist "m"`)
				}
			}
		})
	}
}

// The first node's last cell has no neighbour to merge with, since the next node is full of empty leaves.
func TestMinMergesABacklogOfEmptyLeaves(t *testing.T) {
	const perNode = skiplist.Fanout * skiplist.LeafEntries
	m := newTree(t, 4*env.MiB, shuffled(10*perNode))
	before := m.Leaves(m.Top())
	for k := range 9 * perNode {
		m.ForbidMerges(true)
		env.OK(t, m.Keyed.Delete(k))
	}
	m.ForbidMerges(false)
	if left := m.Leaves(m.Top()); left < before*3/4 {
		t.Fatalf("%d of %d leaves are left, though merges were forbidden", left, before)
	}
	env.Equal(t, "the least key", env.Must(m.End(leaves.Up)).Key, 9*perNode)
	if left := m.Leaves(m.Top()); left > before/4 {
		t.Fatalf("%d of %d leaves are left", left, before)
	}
}
