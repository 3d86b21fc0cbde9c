// Package chain is the sorted, lock-free linked list (Harris and Michael) under
// the list, a topic's positions and the directory of names.
//
// Invariant: from any start, the nodes that are not marked have rising keys. Only
// a node's link ever changes, and once marked it never changes again.
//
// Every change takes effect at one CAS (* is the mark):
//
//	insert N         A ---> C           becomes   A ---> N ---> C
//	delete B         A ---> B ---> C    becomes   A ---> B -*-> C
//	replace B by N   A ---> B ---> C    becomes   A ---> B -*-> N ---> C
//
// A lookup takes effect when it reads the unmarked link of the node that it
// finds, or else the link that passes over the key.
//
// A writer that dies before its CAS leaves an allocated block, which its guard names. A writer that dies after its CAS
// leaves a marked node, which the next Find to pass unlinks. The writer's guard keeps that node in TargetSlot, so that
// an adopter can call UnlinkTarget.
package chain

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Ref is what a link holds: zero at the end, or a node's offset; and a mark.
type Ref uint64

const mark Ref = 1 << 63 // the node that holds this link is deleted

func (r Ref) marked() bool { return r&mark != 0 }

// isNode reports whether r is an unmarked ref to a node.
func (r Ref) isNode() bool { return int64(r) > 0 }

func (r Ref) node() offptr.Ptr[Header] { return offptr.Ptr[Header](r) }

// Link is a shared word that holds a Ref.
type Link = shm.Word[Ref]

// TargetSlot is the hazard slot for the node that an operation is about. Searches leave it alone.
const TargetSlot = offptr.Slots - 1

// Key orders nodes: by Order, and then by Bytes.
type Key struct {
	Order uint64
	Bytes []byte
}

// Compare is bytes.Compare for keys.
func (k Key) Compare(other Key) int {
	if k.Order != other.Order {
		return cmp.Compare(k.Order, other.Order)
	}
	return bytes.Compare(k.Bytes, other.Bytes)
}

// After returns the least key that is greater than k. It appends to k's bytes.
func (k Key) After() Key { return Key{k.Order, append(k.Bytes, 0)} }

// requireRising abandons the operation unless a is below b.
func requireRising(a, b Key) {
	if a.Compare(b) >= 0 {
		fault.Corrupt("the keys of a chain are out of order")
	}
}

// Header begins a node. The key's bytes follow, and from the next word the value.
// The node's maker writes it all before linking it. Then only next changes, by CAS.
type Header struct {
	_     offptr.Block
	next  Link
	order shm.Counter // the key's
	sizes shm.Word[sizes]
}

// sizes has the size of a node's key in its high bits, and the size of the value in its low bits.
type sizes uint64

func (s sizes) key() shm.Size   { return shm.Size(s >> valueBits) }
func (s sizes) value() shm.Size { return shm.Size(s & (1<<valueBits - 1)) }

const (
	orderAt    = 16
	headerSize = 32
	valueBits  = 40
	// MaxKey is the most bytes that a key may have.
	MaxKey = 1<<(64-valueBits) - 1
)

// BeforeValue returns how many bytes of a node precede its value.
func BeforeValue(keySize shm.Size) shm.Size { return headerSize + shm.Align(keySize, shm.WordSize) }

// Node is a node that the caller protects, or has yet to link.
type Node struct {
	At offptr.Ptr[Header]
	*Header
}

// Deleted reports whether the node is marked.
func (n Node) Deleted() bool { return n.next.Load().marked() }

// Chain is a view of the chains of one structure.
type Chain struct {
	Mem  shm.Memory
	Heap *heap.Heap
	Zone heap.Zone // of new nodes
	// Start returns a link, never marked, that comes before every node of this order.
	Start func(order uint64) *Link
}

// Node returns the node that p points to.
func (c *Chain) Node(p offptr.Ptr[Header]) Node {
	return Node{p, shm.At[Header](c.Mem, shm.Offset(p))}
}

// Key returns a node's key, in place.
func (c *Chain) Key(n Node) Key {
	size := n.sizes.Load().key()
	c.Heap.RequireSize(n.At.Offset(), headerSize+size)
	return Key{n.order.Load(), c.Mem.Bytes(n.At.Offset()+headerSize, size)}
}

// ValueExtent returns where a node's value lies.
func (c *Chain) ValueExtent(n Node) (shm.Offset, shm.Size) {
	sizes := n.sizes.Load()
	before := BeforeValue(sizes.key())
	c.Heap.RequireSize(shm.Offset(n.At), before+sizes.value())
	return shm.Offset(n.At).Plus(before), sizes.value()
}

// Value returns a node's value, in place.
func (c *Chain) Value(n Node) []byte { return c.Mem.Bytes(c.ValueExtent(n)) }

// Size returns how many bytes of its block a node uses.
func (c *Chain) Size(n Node) shm.Size {
	at, size := c.ValueExtent(n)
	return at.Plus(size).Minus(n.At.Offset())
}

// New allocates a node with its key, and room for a value.
func (c *Chain) New(g *offptr.Guard, k Key, valueSize shm.Size) (Node, error) {
	keySize := shm.Size(len(k.Bytes))
	if keySize > MaxKey {
		return Node{}, fmt.Errorf("%w: a key of %d bytes is over the limit of %d", fs.ErrInvalid, keySize, MaxKey)
	}
	p, err := offptr.AllocIn[Header](g, c.Zone, BeforeValue(keySize)+valueSize, offptr.Reclaim)
	if err != nil {
		return Node{}, err
	}
	n := c.Node(p)
	n.order.StoreRelease(k.Order)
	n.sizes.StoreRelease(sizes(keySize<<valueBits | valueSize))
	shm.Copy(c.Key(n).Bytes, k.Bytes)
	return n, nil
}
