package skiplist

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// Root is the body of an ordered map. Another kind may embed a Root.
type Root struct {
	table leaves.Root
	top   leaves.Cell // links the top node, or the only leaf
}

// Init prepares a zeroed root that nobody else can see yet.
func (r *Root) Init() {
	r.table.Init()
	r.top.StoreRelease(leaves.MakeWord(leafHeight, 0, 0))
}

// nodeHeader begins a node. A node with n children is:
//
//	| nodeHeader | the prefix, padded to a word | n heads | n cells | n ends, of 32 bits | the fences |
//
// All fences but the first begin with the prefix. A head is the next eight bytes of a fence as a
// big-endian number, padded with zeros, so that a search mostly compares words. The whole fences
// lie back to back, and the ends say where each fence stops. The node's maker writes the whole node
// before linking it. Afterwards only the cells change.
type nodeHeader struct {
	_          offptr.Block
	kind       leaves.BlockKind
	count      uint8
	_          [2]byte
	prefixSize uint32
}

const (
	nodeHeaderSize = 16
	endSize        = 4

	// fanout is the most children of a node.
	fanout = 32*shm.Normal + 4*shm.Tiny

	leafHeight = 1
)
