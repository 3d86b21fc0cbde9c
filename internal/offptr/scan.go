package offptr

import (
	"iter"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// A scan is due only after 8 KiB have been retired, or 64 small blocks. It reads every guard and every pin, so many of
// those raise the threshold: by one small block for each guard or pin of a commit, and by one word for each place in
// which the structure may keep a pin. The words count only up to a fraction of the segment, which others may need.
const (
	scanBytes       = 8 << 10
	minRetiredSize  = scanBytes / 64
	fractionForPins = 1024
)

// ScanIfDue scans if enough has been retired to pay for a scan.
func (g *Guard) ScanIfDue() (freedAny bool) {
	return g.retiredBytes >= shm.Tuned(max(scanBytes, g.scanAfter), 1) && g.scanOrRenewSpares()
}

// Hasten makes the next scan due as if there were few guards and pins. It is for when somebody is short of memory.
func (g *Guard) Hasten() { g.scanAfter = 0 }

func (g *Guard) scanOrRenewSpares() (freedAny bool) {
	if g.canRenewSpares() {
		return g.renewSpares()
	}
	return g.Scan()
}

// keptBytes is how much a scan leaves on the retired list. Any further protected blocks become orphans.
const keptBytes = scanBytes * shm.Normal

// Scan frees the guard's retired blocks that nobody protects. The blocks were all
// unlinked before the hazards are read, so nobody can begin to protect them.
func (g *Guard) Scan() (freedAny bool) { return g.scan(keptBytes) }

// OrphanProtected is Scan, and leaves nothing on the retired list.
func (g *Guard) OrphanProtected() { g.scan(0) }

func (g *Guard) scan(mostKept shm.Size) (freedAny bool) {
	g.retiredBytes = 0
	g.spares.forget()
	if g.retired.Load() == 0 && len(g.orphans) == 0 {
		return false
	}
	first := g.retired.Load()
	g.readHazards()
	for g.domain.Finalize != nil && first != 0 {
		g.finalizeUnprotected(first)
		if first == g.retired.Load() { // finalizing may retire more
			break
		}
		first = g.retired.Load()
		g.readHazards()
	}
	return g.freeUnprotected(&g.retired, mostKept)
}

func (g *Guard) readHazards() {
	g.hazardous, g.scanAfter = g.domain.protected(g, g.commit.beforeScan(g.hazardous[:0]))
}

// protected appends all that is protected in the domain to blocks, and sorts them. It also returns how many
// retired bytes pay for doing that again.
func (d *Domain) protected(reader *Guard, blocks []Ptr[Block]) (_ []Ptr[Block], cost shm.Size) {
	blocks, guards := d.appendHazards(blocks)
	beforePins := len(blocks)
	d.commits(reader, func(v *commitView) { blocks = v.appendPins(blocks) }) // a hazard may have become a pin
	cost = minRetiredSize * shm.Size(guards+len(blocks)-beforePins)
	if d.Pinned != nil {
		var places int
		blocks, places = d.Pinned(blocks)
		cost += min(shm.WordSize*shm.Size(places), d.Mem.Size()/fractionForPins)
	}
	slices.Sort(blocks)
	return blocks, cost
}

// AppendHazards appends what the domain's guards and the read-only guards protect just now. It is for a Pinned hook
// whose pins can become hazards.
func (d *Domain) AppendHazards(blocks []Ptr[Block]) []Ptr[Block] {
	blocks, _ = d.appendHazards(blocks)
	return blocks
}

func (d *Domain) appendHazards(blocks []Ptr[Block]) (_ []Ptr[Block], guards int) {
	for _, list := range [...]*GuardList{d.Guards, d.ReadOnly.Guards} {
		for _, r := range list.All(d.Mem) {
			blocks = r.appendProtected(blocks)
			guards++
		}
	}
	return blocks, guards
}

func (g *Guard) isHazardous(block Ptr[Block]) bool {
	_, found := slices.BinarySearch(g.hazardous, block)
	return found
}

// finalizeUnprotected runs Finalize on the unprotected blocks of the retired list. A block that is not done
// then counts as protected.
func (g *Guard) finalizeUnprotected(first Ptr[Block]) {
	for block := range g.domain.retiredFrom(first) {
		place, isProtected := slices.BinarySearch(g.hazardous, block)
		if !isProtected && !g.domain.Finalize(g, block) {
			g.hazardous = slices.Insert(g.hazardous, place, block)
		}
	}
}

// freeUnprotected frees what it can of the retired list, from a link on, and of the guard's orphans.
func (g *Guard) freeUnprotected(prev *Link[Block], mostKept shm.Size) (freedAny bool) {
	d, kept := g.domain, shm.Size(0)
	freedAny = g.freeOwnOrphans()
	for block := range d.retiredFrom(prev.Load()) {
		next := &block.Deref(d.Mem).nextRetired
		isProtected := g.isHazardous(block)
		if isProtected {
			_, size := d.Heap.Lookup(block.Offset())
			if kept+size <= mostKept || g.isCommitRecord(block) { // only this guard knows that its record is in use
				kept, prev = kept+size, next
				continue
			}
		}
		g.freeing.StoreRelease(heap.Intent(block))
		prev.StoreRelease(next.Load())
		var wasRetired bool
		if isProtected {
			wasRetired = g.orphan(block)
		} else {
			wasRetired, freedAny = d.Heap.Free(block.Offset(), g.state(heap.Retired)), true
		}
		g.noteActivity()
		g.freeing.StoreRelease(0)
		if !wasRetired {
			fault.Corrupt("the block at %#x is on a retired list but not retired", block)
		}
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

// HasRetired reports whether any block is unlinked and not yet freed.
func (d *Domain) HasRetired() bool {
	for _, r := range d.Guards.All(d.Mem) {
		if r.retired.Load() != 0 || r.activity.Load().isInStep() || r.freeing.Load() != 0 {
			return true
		}
	}
	return len(d.Orphans()) > 0
}
