package upgrade

// A broken link would silently lose all that lies behind it. So each live block must be accounted
// for: its object links it, or an intent names it because a peer died in the middle of a step.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// A guard.
const (
	guardSize         = 128
	guardNextAt       = 8
	guardObjectAt     = 16
	guardAllocatingAt = 96
	guardUnlinkingAt  = 104

	linkingFlag = 1 // in the intent allocating
)

// oldDomain is the guards of an object or of the directory, with an account of their live blocks.
type oldDomain struct {
	*oldFile
	guards map[shm.Offset]bool
	// unfinished has the live blocks that an intent names. Such a block is true if it may be linked,
	// and false if it was still being filled in.
	unfinished map[shm.Offset]bool
	unclaimed  int // the other live blocks that have yet to be found
}

func newOldDomain(f *oldFile) *oldDomain {
	return &oldDomain{oldFile: f, guards: map[shm.Offset]bool{}, unfinished: map[shm.Offset]bool{}}
}

// guardsFrom yields the guards of the list whose header lies at an offset.
func (f *oldFile) guardsFrom(list shm.Offset) func(yield func(shm.Offset) bool) {
	return func(yield func(shm.Offset) bool) {
		var cycle shm.CycleCheck
		for guard := f.link(list); guard != 0 && yield(guard); guard = f.link(guard + guardNextAt) {
			cycle.Visit(guard)
		}
	}
}

// openAccount follows the listing of the guards. liveBlocks has the number of live blocks that name each guard.
func (d *oldDomain) openAccount(liveBlocks map[shm.Offset]int) {
	for guard := range d.guards {
		d.unclaimed += liveBlocks[guard]
		allocating, unlinking := d.link(guard+guardAllocatingAt), d.link(guard+guardUnlinkingAt)
		if made := d.blockAt(allocating &^ linkingFlag); made.state.isLive() && made.state.guard() == guard {
			d.unfinished[made.At] = d.unfinished[made.At] || allocating&linkingFlag != 0
		}
		if d.owns(d.blockAt(unlinking)) {
			d.unfinished[unlinking] = true
		}
	}
	d.unclaimed -= len(d.unfinished)
}

func (d *oldDomain) owns(b block) bool { return b.state.isLive() && d.guards[b.state.guard()] }

func (d *oldDomain) isUnfinished(at shm.Offset) bool {
	_, found := d.unfinished[at]
	return found
}

// claim returns a block that the structure links. Each block must be claimed once.
func (d *oldDomain) claim(at shm.Offset) block {
	b := d.blockAt(at)
	if !d.owns(b) {
		fault.Corrupt("it links %#x, which is not one of its live blocks (state %#x)", at, b.state)
	}
	if !d.isUnfinished(at) {
		d.unclaimed--
	}
	if d.unclaimed < 0 {
		fault.Corrupt("it links more blocks than it has")
	}
	return b
}

// closeAccount follows the last claim.
func (d *oldDomain) closeAccount() {
	if d.unclaimed != 0 {
		fault.Corrupt("it has lost %d of its blocks", d.unclaimed)
	}
}
