package offptr

import (
	"iter"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// A scan reads every guard, so it is due only after 8 KiB have been retired, or 64 small blocks;
// or one small block for each guard, if that is more.
const (
	scanBytes      = 8 << 10
	minRetiredSize = scanBytes / 64
)

// ScanIfDue scans if enough has been retired to pay for it.
func (g *Guard) ScanIfDue() (freedAny bool) {
	return g.retiredBytes >= shm.Tuned(max(scanBytes, g.scanAfter), 1) && g.scanOrRenewSpares()
}

func (g *Guard) scanOrRenewSpares() (freedAny bool) {
	if g.canRenewSpares() {
		return g.renewSpares()
	}
	return g.Scan()
}

// Scan frees the guard's retired blocks that nobody protects. They were all
// unlinked before the hazards are read, so nobody can begin to protect them.
func (g *Guard) Scan() (freedAny bool) {
	g.retiredBytes = 0
	g.spares.forget()
	for first := Ptr[Block](0); first != g.retired.Load(); { // finalizing may retire more
		first = g.retired.Load()
		g.readHazards()
		if g.domain.Finalize == nil {
			break
		}
		g.finalizeUnprotected(first)
	}
	return g.freeUnprotected(&g.retired)
}

func (g *Guard) readHazards() {
	d := g.domain
	g.hazardous = g.commit.beforeScan(g.hazardous[:0])
	g.noteGuards()
	inGuards := len(g.hazardous)
	d.commits(g, func(v *commitView) { g.hazardous = v.appendPins(g.hazardous) }) // a hazard may have become a pin
	g.scanAfter += minRetiredSize * shm.Size(len(g.hazardous)-inGuards)
	if d.Pinned != nil {
		g.hazardous = d.Pinned(g.hazardous)
	}
	slices.Sort(g.hazardous)
}

func (g *Guard) noteGuards() {
	d := g.domain
	g.scanAfter = 0
	for _, list := range [...]*GuardList{d.Guards, d.ReadOnly.Guards} {
		for _, r := range list.All(d.Mem) {
			g.scanAfter += minRetiredSize
			g.hazardous = r.appendProtected(g.hazardous)
		}
	}
}

func (g *Guard) isHazardous(block Ptr[Block]) bool {
	_, found := slices.BinarySearch(g.hazardous, block)
	return found
}

func (g *Guard) finalizeUnprotected(first Ptr[Block]) {
	for block := range g.domain.retiredFrom(first) {
		if !g.isHazardous(block) {
			g.domain.Finalize(g, block)
		}
	}
}

// freeUnprotected frees what it can of the retired list, from a link on.
func (g *Guard) freeUnprotected(prev *Link[Block]) (freedAny bool) {
	d := g.domain
	g.keptLarge = false
	for block := range d.retiredFrom(prev.Load()) {
		next := &block.Deref(d.Mem).nextRetired
		if g.isHazardous(block) {
			_, size := d.Heap.Lookup(block.Offset())
			g.keptLarge = g.keptLarge || size > heap.PageSize
			prev = next
			continue
		}
		g.freeing.StoreRelease(heap.Intent(block))
		prev.StoreRelease(next.Load())
		freed := d.Heap.Free(block.Offset(), g.state(heap.Retired))
		g.noteActivity()
		g.freeing.StoreRelease(0)
		if !freed {
			fault.Corrupt("the block at %#x is on a retired list but not retired", block)
		}
		freedAny = true
	}
	return freedAny
}

// retiredFrom yields a retired list. The caller may free each block.
func (d *Domain) retiredFrom(block Ptr[Block]) iter.Seq[Ptr[Block]] {
	return func(yield func(Ptr[Block]) bool) {
		var cycle shm.CycleCheck
		for block != 0 {
			cycle.Visit(block.Offset())
			next := block.Deref(d.Mem).nextRetired.Load()
			if !yield(block) {
				return
			}
			block = next
		}
	}
}

// FreeOrphans scans for the guards that were released with retired blocks, if
// there may be any. With force it does not trust the list's hint.
func (d *Domain) FreeOrphans(force bool) {
	if d.Guards.hasOrphans.Load() != 0 {
		d.Guards.hasOrphans.Store(0)
	} else if !force {
		return
	}
	for at, r := range d.Guards.All(d.Mem) {
		if r.hasOrphans.Load() == 0 {
			continue
		}
		if g := d.take(at, r, 0); g != nil {
			g.Release()
		} else {
			d.Guards.hasOrphans.Store(1) // its owner is about to release it
		}
	}
}

// HasRetired reports whether any block is unlinked and not yet freed.
func (d *Domain) HasRetired() bool {
	for _, r := range d.Guards.All(d.Mem) {
		if r.retired.Load() != 0 || r.activity.Load().isInStep() || r.freeing.Load() != 0 {
			return true
		}
	}
	return false
}
