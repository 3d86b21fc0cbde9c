//go:build sim

package heap_test

import (
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
)

// simFirstRelease has a peer trim and refill, while another takes a lock as the first release
// does. That release's reaper sets no hint of a hollow run, so none may be missing after a death.
func simFirstRelease(w *sim.World) {
	must := func(err error) {
		if err != nil {
			w.Failf("%v", err)
		}
	}
	var first *segment.Segment
	verifier, trimmer, old := w.Peer("verifier"), w.Peer("trimmer"), w.Peer("old")
	verifier.Do(func() {
		var err error
		first, err = segment.Anonymous(simtest.SegmentSize)
		must(err)
	})
	file, err := first.File()
	must(err)
	defer file.Close()

	var c *client
	trimmer.Do(func() {
		s, err := segment.FromFile(file)
		must(err)
		c = clientOf(s)
		block, err := c.alloc(4 * heap.MaxHollow * heap.PageSize)
		must(err)
		c.Free(block, heap.LooseState)
	})
	trimmer.Go(sim.AtOnce, func() {
		must(c.Trim())
		_, err := c.alloc(heap.PageSize)
		must(err)
	})

	var oldFile *sys.File
	old.Do(func() {
		oldFile, err = sys.Reopen(file)
		must(err)
	})
	view, hollowAtLock := clientOf(first), heap.LastPage
	old.Go(sim.AtOnce, func() {
		must(oldFile.SetLock(1, true))
		w.Untraced(func() { hollowAtLock = view.HollowPages() })
	})
	w.Race()

	verifier.Do(func() {
		if n := view.UnhintedHollows(); n != 0 {
			w.Failf("%d hollow runs have no hint", n)
		}
		if hollow := view.HollowPages(); !old.Dead() && hollow > hollowAtLock+heap.MaxHollow {
			w.Failf("%d pages are hollow, and %d were when the first release came", hollow, hollowAtLock)
		}
	})
}
