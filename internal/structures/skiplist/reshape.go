package skiplist

// Splits, merges and moves all use the commit in this file.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/leaves"
)

// reshaping replaces one child, or two neighbouring children, by one child or two.
type reshaping struct {
	commit *offptr.Commit
	source offptr.Source
	path   path
	first  int // the index of the first old child in its parent

	old, new children[leaves.Word]
	fence    []byte // of the second new child, if there is one
	// emptyBetween is how many empty leaves lie between the two old children, and are removed with
	// them.
	emptyBetween int

	oldNodes, newNodes children[node] // the old and new children as nodes, unless they are leaves
}

// children holds up to two children. Unlike a slice it stays off the Go heap.
type children[T any] struct {
	at    [2]T
	count int
}

func one[T any](child T) children[T]         { return children[T]{[2]T{child}, 1} }
func two[T any](first, second T) children[T] { return children[T]{[2]T{first, second}, 2} }

func (c *children[T]) all() []T { return c.at[:c.count] }

func (c *children[T]) add(child T) {
	c.at[c.count] = child
	c.count++
}

// beginReshaping begins the commit, with room for the cells of the parent and of the old nodes.
func (x *index) beginReshaping(g *offptr.Guard, r *reshaping, failures int) (err error) {
	const blocks = 5 // two parents, and three children
	words := 1 + r.path.parent.count
	for _, n := range r.oldNodes.all() {
		words += n.count
	}
	r.commit, err = g.BeginCommit(leaves.ForRecord(r.source), offptr.Room{Words: words, Blocks: blocks}, failures)
	return err
}

// finishReshaping makes the new parent, stages the cells, and decides.
func (x *index) finishReshaping(r *reshaping) (done bool, err error) {
	c, p := r.commit, &r.path
	for _, n := range r.oldNodes.all() {
		c.Unlink(n.block())
	}
	switch {
	case r.old.count == r.new.count:
		done = offptr.Stage(c, p.cell, r.old.at[0], r.new.at[0])
	case p.parent.count == 0:
		done, err = x.stageNewRoot(r)
	default:
		done, err = x.stageNewParent(r)
	}
	return done && x.moveGrandchildren(r) && c.Decide(), err
}

// stageNewRoot makes the tree higher.
func (x *index) stageNewRoot(r *reshaping) (ok bool, err error) {
	n, err := x.newNode(r.commit, r.source, [][]byte{nil, r.fence})
	if err != nil {
		return false, err
	}
	for i, w := range r.new.all() {
		x.cell(n, i).StoreRelease(w)
	}
	return offptr.Stage(r.commit, r.path.cell, r.old.at[0], n.word(r.old.at[0].Depth()+1)), nil
}

// stageNewParent replaces the parent. If the parent is the root and would have one child,
// stageNewParent makes the tree lower instead.
func (x *index) stageNewParent(r *reshaping) (ok bool, err error) {
	c, p := r.commit, &r.path
	afterOld := r.first + r.old.count + r.emptyBetween
	replacement, newCells := r.new.at[0], []leaves.Cell(nil)
	if p.parentCell != &x.root.top || r.first+r.new.count+p.parent.count-afterOld > 1 {
		fences := x.appendFences(make([][]byte, 0, fanout), p.parent, 0, r.first+1)
		if r.new.count == 2 {
			fences = append(fences, r.fence)
		}
		n, err := x.newNode(c, r.source, x.appendFences(fences, p.parent, afterOld, p.parent.count))
		if err != nil {
			return false, err
		}
		replacement, newCells = n.word(p.parentWord.Depth()), x.cells(n)
	}
	c.Unlink(p.parent.block())
	oldCells := x.cells(p.parent)
	ok = offptr.Stage(c, p.parentCell, p.parentWord, replacement) && r.stageOld(oldCells[r.first:afterOld])
	if !ok || newCells == nil {
		return ok, nil
	}
	for i, w := range r.new.all() {
		newCells[r.first+i].StoreRelease(w)
	}
	return leaves.MoveCells(c, newCells, oldCells[:r.first]) && leaves.MoveCells(c, newCells[r.first+r.new.count:], oldCells[afterOld:]), nil
}

// stageOld stages the cells of the old children, and of the empty leaves between them.
func (r *reshaping) stageOld(cells []leaves.Cell) (ok bool) {
	for i := range cells {
		var w leaves.Word
		switch i {
		case 0:
			w = r.old.at[0]
		case len(cells) - 1:
			w = r.old.at[1]
		default:
			w = offptr.Read(r.commit.Guard(), &cells[i])
			if !isEmptyLeaf(w) {
				return false
			}
		}
		if !offptr.Stage(r.commit, &cells[i], w, leaves.Gone) {
			return false
		}
	}
	return true
}

// moveGrandchildren moves the cells of the old children, in order, to the new children.
func (x *index) moveGrandchildren(r *reshaping) (ok bool) {
	var to []leaves.Cell
	unfilled := r.newNodes.all()
	for _, old := range r.oldNodes.all() {
		for from := x.cells(old); len(from) > 0; {
			if len(to) == 0 {
				to, unfilled = x.cells(unfilled[0]), unfilled[1:]
			}
			n := min(len(from), len(to))
			if !leaves.MoveCells(r.commit, to, from[:n]) {
				return false
			}
			from, to = from[n:], to[n:]
		}
	}
	return true
}

// replaceNodes makes an attempt to replace the old nodes by one node, or with isDivided by two
// nodes of the same size.
func (x *index) replaceNodes(g *offptr.Guard, r *reshaping, isDivided bool, failures int) (done bool, err error) {
	if err := x.beginReshaping(g, r, failures); err != nil {
		return false, err
	}
	defer r.commit.End()
	fences := make([][]byte, 0, fanout)
	for _, n := range r.oldNodes.all() {
		fences = x.appendFences(fences, n, 0, n.count)
	}
	shares := one(fences)
	if half := len(fences) / 2; isDivided {
		shares, r.fence = two(fences[:half], fences[half:]), fences[half]
	}
	for _, share := range shares.all() {
		n, err := x.newNode(r.commit, r.source, share)
		if err != nil {
			return false, err
		}
		r.newNodes.add(n)
		r.new.add(n.word(r.old.at[0].Depth()))
	}
	return x.finishReshaping(r)
}
