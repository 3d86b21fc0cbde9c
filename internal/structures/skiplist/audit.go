package skiplist

import (
	"bytes"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/leaves"
)

// keyRange is the keys from low on, and below high unless high is nil.
type keyRange struct{ low, high []byte }

func (r keyRange) has(key []byte) bool {
	return bytes.Compare(key, r.low) >= 0 && (r.high == nil || bytes.Compare(key, r.high) < 0)
}

func (x *index) audit(a *object.Audit, reader *offptr.Guard) {
	w := offptr.Read(reader, &x.root.top)
	x.auditChild(a, reader, w, w.Depth(), keyRange{})
}

// auditChild accounts for the subtree under a cell that has the word w, and verifies the subtree's
// height and keys.
func (x *index) auditChild(a *object.Audit, reader *offptr.Guard, w leaves.Word, height int, keys keyRange) {
	if w.Depth() != height || height < leafHeight || height > leaves.MaxDepth {
		fault.Corrupt("a cell of height %d has the word %#x", height, uint64(w))
	}
	if height == leafHeight {
		x.AuditLeaf(a, w, func(k leaves.Key, _ []byte) {
			if !keys.has(k.Bytes) {
				fault.Corrupt("a key of the leaf at %#x lies beyond its fences", w.Block())
			}
		})
		return
	}
	n := x.nodeAt(w.Block())
	a.NoteLinked(n.block(), x.size(n))
	if w != n.word(height) || !bytes.Equal(x.fence(n, 0), keys.low) {
		fault.Corrupt("the node at %#x is in the wrong place", n.at)
	}
	for i := range n.count {
		child := keyRange{x.fence(n, i), keys.high}
		if i+1 < n.count {
			child.high = x.fence(n, i+1)
		}
		if !child.has(child.low) || !x.matchesHead(n, i) {
			fault.Corrupt("the fences of the node at %#x are out of order", n.at)
		}
		x.auditChild(a, reader, x.peekAtCell(reader, n, i, height-1), height-1, child)
	}
}

// peekAtCell reads a cell of a node that is not protected. Resolving a word of a freed node could
// write anywhere, so for a staged cell it makes a search, which protects the node.
func (x *index) peekAtCell(reader *offptr.Guard, n node, i, height int) leaves.Word {
	if w := x.cell(n, i).Load(); !w.IsStaged() {
		return w
	}
	var p path
	x.descend(reader, &leaves.Bound{Key: leaves.Key{Bytes: bytes.Clone(x.fence(n, i))}}, height, &p, nil)
	return p.word
}

func (x *index) matchesHead(n node, i int) bool {
	rest, hasPrefix := bytes.CutPrefix(x.fence(n, i), x.prefix(n))
	return i == 0 || hasPrefix && x.heads(n)[i] == leaves.HeadOf(rest)
}
