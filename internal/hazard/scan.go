package hazard

import (
	"iter"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/shm"
)

// A scan is due after scanCount small blocks, or scanDebt bytes of larger ones.
const scanDebt, scanCount = 8 << 10, 64

// ScanIfDue scans if enough has been retired to pay for it.
func (g *Guard) ScanIfDue() (freedAny bool) {
	return g.debt >= shm.Tuned[shm.Offset](scanDebt, 1) && g.Scan()
}

// Scan frees the guard's retired blocks that nobody protects. They were all
// unlinked before the hazards are read, so nobody can begin to protect them.
func (g *Guard) Scan() (freedAny bool) {
	d := g.domain
	g.debt = 0
	for first := shm.Offset(0); first != g.retired.Load(); { // finalising may retire more
		first = g.retired.Load()
		g.collect()
		if d.Finalize == nil {
			break
		}
		for block := range d.retiredFrom(first) {
			if !g.protected(block) {
				d.Finalize(g, block)
			}
		}
	}
	prev := &g.retired
	for block := range d.retiredFrom(prev.Load()) {
		link := d.retiredLink(block)
		if g.protected(block) {
			prev = link
			continue
		}
		g.freeing.Publish(block)
		prev.Publish(link.Load())
		freed := d.Heap.Free(block, heap.Owned(heap.Retired, g.at))
		if g.done(&g.freeing); !freed {
			fault.Corrupt("the block at %#x is on a retired list but not retired", block)
		}
		freedAny = true
	}
	return freedAny
}

func (g *Guard) collect() {
	d := g.domain
	g.held = g.held[:0]
	for _, list := range [...]*Shared{d.Shared, d.Eyes} {
		for _, r := range list.Records(d.Mem) {
			// Fresh comes first: its owner may go on to protect it in a slot.
			g.note(r.fresh.Load() &^ offered)
			for slot := range r.hazards {
				g.note(r.hazards[slot].Load())
			}
		}
	}
	if d.Pins != nil {
		g.held = d.Pins(g.held)
	}
	slices.Sort(g.held)
}

func (g *Guard) note(block shm.Offset) {
	if block != 0 {
		g.held = append(g.held, block)
	}
}

func (g *Guard) protected(block shm.Offset) bool {
	_, found := slices.BinarySearch(g.held, block)
	return found
}

func (d *Domain) retiredLink(block shm.Offset) *Link { return shm.At[Link](d.Mem, block) }

// retiredFrom yields a retired list. The caller may free each block.
func (d *Domain) retiredFrom(block shm.Offset) iter.Seq[shm.Offset] {
	return func(yield func(shm.Offset) bool) {
		var loop shm.Loop
		for block != 0 {
			loop.Visit(block)
			next := d.retiredLink(block).Load()
			if !yield(block) {
				return
			}
			block = next
		}
	}
}
