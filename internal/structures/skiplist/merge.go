package skiplist

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// A child that is a quarter full is sparse. It is merged with a neighbour if the two would fill no
// more than three quarters of a leaf or node.
const (
	sparseEntries, mergedEntries   = leafEntries/4 + shm.Tiny, leafEntries*3/4 + shm.Tiny
	sparseChildren, mergedChildren = fanout / 4, fanout * 3 / 4
)

// drainedAtOnce is how many leaves a drain empties before it merges them, since each merge copies their parent.
const drainedAtOnce = 8*shm.Normal + 2*shm.Tiny

// Deleted implements leaves.Index.
func (x *index) Deleted(c *leaves.Cursor, g *offptr.Guard, k leaves.Key, deleted, left int) {
	hasBecomeSparse := left <= sparseEntries && left+deleted > sparseEntries
	isDue := left == 0 || hasBecomeSparse
	if c.IsDraining {
		isDue = left == 0 && x.hasDrainedEnough(g, k)
	}
	if isDue {
		x.mergeAround(g, &leaves.Bound{Key: k}, offptr.Try)
	}
}

// hasDrainedEnough is called when a drain has emptied a key's leaf, and so all the leaves before it
// too. It reports whether enough leaves are empty to merge them.
func (x *index) hasDrainedEnough(g *offptr.Guard, k leaves.Key) bool {
	var p path
	x.descend(g, &leaves.Bound{Key: k}, leafHeight, &p, nil)
	return p.childIndex+1 >= min(drainedAtOnce, p.parent.count)
}

// mergeAround merges the sparse children on the way to a bound, from the leaf up. It leaves the
// rest of a long run of sparse children to Shrink. It reports false if it lacks memory.
func (x *index) mergeAround(g *offptr.Guard, at *leaves.Bound, effort offptr.Effort) (hasMemory bool) {
	const mostMerges = 64
	for height, merges := leafHeight, 0; x.MayMerge(); {
		var p path
		x.descend(g, at, height, &p, nil)
		if p.parent.count == 0 {
			break
		}
		isParentSparse := p.parent.count <= sparseChildren
		done, err := x.mergeIfSparse(g, &p, offptr.Source{Effort: effort})
		switch {
		case err != nil:
			x.MarkUntidy()
			return false
		case done && merges == mostMerges:
			x.MarkUntidy()
			return true
		case done:
			merges++
			height = leafHeight // two nodes' leaves have become neighbours
			g.ScanIfDue()
		case isParentSparse:
			height++
		default:
			return true
		}
	}
	return true
}

// mergeIfSparse makes an attempt to merge the child at the end of a path with one of its neighbours.
func (x *index) mergeIfSparse(g *offptr.Guard, p *path, source offptr.Source) (done bool, err error) {
	isLeaf := p.word.Depth() == leafHeight
	if isLeaf && p.word.Live() == 0 && p.parent.count > 1 {
		return x.mergeEmptyLeaves(g, p, source)
	}
	if isLeaf && p.word.Live().Count() > sparseEntries || !isLeaf && x.nodeAt(p.word.Block()).count > sparseChildren {
		return false, nil
	}
	for _, child := range [...]int{p.childIndex - 1, p.childIndex + 1} {
		if child < 0 || child == p.parent.count || done || err != nil {
			continue
		}
		neighbour := leaves.Follow(g, leaves.EntrySlot, x.cell(p.parent, child))
		if neighbour == leaves.Gone {
			break
		}
		if neighbour.Depth() != p.word.Depth() {
			fault.Corrupt("the node at %#x has a child of the wrong height", p.parent.at)
		}
		r := reshaping{source: source, path: *p, first: p.childIndex, old: two(p.word, neighbour)}
		if child < p.childIndex {
			r.first, r.old.at[0], r.old.at[1] = child, neighbour, p.word
		}
		if isLeaf {
			done, err = x.mergeLeaves(g, &r, mergedEntries)
		} else {
			done, err = x.mergeNodes(g, &r)
		}
	}
	return done, err
}

func isEmptyLeaf(w leaves.Word) bool { return w.Depth() == leafHeight && w.Live() == 0 }

// mergeEmptyLeaves makes an attempt to merge a run of empty leaves, at the end of a path, into one
// neighbour.
func (x *index) mergeEmptyLeaves(g *offptr.Guard, p *path, source offptr.Source) (done bool, err error) {
	isEmpty := func(i int) bool { return isEmptyLeaf(offptr.Read(g, x.cell(p.parent, i))) }
	first, last := p.childIndex, p.childIndex
	for first > 0 && isEmpty(first-1) {
		first--
	}
	for last+1 < p.parent.count && isEmpty(last+1) {
		last++
	}
	if first > 0 {
		first--
	} else {
		last = min(last+1, p.parent.count-1)
	}
	lower, upper := leaves.Follow(g, p.slot, x.cell(p.parent, first)), leaves.Follow(g, leaves.EntrySlot, x.cell(p.parent, last))
	if lower == leaves.Gone || upper == leaves.Gone {
		return false, nil
	}
	if lower.Depth() != leafHeight || upper.Depth() != leafHeight {
		fault.Corrupt("the node at %#x has a child of the wrong height", p.parent.at)
	}
	r := reshaping{source: source, path: *p, first: first, old: two(lower, upper), emptyBetween: last - first - 1}
	return x.mergeLeaves(g, &r, mergedEntries)
}

func (x *index) mergeLeaves(g *offptr.Guard, r *reshaping, most int) (done bool, err error) {
	var lower, upper leaves.Place
	x.At(&lower, nil, r.old.at[0], 0)
	x.At(&upper, nil, r.old.at[1], 0)
	fits := lower.Entries.Count()+upper.Entries.Count() <= most && int(lower.Bytes()+upper.Bytes()) <= leafBytes*most/leafEntries
	if !fits && lower.Entries != 0 && upper.Entries != 0 {
		return false, nil
	}
	if err := x.beginReshaping(g, r, 0); err != nil {
		return false, err
	}
	defer r.commit.End()
	united, err := x.Unite(r.commit, r.source, &lower, &upper, leafHeight)
	if err != nil {
		return false, err
	}
	r.new = one(united)
	return x.finishMerge(x.finishReshaping(r))
}

func (x *index) mergeNodes(g *offptr.Guard, r *reshaping) (done bool, err error) {
	lower, upper := x.nodeAt(r.old.at[0].Block()), x.nodeAt(r.old.at[1].Block())
	count := lower.count + upper.count
	fits := count <= mergedChildren && x.size(lower)+x.size(upper) <= nodeBytes*3/4
	doesNotBranch := min(lower.count, upper.count) == 1 && count <= fanout
	if !fits && !doesNotBranch {
		return false, nil
	}
	r.oldNodes = two(lower, upper)
	return x.finishMerge(x.replaceNodes(g, r, false, 0))
}

// finishMerge passes on the outcome of a merge. If another call has got in the merge's way, it
// leaves the merge to Shrink.
func (x *index) finishMerge(done bool, err error) (bool, error) {
	if !done {
		x.MarkUntidy()
	}
	return done, err
}

// Shrink implements leaves.Index.
func (x *index) Shrink(g *offptr.Guard, from *leaves.Bound, cells int) (more bool) {
	var beyond leaves.Bound
	var p leaves.Place
	for more = true; more && cells > 0; cells-- {
		more = x.Seek(g, from, &p, &beyond)
		if p.Entries.Count() <= sparseEntries {
			x.mergeAround(g, from, offptr.Try)
		}
		if x.HasMetShortage() && x.MayMerge() {
			x.packLeaf(g, from)
		}
		*from, beyond = beyond, *from
	}
	return more
}

// packLeaf merges the leaf at a bound with the leaf before it, unless the result would be full. The
// merge frees a block even when there is no page for smaller blocks. A full result is avoided
// because a full leaf might have been split for the very store that is short of memory.
func (x *index) packLeaf(g *offptr.Guard, at *leaves.Bound) {
	var p path
	x.descend(g, at, leafHeight, &p, nil)
	if p.childIndex == 0 {
		return
	}
	before := leaves.Follow(g, leaves.EntrySlot, x.cell(p.parent, p.childIndex-1))
	if before.Depth() != leafHeight {
		return
	}
	r := reshaping{path: p, first: p.childIndex - 1, old: two(before, p.word)}
	if done, _ := x.mergeLeaves(g, &r, leafEntries-shm.Normal); done {
		g.Finish()
		g.Scan() // the next merge may need the blocks that this merge has freed
	}
}
