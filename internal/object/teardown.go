package object

// A removed object's entry is retired like any block, and the object is torn down just before the entry is
// freed. Remove tears it down at once if it can. Any other scan does one slice, and leaves the entry as an
// orphan for the next tick.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
)

// tearDown is offptr.Hooks.Finalize.
func (d *Directory) tearDown(g *offptr.Guard, block blockPtr) (isDone bool) {
	if d.objectOfGuard(block) != 0 {
		return true
	}
	e := d.entry(entryPtr(block))
	return e.Domain().Teardown(g, e.linkedBlocks)
}

// linkedBlocks lists the blocks that the object's kind can find.
func (e Entry) linkedBlocks(reader *offptr.Guard) []blockPtr {
	a := &Audit{heap: e.Env().Heap, guards: e.Domain().GuardSet(), isListing: true}
	if kind := e.Kind(); kind != nil {
		kind.Audit(a, e, reader)
	}
	return a.listed
}

// freeOrphans goes on with the teardown of each orphan that is the directory's, for as long as
// goOn says. It does not wait.
func (d *Directory) freeOrphans(orphans []heap.Block, goOn func() bool) {
	if len(orphans) > 0 {
		_ = d.guards.TryWith(func(g *offptr.Guard) error { // if no guard is free, the next tick tries again
			d.finishOrphans(g, orphans, goOn)
			return nil
		})
	}
}

// finishTeardowns is freeOrphans for all of the directory's orphans, however long that takes.
func (d *Directory) finishTeardowns() error {
	return d.guards.With(func(g *offptr.Guard) error {
		g.IsThorough = true
		d.finishOrphans(g, d.guards.Orphans(), func() bool { return true })
		return nil
	})
}

// finishOrphans retires each of the directory's orphans again, and scans, which runs its teardown. It scans after each
// orphan, so that a peer which is stopped here holds up only the objects whose entries lie in one page.
func (d *Directory) finishOrphans(g *offptr.Guard, orphans []heap.Block, goOn func() bool) {
	guards := d.guards.GuardSet()
	for _, b := range orphans {
		if !guards[offptr.GuardOf(b.State)] {
			continue
		}
		g.RetireOrphan(b)
		g.OrphanProtected()
		if !goOn() {
			return
		}
	}
}
