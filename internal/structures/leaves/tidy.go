package leaves

// Tidying gets back the room that deletions have left. It copies the leaves that have dead entries, as a move
// does, and then has the index merge its sparse cells. It makes one pass at a time, in slices.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// tidiness is a hint. Deleters store untidy. A pass begins by storing a stamp of its own, and at
// its end changes that stamp to tidy by CAS. So a pass that is cut short leaves its work to a later
// pass, and no pass can declare another pass finished.
type tidiness uint64

const (
	tidy   tidiness = iota
	untidy          // there may be dead entries, or cells that could not be merged
)

// cellsPerSlice is how many cells one call of Tidy visits.
const cellsPerSlice = 256*shm.Normal + 4*shm.Tiny

// tidyPass is how far this view's pass has come.
type tidyPass struct {
	isUnderWay, isShrinking bool
	from                    Bound
	stamp                   tidiness
}

// MarkUntidy leaves work for Tidy.
func (t *Table) MarkUntidy() {
	if t.root.tidiness.Load() != untidy {
		t.root.tidiness.StoreRelease(untidy)
	}
}

// IsUntidy implements object.Tidier.
func (t *Table) IsUntidy() bool { return t.root.tidiness.Load() != tidy }

// Tidy implements object.Tidier, which is asked only when memory is short.
func (t *Table) Tidy(g *offptr.Guard) (more bool) {
	t.hasMetShortage.Store(true)
	pass := &t.tidying
	if !pass.isUnderWay {
		*pass = tidyPass{isUnderWay: true, stamp: tidiness(g.NewStamp() | 2)}
		t.root.tidiness.Store(pass.stamp)
	}
	if !pass.isShrinking && !t.NewCursor().rewriteWasteful(g, &pass.from) {
		pass.isShrinking, pass.from = true, Bound{}
	}
	if pass.isShrinking && !t.Index.Shrink(g, &pass.from, cellsPerSlice) {
		pass.isUnderWay = false
		t.root.tidiness.CompareAndSwap(pass.stamp, tidy)
	}
	g.Finish()
	g.Scan()
	return pass.isUnderWay
}

// rewriteWasteful copies the wasteful leaves in one slice of cells. It begins at a bound, moves
// that bound on, and reports whether any cell follows.
func (c *Cursor) rewriteWasteful(g *offptr.Guard, from *Bound) (more bool) {
	for range cellsPerSlice {
		more = c.Index.Seek(g, from, &c.Place, &c.beyond)
		if c.wastesRoom() && !c.rewrite(g, offptr.Source{}) {
			c.MarkUntidy()
			g.Scan() // the next copy may fit in the blocks that earlier copies have retired
		}
		g.ScanIfDue()
		*from, c.beyond = c.beyond, *from
		if !more {
			break
		}
	}
	return more
}

// wastesRoom reports whether the leaf at the cursor's place has dead entries, or a larger block than it needs.
func (c *Cursor) wastesRoom() bool {
	if c.Entries == 0 {
		return false
	}
	_, size := c.Heap.Lookup(c.Word.Block().Offset())
	return c.hasDead() || size > heap.RoundUp(c.Leaf.size())
}
