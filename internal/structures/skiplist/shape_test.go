//go:build !sim

package skiplist

import (
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// For tests that judge the shape of a tree at rest.
const (
	Fanout      = fanout
	LeafEntries = leafEntries
)

// Top returns the cell from which the tree hangs.
func (t *Typed[K, V]) Top() *leaves.Cell { return &t.index.root.top }

// Node is the parts of a node, in place.
type Node struct {
	Header []byte
	Heads  []uint64
	Cells  []leaves.Cell
	Fences [][]byte
}

// Node returns the node that hangs from a cell.
func (t *Typed[K, V]) Node(cell *leaves.Cell) Node {
	x := t.index
	n := x.nodeAt(cell.Load().Block())
	return Node{x.Mem.Bytes(n.at, nodeHeaderSize), x.heads(n), x.cells(n), x.appendFences(nil, n, 0, n.count)}
}

// Leaves returns the number of lowest cells under a cell, which is how many a walk reads.
func (t *Typed[K, V]) Leaves(cell *leaves.Cell) (n int) {
	if cell.Load().Depth() == leafHeight {
		return 1
	}
	cells := t.Node(cell).Cells
	for i := range cells {
		n += t.Leaves(&cells[i])
	}
	return n
}

// ForbidMerges posts or withdraws a batch's hint, which is the third word of the root.
func (t *Typed[K, V]) ForbidMerges(isForbidden bool) {
	var until shm.Instant
	if isForbidden {
		until = shm.Now().Add(90 * time.Millisecond)
	}
	shm.At[shm.Word[shm.Instant]](t.index.Mem, t.Keyed.Untyped.Root+2*shm.WordSize).Store(until)
}
