package upgrade

import (
	"bytes"
	"cmp"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// A node, and a ref to one.
const (
	nodeNextAt     = 8
	nodeOrderAt    = 16
	nodeSizesAt    = 24
	nodeHeaderSize = 32
	valueSizeBits  = 40

	markBit     = 1 << 63
	sentinelBit = 1 << 62
)

// node is a node of a chain.
type node struct {
	block
	isDeleted          bool
	order              uint64
	key                []byte
	valueAt, valueSize shm.Size // within the block
}

// nodeIn returns the node in a block, with its unmarked ref to the next.
func (f *oldFile) nodeIn(b block) (n node, next uint64) {
	header := f.read(b, 0, nodeHeaderSize)
	next, sizes := wordIn(header, nodeNextAt), shm.Size(wordIn(header, nodeSizesAt))
	keySize := sizes >> valueSizeBits
	return node{
		block: b, isDeleted: next&markBit != 0, order: wordIn(header, nodeOrderAt), key: f.read(b, nodeHeaderSize, keySize),
		valueAt: nodeHeaderSize + shm.Align(keySize, shm.WordSize), valueSize: sizes & (1<<valueSizeBits - 1),
	}, next &^ markBit
}

// valueOf returns a node's value, which must have at least so many bytes.
func (f *oldFile) valueOf(n node, least shm.Size) []byte {
	if n.valueSize < least {
		fault.Corrupt("the value at %#x is too small", n.At)
	}
	return f.read(n.block, n.valueAt, n.valueSize)
}

// walkChain claims and visits each node of the chain that begins with a ref, deleted nodes too.
// bucket returns the ref of a sentinel. It is nil if the chain can have no sentinels.
func (d *oldDomain) walkChain(ref uint64, bucket func(number uint64) uint64, visit func(node)) {
	var cycle shm.CycleCheck
	last := node{isDeleted: true} // which anything may follow
	for ref != 0 {
		cycle.Visit(shm.Offset(ref))
		if ref&sentinelBit != 0 && bucket != nil {
			number := ref &^ sentinelBit
			sentinel := node{order: bits.Reverse64(number)}
			requireRising(last, sentinel)
			last, ref = sentinel, bucket(number)
			continue
		}
		var n node
		n, ref = d.nodeIn(d.claim(shm.Offset(ref)))
		requireRising(last, n)
		last = n
		visit(n)
	}
}

// requireRising lets only a node that has been replaced have the key of the next node.
func requireRising(n, next node) {
	order := cmp.Compare(n.order, next.order)
	if order == 0 {
		order = bytes.Compare(n.key, next.key)
	}
	if order > 0 || order == 0 && !n.isDeleted {
		fault.Corrupt("the keys of a chain are out of order")
	}
}

// requireHashed verifies the order of a node in a chain that is sorted by hash.
func requireHashed(n node, seed uint64) {
	var digest xxhash.Digest
	digest.ResetWithSeed(seed)
	_, _ = digest.Write(n.key)
	if n.order != digest.Sum64()|1 {
		fault.Corrupt("the key at %#x does not match its hash", n.At)
	}
}

// walkChainBackward claims the nodes of a chain that has no sentinels, and visits the nodes that are not
// deleted, from the last. In that order each node is inserted at the front of a new chain, with no search.
func (d *oldDomain) walkChainBackward(ref uint64, visit func(node)) {
	var nodes []shm.Offset
	d.walkChain(ref, nil, func(n node) {
		if !n.isDeleted {
			nodes = append(nodes, n.At)
		}
	})
	for i := len(nodes) - 1; i >= 0; i-- {
		n, _ := d.nodeIn(d.blockAt(nodes[i]))
		visit(n)
	}
}
