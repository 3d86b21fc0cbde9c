package skiplist

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// node is a node that the caller protects, or has yet to link. The zero value stands for none.
type node struct {
	at      shm.Offset
	headsAt shm.Offset
	count   int
	prefix  int // the prefix's size
}

func nodeSize(count, prefix, fenceBytes int) shm.Size {
	return nodeHeaderSize + shm.Align(shm.Size(prefix), shm.WordSize) + shm.Size(count*(2*shm.WordSize+endSize)+fenceBytes)
}

func (x *index) nodeAt(block offptr.Ptr[offptr.Block]) node {
	shm.Step(shm.Plain)
	h := shm.At[nodeHeader](x.Mem, block.Offset())
	n := node{at: block.Offset(), count: int(h.count), prefix: int(h.prefixSize)}
	if h.kind != leaves.NodeBlock || n.count == 0 || n.count > fanout {
		fault.Corrupt("the block at %#x is no node", block)
	}
	n.headsAt = n.at + nodeHeaderSize + shm.Align(shm.Offset(n.prefix), shm.WordSize)
	return n
}

func (n node) block() offptr.Ptr[offptr.Block] { return offptr.Ptr[offptr.Block](n.at) }
func (n node) cellsAt() shm.Offset             { return n.headsAt + shm.Offset(n.count*shm.WordSize) }
func (n node) endsAt() shm.Offset              { return n.headsAt + shm.Offset(n.count*2*shm.WordSize) }
func (n node) fencesAt() shm.Offset            { return n.endsAt() + shm.Offset(n.count*endSize) }

func (x *index) heads(n node) []uint64 { return shm.Array[uint64](x.Mem, n.headsAt, n.count) }
func (x *index) cells(n node) []leaves.Cell {
	return shm.Array[leaves.Cell](x.Mem, n.cellsAt(), n.count)
}

func (x *index) cell(n node, i int) *leaves.Cell {
	return shm.At[leaves.Cell](x.Mem, n.cellsAt()+shm.Offset(i*shm.WordSize))
}

func (x *index) prefix(n node) []byte {
	x.Heap.RequireSize(n.at, nodeHeaderSize+shm.Size(n.prefix))
	return x.Mem.Bytes(n.at+nodeHeaderSize, shm.Size(n.prefix))
}

// end returns how many bytes the fences of the first i children have.
func (x *index) end(n node, i int) shm.Size {
	if i == 0 {
		return 0
	}
	return shm.Size(binary.LittleEndian.Uint32(x.Mem.Bytes(n.endsAt()+shm.Offset((i-1)*endSize), endSize)))
}

// fence returns the least key that belongs to child i, in place.
func (x *index) fence(n node, i int) []byte {
	start, end := x.end(n, i), x.end(n, i+1)
	fence := x.Mem.Bytes(n.fencesAt().Plus(start), end-start)
	x.Heap.RequireSize(n.at, n.fencesAt().Minus(n.at)+end)
	return fence
}

// appendFences appends the fences of the children from first to before end.
func (x *index) appendFences(fences [][]byte, n node, first, end int) [][]byte {
	for i := first; i < end; i++ {
		fences = append(fences, x.fence(n, i))
	}
	return fences
}

// size returns how many bytes of its block a node uses.
func (x *index) size(n node) shm.Size { return n.fencesAt().Minus(n.at) + x.end(n, n.count) }

// childFor returns the last child whose fence is at most key, or with isBelow less than key. The
// first child's fence counts as less than any key.
func (x *index) childFor(n node, key []byte, isBelow bool) int {
	rest := key
	if n.prefix > 0 {
		switch bytes.Compare(key[:min(len(key), n.prefix)], x.prefix(n)) {
		case -1:
			return 0
		case 1:
			return n.count - 1
		}
		rest = key[n.prefix:]
	}
	head, heads := leaves.HeadOf(rest), (*[fanout]uint64)(x.Mem.Part(n.headsAt, shm.Size(n.count)*shm.WordSize).Base())
	var child uint
	for unknown := uint(n.count); unknown > 1; { // without a branch on the heads, which could not be predicted
		half := unknown / 2
		_, isLess := bits.Sub64(heads[(child+half)%fanout], head, 0)
		child += half & -uint(isLess)
		unknown -= half
	}
	if int(child)+1 < n.count && heads[(child+1)%fanout] == head {
		return x.breakTie(n, int(child), key, isBelow)
	}
	return int(child)
}

// breakTie is childFor among child and the following children with equal heads, by their whole
// fences.
func (x *index) breakTie(n node, child int, key []byte, isBelow bool) int {
	heads := x.heads(n)
	end := child + 2
	for end < len(heads) && heads[end] == heads[child+1] {
		end++
	}
	for end-child > 1 {
		middle := (child + end) / 2
		if sign := bytes.Compare(x.fence(n, middle), key); sign < 0 || sign == 0 && !isBelow {
			child = middle
		} else {
			end = middle
		}
	}
	return child
}

// commonPrefix returns how many bytes two keys have in common at their start.
func commonPrefix(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// newNode allocates, for a commit, a node with these fences. The caller fills in its cells.
func (x *index) newNode(c *offptr.Commit, source offptr.Source, fences [][]byte) (node, error) {
	count, fenceBytes, longest := len(fences), 0, 0
	for _, fence := range fences {
		fenceBytes += len(fence)
		longest = max(longest, len(fence))
	}
	var prefix []byte
	if count > 1 && longest > 8 { // otherwise the heads hold all of each fence
		prefix = fences[1][:commonPrefix(fences[1], fences[count-1])]
	}
	size := nodeSize(count, len(prefix), fenceBytes)
	block, err := x.AllocAtLeast(c.Guard(), source, size, leaves.Roomy)
	if err != nil {
		return node{}, err
	}
	c.Link(block)
	h := shm.At[nodeHeader](x.Mem, block.Offset())
	h.kind, h.count, h.prefixSize = leaves.NodeBlock, uint8(count), uint32(len(prefix))
	n := x.nodeAt(block)
	copy(x.prefix(n), prefix)
	heads, ends := x.heads(n), x.Mem.Bytes(n.endsAt(), shm.Size(count*endSize))
	room, end := x.Mem.Bytes(n.fencesAt(), shm.Size(fenceBytes)), 0
	for i, fence := range fences {
		heads[i] = leaves.HeadOf(fence[min(len(prefix), len(fence)):])
		end += copy(room[end:], fence)
		binary.LittleEndian.PutUint32(ends[i*endSize:], uint32(end))
	}
	heads[0] = 0
	return n, nil
}

// word returns the word that links a node of this height.
func (n node) word(height int) leaves.Word { return leaves.MakeWord(height, 1, n.block()) }
