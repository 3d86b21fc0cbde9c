// Package chain is the sorted, lock-free linked list (Harris and Michael) under
// the list, the hash map and the directory of names.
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
// A writer that dies before its CAS leaves an allocated block, which its guard names.
// One that dies after it leaves a marked node, which the next Find to pass unlinks.
// Its guard keeps that node in TargetSlot, so that an adopter can call UnlinkTarget.
//
// A chain may hold sentinels: links of its user's, never removed, at which searches
// can start. A link to a sentinel holds the sentinel's number, whose reversed bits
// are its order, so a search that ends there does not touch it.
package chain

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"math/bits"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Ref is what a link holds: zero at the end, a node's offset or a sentinel's number; and a mark.
type Ref uint64

const (
	mark     Ref = 1 << 63 // the node that holds this link is deleted
	sentinel Ref = 1 << 62
)

func (r Ref) marked() bool     { return r&mark != 0 }
func (r Ref) isSentinel() bool { return r&sentinel != 0 }

// isNode reports whether r is an unmarked ref to a node.
func (r Ref) isNode() bool { return r-1 < sentinel-1 }

func (r Ref) node() offptr.Ptr[Header] { return offptr.Ptr[Header](r) }
func (r Ref) sentinelNumber() uint64   { return uint64(r &^ sentinel) }
func (r Ref) sentinelOrder() uint64    { return bits.Reverse64(r.sentinelNumber()) }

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

// RequireRising abandons the operation unless a is below b.
func RequireRising(a, b Key) {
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

// sizes is the size of a node's key, above that of its value.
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

// Order returns the order of the node's key.
func (n Node) Order() uint64 { return n.order.Load() }

// Successor returns what the node's link holds, unprotected and perhaps marked: it is only for Prefetch.
func (h *Header) Successor() offptr.Ptr[Header] { return h.next.Load().node() }

// Prefetch asks for a node's order. The offset may be anything.
func Prefetch(mem shm.Memory, node offptr.Ptr[Header]) {
	mem.Prefetch(node.Offset()+orderAt, shm.WordSize)
}

// PrefetchAfter is Prefetch for whatever a link holds.
func PrefetchAfter(mem shm.Memory, link *Link) { Prefetch(mem, link.Load().node()) }

// ValueAt returns where the node's value begins.
func (n Node) ValueAt() shm.Offset { return n.At.Offset().Plus(BeforeValue(n.sizes.Load().key())) }

// Chain is a view of the chains of one structure.
type Chain struct {
	Mem  shm.Memory
	Heap *heap.Heap
	Zone heap.Zone // of new nodes
	// Start returns a link, never marked, that comes before every node of this order.
	Start func(order uint64) *Link
	// Sentinel returns the link of a sentinel that is in the chain. It is nil if there can be none.
	Sentinel func(number uint64) *Link
	// Descend, if not nil, finds a nearer start for searches and walks: a linked node below k, which
	// it protects in slot 0 or 1. That may have been marked since. It is the zero Node if there is none.
	Descend func(g *offptr.Guard, k Key) (pred Node, slot int)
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
	return c.NewWith(g, k, valueSize, offptr.Reclaim)
}

// NewWith is New with a choice of effort.
func (c *Chain) NewWith(g *offptr.Guard, k Key, valueSize shm.Size, effort offptr.Effort) (Node, error) {
	keySize := shm.Size(len(k.Bytes))
	if keySize > MaxKey {
		return Node{}, fmt.Errorf("%w: a key of %d bytes is over the limit of %d", fs.ErrInvalid, keySize, MaxKey)
	}
	p, err := offptr.AllocIn[Header](g, c.Zone, BeforeValue(keySize)+valueSize, effort)
	if err != nil {
		return Node{}, err
	}
	n := c.Node(p)
	n.order.StoreRelease(k.Order)
	n.sizes.StoreRelease(sizes(keySize<<valueBits | valueSize))
	shm.Copy(c.Key(n).Bytes, k.Bytes)
	return n, nil
}

func (c *Chain) sentinelLink(r Ref) *Link {
	if c.Sentinel == nil {
		fault.Corrupt("a link has the impossible value %#x", uint64(r))
	}
	return c.Sentinel(r.sentinelNumber())
}
