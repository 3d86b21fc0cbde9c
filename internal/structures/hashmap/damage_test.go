//go:build !sim

package hashmap_test

import (
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/leaves"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

// crowdedCell returns a cell from a number on that has several entries.
func crowdedCell(x *hashmap.Index, number uint64) *leaves.Cell {
	for x.Cell(number).Load().Live().Count() < 2 {
		number++
	}
	return x.Cell(number)
}

func TestDamageIsFound(t *testing.T) {
	const keys = 2 * hashmap.CellsPerPage * hashmap.KeysPerCell
	word := func(change func(leaves.Word) leaves.Word) func(*hashmap.Index) {
		return func(x *hashmap.Index) {
			cell := crowdedCell(x, 100)
			cell.Store(change(cell.Load()))
		}
	}
	leafByte := func(at shm.Offset) func(*hashmap.Index) {
		return func(x *hashmap.Index) { x.Mem.Bytes(crowdedCell(x, 100).Load().Block().Offset()+at, 1)[0] ^= 0x40 }
	}
	for name, c := range map[string]struct {
		damage     func(*hashmap.Index)
		mention    string
		stopsCalls bool // or else only Check need see it
	}{
		"no depth":      {word(func(w leaves.Word) leaves.Word { return w.AtDepth(0) }), "impossible word", true},
		"too shallow":   {word(func(w leaves.Word) leaves.Word { return w.AtDepth(2) }), "impossible word", true},
		"too deep":      {word(func(w leaves.Word) leaves.Word { return w.AtDepth(20) }), "hash", true},
		"vacant":        {word(func(leaves.Word) leaves.Word { return leaves.Vacant }), "no cell has", true},
		"gone":          {word(func(leaves.Word) leaves.Word { return leaves.Gone }), "no cell has", true},
		"staged":        {word(func(w leaves.Word) leaves.Word { return w | offptr.Staged }), "", true},
		"a further bit": {word(func(w leaves.Word) leaves.Word { return w | leaves.MakeWord(0, 1<<21, 0) }), "no leaf with the entries", false},
		"a leaf's kind": {leafByte(8), "no leaf", false},
		"a tag":         {leafByte(10), "does not match its hash", false},
		"two leaves swapped": {func(x *hashmap.Index) {
			a, b := crowdedCell(x, 100), crowdedCell(x, 200)
			first, second := a.Load(), b.Load()
			a.Store(second.AtDepth(first.Depth()))
			b.Store(first.AtDepth(second.Depth()))
		}, "does not match its hash", false},
		"a page's link": {func(x *hashmap.Index) { x.PageLink(1).Store(x.PageLink(1).Load().AtDepth(3)) }, "link to page 1", true},
		"a page's number": {func(x *hashmap.Index) {
			shm.At[hashmap.PageHeader](x.Mem, x.PageLink(1).Load().Block().Offset()).Number++
		}, "wrong place", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := open(t, testseg.New(t, env.MiB))
			m.store(0, keys)
			c.damage(m.Index())
			env.Is(t, m.s.Check(), fault.ErrCorrupt, `map "m"`, c.mention)
			if c.stopsCalls {
				env.Is(t, env.Err(m.Keyed.Untyped.Len()), fault.ErrCorrupt, `map "m"`)
				env.Is(t, m.Keyed.Range(nil, func(int, int) bool { return true }), fault.ErrCorrupt)
			}
		})
	}
}

// Merging a billion cells that do not exist would take minutes.
func TestShrinkingPassesOverACountThatIsFarTooHigh(t *testing.T) {
	m := open(t, testseg.New(t, env.MiB))
	m.store(0, 100)
	m.Index().SetCells(1 << 30)
	m.Index().MarkUntidy()
	env.OK(t, env.Go(m.s.Trim)())
	env.Require(m.Index().Cells() <= hashmap.CellsPerPage, "the count is still too high")
	env.Equal(t, "length", env.Must(m.Keyed.Untyped.Len()), 100)
}
