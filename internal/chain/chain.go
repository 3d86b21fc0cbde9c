// Package chain is the sorted, lock-free linked list (Harris and Michael) under
// the list, the hash map and the directory of names.
//
// Invariant: from any start, the nodes that are not marked have rising keys. Only
// a node's link ever changes, and once marked it never changes again.
//
// Every change takes effect at one CAS:
//
//	insert   the predecessor's link turns to the new node
//	delete   the node's link gains the mark
//	replace  the node's link gains the mark and turns to the new node
//
// A lookup takes effect when it reads the unmarked link of the node that it
// finds, or else the link that passes over the key.
//
// A writer that dies before its CAS leaves a fresh block, which its guard names.
// One that dies after it leaves a marked node, which the next Find to pass
// unlinks; its guard keeps that node in the Pin slot, so that Complete can.
//
// A chain may hold stops: links of its user's, never removed, at which searches
// can start. A link to a stop holds the stop's number, whose reversed bits are its
// order, so a search that ends there does not touch it.
package chain

import (
	"bytes"
	"cmp"
	"fmt"
	"math/bits"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/shm"
)

// Ref is the value of a link: zero, a node's offset or a stop's number, and a mark.
type Ref uint64

const (
	mark Ref = 1 << 63 // the node that holds this link is deleted
	stop Ref = 1 << 62
)

// Link is a shared word that holds a Ref.
type Link = shm.Word[Ref]

// Pin is the hazard slot that searches leave alone.
const Pin = hazard.Slots - 1

// Key orders nodes: by Order, and then by Bytes.
type Key struct {
	Order uint64
	Bytes []byte
}

func (k Key) compare(other Key) int {
	if k.Order != other.Order {
		return cmp.Compare(k.Order, other.Order)
	}
	return bytes.Compare(k.Bytes, other.Bytes)
}

// header begins a node. The key's bytes follow, and from the next word the value.
type header struct {
	_     hazard.Link
	next  Link
	order shm.Counter
	sizes shm.Counter // key<<valueBits | value
}

const (
	headerSize = 32
	valueBits  = 40
	// MaxKey is the most bytes that a key may have.
	MaxKey = 1<<(64-valueBits) - 1
)

// Node is a protected or fresh node.
type Node struct {
	At shm.Offset
	*header
}

// Deleted reports whether the node is marked.
func (n Node) Deleted() bool { return n.next.Load()&mark != 0 }

// Chain is a view of the chains of one structure.
type Chain struct {
	Mem shm.Memory
	// Start returns a link, never marked, that comes before every node of this order.
	Start func(order uint64) *Link
	// Stop returns the link of a stop that is in the chain.
	Stop func(number uint64) *Link
}

// Node returns the node at an offset.
func (c *Chain) Node(at shm.Offset) Node { return Node{at, shm.At[header](c.Mem, at)} }

// Key returns a node's key, in place.
func (c *Chain) Key(n Node) Key {
	return Key{n.order.Load(), c.Mem.Bytes(n.At+headerSize, shm.Offset(n.sizes.Load()>>valueBits))}
}

// Extent returns where a node's value lies.
func (c *Chain) Extent(n Node) (at, size shm.Offset) {
	sizes := shm.Offset(n.sizes.Load())
	return n.At + ValueAt(int(sizes>>valueBits)), sizes & (1<<valueBits - 1)
}

// Value returns a node's value, in place.
func (c *Chain) Value(n Node) []byte { return c.Mem.Bytes(c.Extent(n)) }

// ValueAt returns how far into a node the value begins.
func ValueAt(keySize int) shm.Offset { return headerSize + shm.Align(shm.Offset(keySize), 8) }

// New returns a fresh node with room for a value.
func (c *Chain) New(g *hazard.Guard, k Key, valueSize shm.Offset) (Node, error) {
	if len(k.Bytes) > MaxKey {
		return Node{}, fmt.Errorf("a key of %d bytes is over the limit of %d", len(k.Bytes), MaxKey)
	}
	at, err := g.New(ValueAt(len(k.Bytes))+valueSize, hazard.Insist)
	if err != nil {
		return Node{}, err
	}
	n := c.Node(at)
	n.order.Publish(k.Order)
	n.sizes.Publish(uint64(len(k.Bytes))<<valueBits | uint64(valueSize))
	shm.Copy(c.Key(n).Bytes, k.Bytes)
	return n, nil
}

// Place is where a key is, or would be.
type Place struct {
	Node      // if Found
	Found     bool
	prev      *Link
	cur, succ Ref
}

// trusted is how many steps a search takes before it begins to verify the order
// of the keys, which any cycle in a damaged chain breaks.
const trusted = 1 << 10

// Find returns the place of k, searching from a link that comes before it. It
// protects the place in slots 0 and 1, and unlinks the marked nodes on its way.
func (c *Chain) Find(g *hazard.Guard, start *Link, k Key) Place {
	prev, slot := start, 0
	var last Key
	var ordered bool // last is the key of prev's node
	for steps := 0; ; steps++ {
		cur := prev.Load()
		if cur-1 >= stop-1 { // nil, a stop, or marked
			switch order := bits.Reverse64(uint64(cur &^ stop)); {
			case cur&mark != 0 && prev != start:
				prev, ordered = start, false
				continue
			case cur&mark != 0:
				fault.Corrupt("the head of a chain is marked")
			case cur == 0 || order >= k.Order && c.Stop != nil:
				return Place{prev: prev, cur: cur, Found: cur != 0 && order == k.Order}
			default:
				ordered, last = true, c.after(ordered, last, Key{Order: order})
				start = c.stop(cur)
				prev = start
				continue
			}
		}
		if g.Set(slot, shm.Offset(cur)); prev.Load() != cur {
			continue
		}
		n := c.Node(shm.Offset(cur))
		succ := n.next.Load()
		if succ&mark != 0 {
			c.unlink(g, prev, cur, succ)
			continue
		}
		if order := n.order.Load(); order > k.Order {
			return Place{prev: prev, cur: cur}
		} else if order == k.Order {
			if sign := bytes.Compare(c.Key(n).Bytes, k.Bytes); sign >= 0 {
				return Place{n, sign == 0, prev, cur, succ}
			}
		}
		if ordered = ordered && steps > trusted; steps >= trusted {
			ordered, last = true, c.after(ordered, last, c.Key(n))
		}
		prev, slot = &n.next, slot^1
	}
}

func (c *Chain) after(ordered bool, last, k Key) Key {
	if ordered && last.compare(k) >= 0 {
		fault.Corrupt("the keys of a chain are out of order")
	}
	return k
}

func (c *Chain) stop(r Ref) *Link {
	if c.Stop == nil {
		fault.Corrupt("a link has the impossible value %#x", uint64(r))
	}
	return c.Stop(uint64(r &^ stop))
}

func (c *Chain) unlink(g *hazard.Guard, prev *Link, cur, succ Ref) bool {
	return g.Unlink(shm.Offset(cur), func() bool { return prev.CompareAndSwap(cur, succ&^mark) })
}

// Put links a fresh node at its place, in place of the node found there, if any.
// It fails if the place has changed.
func (c *Chain) Put(g *hazard.Guard, p Place, n Node) bool {
	if !p.Found {
		n.next.Publish(p.cur)
		return g.Link(func() bool { return p.prev.CompareAndSwap(p.cur, Ref(n.At)) })
	}
	n.next.Publish(p.succ)
	g.Keep(Pin, p.At)
	if !g.Link(func() bool { return p.next.CompareAndSwap(p.succ, Ref(n.At)|mark) }) {
		return false
	}
	c.remove(g, p, Ref(n.At))
	return true
}

// Delete deletes the node that was found. It fails if the place has changed.
func (c *Chain) Delete(g *hazard.Guard, p Place) bool {
	g.Keep(Pin, p.At)
	if !p.next.CompareAndSwap(p.succ, p.succ|mark) {
		return false
	}
	c.remove(g, p, p.succ)
	return true
}

func (c *Chain) remove(g *hazard.Guard, p Place, succ Ref) {
	if !c.unlink(g, p.prev, p.cur, succ) {
		c.Complete(g)
	}
}

// Complete unlinks the node in the Pin slot, if it is marked.
func (c *Chain) Complete(g *hazard.Guard) {
	if at := g.Held(Pin); at != 0 && c.Node(at).Deleted() {
		k := c.Key(c.Node(at))
		c.Find(g, c.Start(k.Order), k)
	}
}

// PutStop links the stop of this number, whose link only the caller may write,
// unless it is linked already. Its order must be no node's.
func (c *Chain) PutStop(g *hazard.Guard, start *Link, number uint64, link *Link) {
	for {
		p := c.Find(g, start, Key{Order: bits.Reverse64(number)})
		if p.Found {
			return
		}
		link.Publish(p.cur)
		if p.prev.CompareAndSwap(p.cur, stop|Ref(number)) {
			return
		}
	}
}
