// Package skiplist is the ordered map: a B+ tree whose leaves are copy-on-write. Package leaves
// argues that the operations on keys are correct.
//
// For each of its children a node has a fence, which is the least key that belongs in the child,
// and a cell, which links the child. The depth in a cell's word is the child's height, which for a
// leaf is 1.
//
//	root cell
//	    |
//	    v
//	node: | fences  ""   "m"  "t"  |
//	      | cells   |    |    |    |
//	                v    v    v
//	              leaf  leaf  leaf
//
// Invariant: a node's fences rise and never change, and the first fence is also the node's own
// fence. So a cell has the same range of keys for as long as its node is linked, and a store or a
// delete changes that one cell.
//
// A split or a merge replaces the parent of the children concerned by a copy with other fences. It
// takes effect in one offptr.Commit, of the cell that links the parent and of every cell in each
// node that is replaced. The cells of those nodes become leaves.Gone, and their words go to the new
// nodes. So nobody can change a node that has been unlinked, and a child that a cell still links is
// still in the tree: a search protects each child, and rereads only the child's cell. A search that
// finds a cell Gone starts again from the root.
//
// A commit stages from the top down, so two commits seldom wait for each other. A writer that dies
// between two commits leaves a node that is full or sparse, which does no harm.
package skiplist
