package skiplist

// The least key is the first key of the first leaf, and one load of that leaf's cell proves it. But
// empty cells may lie before that leaf: a drain merges them only several at a time, and in a full
// segment not at all. A search reads those cells one by one, so a search that has passed any makes
// a second pass. A cell never has the same empty word twice, and the leaf stays protected. So if
// both passes read the same words, all the cells held those words between the passes.

import (
	"math/bits"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/leaves"
)

// passSummary sums up one pass over the cells, from one end to the first leaf.
type passSummary struct {
	empty  int
	digest uint64 // of the words, whose stamps are random
}

func (s *passSummary) add(w leaves.Word) {
	high, low := bits.Mul64(s.digest^uint64(w), 0x9e3779b97f4a7c15)
	s.digest = high ^ low
	if w.Live() == 0 {
		s.empty++
	}
}

// FindEnd implements leaves.OrderedIndex.
func (x *index) FindEnd(g *offptr.Guard, d leaves.Direction, place *leaves.Place) (passed int) {
	var p path
	x.descend(g, &leaves.Bound{Direction: d}, leafHeight, &p, nil)
	if p.word.Live() == 0 && p.parent.count > 0 {
		passed = x.passEmptyCells(g, d, &p)
	}
	x.placeOf(&p, place)
	return passed
}

// passEmptyCells moves a path on from the empty cell at one end. It repeats only when another call has changed a cell.
func (x *index) passEmptyCells(g *offptr.Guard, d leaves.Direction, p *path) (passed int) {
	start := p.childIndex
	inFirstNode := func() (s passSummary, ok bool) {
		p.childIndex = start
		ok = x.passSiblings(g, d, p, &s) && p.word.Live() != 0
		return s, ok
	}
	first, ok := inFirstNode()
	if ok {
		g.CopyHazard(leaves.EntrySlot, p.word.Block())
		if second, ok := inFirstNode(); ok && second == first {
			return first.empty
		}
	}
	for {
		first = x.passNodes(g, d, p)
		if p.word.Live() != 0 {
			g.CopyHazard(leaves.EntrySlot, p.word.Block())
		}
		if x.passNodes(g, d, p) == first {
			return first.empty
		}
	}
}

// passSiblings moves a path on to the first leaf that has entries, or else to the parent's last
// leaf. It fails if the parent has been replaced.
func (x *index) passSiblings(g *offptr.Guard, d leaves.Direction, p *path, s *passSummary) (ok bool) {
	step, last := 1, p.parent.count-1
	if d != leaves.Up {
		step, last = -1, 0
	}
	for ; ; p.childIndex += step {
		p.cell = x.cell(p.parent, p.childIndex)
		p.word = leaves.FollowAgain(g, p.slot, p.cell)
		if p.word == leaves.Gone {
			return false
		}
		s.add(p.word)
		if p.word.Live() != 0 || p.childIndex == last {
			return true
		}
	}
}

// passNodes makes one pass from an end, through as many nodes as it takes.
func (x *index) passNodes(g *offptr.Guard, d leaves.Direction, p *path) (s passSummary) {
	from, beyond := leaves.Bound{Direction: d}, leaves.Bound{}
	for {
		fence := fenceSearch{beyond: &beyond, height: leafHeight + 1}
		x.descend(g, &from, leafHeight, p, &fence)
		switch {
		case p.parent.count == 0:
			s.add(p.word)
			return s
		case !x.passSiblings(g, d, p, &s):
		case p.word.Live() != 0 || !fence.found:
			return s
		default:
			from, beyond = beyond, from
		}
	}
}

// mergeEnd merges the empty cells at one end, in a limited number of nodes. It reports false if it
// lacks memory.
func (x *index) mergeEnd(g *offptr.Guard, d leaves.Direction, effort offptr.Effort) (hasMemory bool) {
	const nodes = 64
	from, beyond := leaves.Bound{Direction: d}, leaves.Bound{}
	for range nodes {
		if !x.mergeAround(g, &from, effort) {
			return false
		}
		var p path
		fence := fenceSearch{beyond: &beyond, height: leafHeight + 1}
		x.descend(g, &from, leafHeight, &p, &fence)
		if p.word.Live() != 0 || !fence.found {
			break
		}
		from, beyond = beyond, from // a node's last cell stays if the neighbouring node has too many children for a merge
	}
	return true
}

// moveToEnd is leaves.Cursor.End. If that end has more empty cells than a drain leaves, every such
// call would be slow, so moveToEnd merges the cells first.
func (x *index) moveToEnd(c *leaves.Cursor, g *offptr.Guard, d leaves.Direction) (value []byte, found bool) {
	const (
		worthCompacting = drainedAtOnce + 3 // so many empty cells are left only where there was no memory for a merge
		callsPerAttempt = 128               // an attempt that fails is slow
	)
	value, found, passed := c.End(g, d)
	if passed == 0 || found && passed < drainedAtOnce {
		c.Countdown = 0
		return value, found
	}
	c.Countdown--
	if c.Countdown > 0 {
		return value, found
	}
	effort := offptr.Try
	if passed >= worthCompacting {
		effort = offptr.Reclaim
	}
	if !x.mergeEnd(g, d, effort) {
		c.Countdown = callsPerAttempt
	}
	value, found, _ = c.End(g, d)
	return value, found
}
