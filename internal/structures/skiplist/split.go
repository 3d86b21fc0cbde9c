package skiplist

import (
	"bytes"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

const (
	// leafEntries is the most entries in a leaf.
	leafEntries = leaves.Capacity*shm.Normal + 2*shm.Tiny
	// A leaf is also full with so many bytes of entries, since each store copies them.
	leafBytes = 768
	// A node with long fences is full with so many bytes, once it can be divided into two nodes of
	// at least two children each.
	nodeBytes = 6 << 10
)

// IsFull implements leaves.Index.
func (x *index) IsFull(entries int, bytes shm.Size) bool {
	return entries >= leafEntries || bytes >= leafBytes
}

func (x *index) isFull(n node) bool {
	return n.count == fanout || n.count >= 4 && x.size(n) >= nodeBytes
}

// Inserted implements leaves.Index.
func (x *index) Inserted(*leaves.Cursor, *offptr.Guard) {}

// Split implements leaves.Index.
func (x *index) Split(g *offptr.Guard, k leaves.Key, effort offptr.Effort, failures int) error {
	return x.split(g, k, nil, effort, failures)
}

// SplitBefore implements leaves.Index.
func (x *index) SplitBefore(g *offptr.Guard, k leaves.Key, lesser []byte, effort offptr.Effort, failures int) error {
	return x.split(g, k, shortestAbove(lesser, k.Bytes), effort, failures)
}

// split makes an attempt to split the leaf of a key at a fence, or where chooseFence says if fence
// is nil. If the parent is full it splits the parent instead, and so on upwards.
func (x *index) split(g *offptr.Guard, k leaves.Key, fence []byte, effort offptr.Effort, failures int) error {
	var p path
	height := leafHeight
	x.descend(g, &leaves.Bound{Key: k}, height, &p, nil)
	for x.isFull(p.parent) {
		height++
		x.descend(g, &leaves.Bound{Key: k}, height, &p, nil)
	}
	if p.word.Depth() != height {
		return nil
	}
	if height == leaves.MaxDepth {
		fault.Corrupt("the tree is impossibly high")
	}
	r := reshaping{source: leaves.Growth(effort), path: p, first: p.childIndex, old: one(p.word)}
	if height == leafHeight {
		return x.splitLeaf(g, &r, k.Bytes, fence, failures)
	}
	n := x.nodeAt(p.word.Block())
	if !x.isFull(n) {
		return nil
	}
	r.oldNodes = one(n)
	_, err := x.replaceNodes(g, &r, true, failures)
	return err
}

// splitLeaf makes an attempt to split the leaf at the end of the path, for a key.
func (x *index) splitLeaf(g *offptr.Guard, r *reshaping, key, fence []byte, failures int) error {
	var p leaves.Place
	x.placeOf(&r.path, &p)
	var staying leaves.Mask
	var ok bool
	switch parent := r.path.parent; {
	case fence == nil && x.IsFull(p.Entries.Count(), p.Bytes()):
		staying, fence, ok = x.chooseFence(g, &p, key, r.path.childIndex >= parent.count-1)
	case fence != nil && (parent.count == 0 || bytes.Compare(x.fence(parent, r.path.childIndex), fence) < 0):
		staying, ok = x.EntriesBelow(g, leaves.EntrySlot, &p, fence)
	}
	if !ok {
		return nil
	}
	if err := x.beginReshaping(g, r, failures); err != nil {
		return err
	}
	defer r.commit.End()
	lower, upper, err := x.Divide(r.commit, r.source, &p, staying, leafHeight)
	if err != nil {
		return err
	}
	r.new, r.fence = two(lower, upper), fence
	_, err = x.finishReshaping(r)
	return err
}

// chooseFence returns the entries that stay in a leaf, and the shortest key that separates them
// from the rest. Half of the entries stay. But all of them stay if the key comes after every key in
// the node, so that rising keys fill their leaves. It fails if the cell has changed.
func (x *index) chooseFence(g *offptr.Guard, p *leaves.Place, key []byte, isLastLeaf bool) (staying leaves.Mask, fence []byte, ok bool) {
	last, ok := x.KeyAt(g, leaves.EntrySlot, p, p.Entries.Last())
	if !ok {
		return 0, nil, false
	}
	if isLastLeaf && bytes.Compare(last, key) < 0 {
		return p.Entries, shortestAbove(last, key), true
	}
	moving := p.Entries
	for range p.Entries.Count() / 2 {
		moving = moving.Rest()
	}
	staying = p.Entries &^ moving
	if staying == 0 {
		fault.Corrupt("the leaf at %#x has one entry, and is full", p.Word.Block())
	}
	below, ok := x.KeyAt(g, leaves.EntrySlot, p, staying.Last())
	if !ok {
		return 0, nil, false
	}
	below = bytes.Clone(below) // the slot that protects the key is about to be reused
	above, ok := x.KeyAt(g, leaves.EntrySlot, p, moving.First())
	if !ok {
		return 0, nil, false
	}
	return staying, shortestAbove(below, above), true
}

// shortestAbove returns the shortest prefix of key that is greater than lesser.
func shortestAbove(lesser, key []byte) []byte {
	if bytes.Compare(lesser, key) >= 0 {
		fault.Corrupt("the keys of a leaf are out of order")
	}
	return key[:commonPrefix(lesser, key)+1]
}
