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
	"io/fs"
	"math/bits"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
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
	Mem  shm.Memory
	Heap *heap.Heap
	// Start returns a link, never marked, that comes before every node of this order.
	Start func(order uint64) *Link
	// Stop returns the link of a stop that is in the chain.
	Stop func(number uint64) *Link
}

// Node returns the node at an offset.
func (c *Chain) Node(at shm.Offset) Node { return Node{at, shm.At[header](c.Mem, at)} }

// Key returns a node's key, in place.
func (c *Chain) Key(n Node) Key {
	size := shm.Offset(n.sizes.Load() >> valueBits)
	c.Heap.Require(n.At, headerSize+size)
	return Key{n.order.Load(), c.Mem.Bytes(n.At+headerSize, size)}
}

// Extent returns where a node's value lies.
func (c *Chain) Extent(n Node) (at, size shm.Offset) {
	sizes := shm.Offset(n.sizes.Load())
	at, size = ValueAt(int(sizes>>valueBits)), sizes&(1<<valueBits-1)
	c.Heap.Require(n.At, at+size)
	return n.At + at, size
}

// Value returns a node's value, in place.
func (c *Chain) Value(n Node) []byte { return c.Mem.Bytes(c.Extent(n)) }

// ValueAt returns how far into a node the value begins.
func ValueAt(keySize int) shm.Offset { return headerSize + shm.Align(shm.Offset(keySize), 8) }

// New returns a fresh node with room for a value.
func (c *Chain) New(g *hazard.Guard, k Key, valueSize shm.Offset) (Node, error) {
	if len(k.Bytes) > MaxKey {
		return Node{}, fmt.Errorf("%w: a key of %d bytes is over the limit of %d", fs.ErrInvalid, len(k.Bytes), MaxKey)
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

// trusted is how many keys of one order a search passes before it verifies that
// they rise. With the check on orders, that finds any cycle in a damaged chain.
const trusted = 1 << 8

// search is how far a Find has come.
type search struct {
	prev  *Link
	pred  shm.Offset // the node that holds prev, if one does
	floor uint64     // its order
	slot  int        // the one that does not protect it
}

// run passes the unmarked nodes whose orders rise and are below order, which is
// nearly all of a search. It returns the next link, and protects a node there.
func (s *search) run(mem shm.Memory, g *hazard.Record, order uint64) Ref {
	prev, pred, floor, slot := s.prev, s.pred, s.floor, s.slot
	cur := prev.Load()
	for cur-1 < stop-1 { // a node, and prev is not marked
		g.Set(slot&1, shm.Offset(cur))
		if now := prev.Load(); now != cur {
			cur = now
			continue
		}
		n := shm.At[header](mem, shm.Offset(cur))
		succ, o := n.next.Load(), n.order.Load()
		if succ&mark != 0 || o >= order || o <= floor {
			break
		}
		prev, pred, floor, slot, cur = &n.next, shm.Offset(cur), o, slot^1, succ
	}
	s.prev, s.pred, s.floor, s.slot = prev, pred, floor, slot
	return cur
}

// Find returns the place of k, searching from a link that comes before it. It
// protects the place in slots 0 and 1, and unlinks the marked nodes on its way.
func (c *Chain) Find(g *hazard.Guard, start *Link, k Key) Place {
	s := search{prev: start}
	for ties := 0; ; {
		cur := s.run(c.Mem, g.Record, k.Order)
		switch {
		case cur == 0:
			return Place{prev: s.prev}
		case cur&mark != 0 && s.pred == 0:
			fault.Corrupt("the head of a chain is marked")
		case cur&mark != 0:
			s = search{prev: start}
			continue
		case cur&stop != 0:
			order := bits.Reverse64(uint64(cur &^ stop))
			if order >= k.Order && c.Stop != nil {
				return Place{prev: s.prev, cur: cur, Found: order == k.Order}
			}
			rising(Key{Order: s.floor}, Key{Order: order})
			start = c.stop(cur)
			s = search{prev: start, floor: order}
			continue
		}
		n := c.Node(shm.Offset(cur))
		succ, order := n.next.Load(), n.order.Load()
		switch {
		case succ&mark != 0:
			c.unlink(g, s.prev, cur, succ)
			continue
		case order > k.Order:
			return Place{prev: s.prev, cur: cur}
		case order == k.Order:
			if sign := bytes.Compare(c.Key(n).Bytes, k.Bytes); sign >= 0 {
				return Place{n, sign == 0, s.prev, cur, succ}
			}
		}
		if ties++; order < s.floor {
			rising(Key{Order: s.floor}, Key{Order: order})
		} else if s.pred != 0 && ties > trusted {
			rising(c.Key(c.Node(s.pred)), c.Key(n))
		}
		s = search{&n.next, n.At, order, s.slot ^ 1}
	}
}

func rising(a, b Key) {
	if a.compare(b) >= 0 {
		fault.Corrupt("the keys of a chain are out of order")
	}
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
