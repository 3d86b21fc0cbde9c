package offptr

// Only a guard's owner can free its retired list, and the owner may be stopped, or in a long callback.
// So a scan that finds much of the list still protected gives those blocks up, as orphans (heap/orphan.go).
//
//	Retired --(unlist, CAS, hint)--> Orphaned --(own the page, read the hazards, CAS)--> Free
//
// Invariant: an orphan is freed only by a peer that has read the hazards since the block was last unlinked. The guard
// that the orphan's state names can rely on its own scans, since no other guard writes that state. Any other peer first
// owns the block's page, so the block cannot be freed and retired again meanwhile.
//
// The freeing intent covers the first step. The second step takes effect at its CAS, and a peer that dies in it leaves
// only pages for its reaper. A peer that stops in it holds those pages: orphanBatch bytes, or one block.

import (
	"slices"

	"github.com/casement/casement/internal/segment/heap"
)

// orphanBatch is how much is freed for one reading of the hazards.
const orphanBatch = 1 << 20

// orphan gives up a retired block that the guard has unlisted.
func (g *Guard) orphan(block Ptr[Block]) (wasRetired bool) {
	d := g.domain
	d.Guards.orphans.Add(1)
	if !d.Heap.ChangeState(block.Offset(), g.state(heap.Retired), g.state(heap.Orphaned)) {
		return false
	}
	d.Heap.HintOrphan(block.Offset())
	if d.Finalize == nil {
		g.orphans = append(g.orphans, block)
	}
	return true
}

// freeOwnOrphans frees the guard's own orphans that the hazards just read do not protect. It spares a stream of large
// blocks the wait for a tick.
func (g *Guard) freeOwnOrphans() (freedAny bool) {
	if len(g.orphans) == 0 {
		return false
	}
	h, ours := g.domain.Heap, g.state(heap.Orphaned)
	g.orphans = slices.DeleteFunc(g.orphans, func(block Ptr[Block]) bool {
		if g.isHazardous(block) {
			return false
		}
		if !h.OwnPageOf(block.Offset()) { // a call is allocating there
			state, _ := h.LookupUnprotected(block.Offset())
			return state != ours
		}
		defer h.DisownPageOf(block.Offset())
		freedAny = g.domain.takeOrphan(block, ours, heap.Free) || freedAny
		return true
	})
	return freedAny
}

// takeOrphan changes the state of an orphan whose page is ours.
func (d *Domain) takeOrphan(block Ptr[Block], from, to heap.State) (taken bool) {
	taken = d.Heap.ChangeState(block.Offset(), from, to)
	if taken {
		d.Guards.orphans.Add(^uint64(0))
	}
	return taken
}

// MayHaveOrphans is false only if the domain has no orphans.
func (d *Domain) MayHaveOrphans() bool { return d.Guards.orphans.Load() != 0 }

// Orphans returns the domain's orphans. If the domain may have any, Orphans looks at every orphan of the segment.
func (d *Domain) Orphans() []heap.Block {
	if !d.MayHaveOrphans() {
		return nil
	}
	guards := d.GuardSet()
	all, _ := d.Heap.Orphans(0, heap.LastPage)
	return slices.DeleteFunc(all, func(b heap.Block) bool { return !guards[GuardOf(b.State)] })
}

// FreeOrphans is FreeOrphansAmong for all of the domain's orphans.
func (d *Domain) FreeOrphans() { d.FreeOrphansAmong(d.Orphans(), func() bool { return true }) }

// FreeOrphansAmong frees each of the blocks that is an orphan of the domain and that nobody protects, for as long as
// goOn says. The blocks are in order, and the caller need not protect them. The domain must have no Finalize.
// FreeOrphansAmong needs no memory.
func (d *Domain) FreeOrphansAmong(blocks []heap.Block, goOn func() bool) {
	if len(blocks) == 0 {
		return
	}
	reader := d.ReadOnly.tryTake()
	if reader == nil { // the next tick tries again
		return
	}
	defer reader.Release()
	guards := d.GuardSet()
	blocks = d.unprotected(reader, slices.DeleteFunc(blocks, func(b heap.Block) bool { return !guards[GuardOf(b.State)] }))
	for len(blocks) > 0 {
		n, size := 1, max(blocks[0].Size, heap.PageSize)
		for ; n < len(blocks) && size+blocks[n].Size <= orphanBatch; n++ {
			size += max(blocks[n].Size, heap.PageSize)
		}
		d.freeBatch(reader, blocks[:n])
		blocks = blocks[n:]
		if !goOn() {
			return
		}
	}
}

func (d *Domain) freeBatch(reader *Guard, blocks []heap.Block) {
	var owned []heap.Block // the blocks whose pages are ours, and which were still orphans once we owned the page
	page, isOurs := heap.LastPage, false
	for _, b := range blocks {
		if d.Heap.PageOf(b.At) != page {
			page, isOurs = d.Heap.PageOf(b.At), d.Heap.OwnPageOf(b.At)
			if isOurs {
				defer d.Heap.DisownPageOf(b.At)
			}
		}
		if state, _ := d.Heap.LookupUnprotected(b.At); isOurs && state == b.State {
			owned = append(owned, b)
		}
	}
	for _, b := range d.unprotected(reader, owned) {
		d.takeOrphan(Ptr[Block](b.At), b.State, heap.Free)
	}
}

// unprotected reads the hazards, and drops the blocks that are protected.
func (d *Domain) unprotected(reader *Guard, blocks []heap.Block) []heap.Block {
	reader.hazardous, _ = d.protected(reader, reader.hazardous[:0])
	return slices.DeleteFunc(blocks, func(b heap.Block) bool { return reader.isHazardous(Ptr[Block](b.At)) })
}

// RetireOrphan moves an orphan of the guard's domain to the guard's retired list, unless another peer takes it first.
// It is for a domain whose Finalize must have a block to itself.
func (g *Guard) RetireOrphan(b heap.Block) {
	d, block := g.domain, Ptr[Block](b.At)
	if !d.Heap.OwnPageOf(b.At) {
		return
	}
	defer d.Heap.DisownPageOf(b.At)
	g.freeing.StoreRelease(heap.Intent(block))
	if d.takeOrphan(block, b.State, g.state(heap.Retired)) {
		g.pushRetired(block)
	}
	g.noteActivity()
	g.freeing.StoreRelease(0)
}
