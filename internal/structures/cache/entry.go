package cache

import (
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// node is an entry or a claim that the caller protects, or has yet to link. The zero value
// stands for a key that has neither.
type node struct {
	*header
	payload []byte // in place
}

func (n node) exists() bool  { return n.header != nil }
func (n node) isClaim() bool { return n.exists() && n.expiry.Load().isClaim() }
func (n node) isEntry() bool { return n.exists() && !n.expiry.Load().isClaim() }

// isCurrent reports whether the node is an entry that has not expired.
func (n node) isCurrent(now shm.Instant) bool { return n.isEntry() && !n.expiry.Load().passedBy(now) }

// isCurrentNow reads the clock only if it must.
func (n node) isCurrentNow() bool {
	return n.exists() && (n.expiry.Load() == never || n.isCurrent(shm.Now()))
}

// noteUse writes nothing once the count is at its top, so that a popular entry stays in every
// core's cache.
func (n node) noteUse() {
	if u := n.usage.Load(); u.uses() < maxUses {
		n.usage.StoreRelease(u + 1)
	}
}

// expiryAfter returns the expiry for a time to live that is not negative.
func expiryAfter(ttl time.Duration) expiry {
	if ttl == 0 {
		return never
	}
	return expiry(shm.Now().Add(ttl))
}

func nodeOf(c *chain.Chain, n chain.Node) node {
	at, size := c.ValueExtent(n)
	if size < headerSize {
		fault.Corrupt("the entry at %#x is too small", n.At)
	}
	return node{shm.At[header](c.Mem, at), c.Mem.Bytes(at+headerSize, size-headerSize)}
}

// nodeAt returns the node that a search has found, if any.
func (v *view) nodeAt(p *chain.Place) node {
	shm.RaceAcquire(v.Root)
	if !p.Found {
		return node{}
	}
	return nodeOf(&v.Chain, p.Node)
}

// blockSize returns how much of the bound a node takes.
func blockSize(key, payload []byte) int64 {
	return int64(heap.RoundUp(chain.BeforeValue(shm.Size(len(key))) + headerSize + shm.Size(len(payload))))
}

// sizeAt returns the blockSize of the node that a search has found, or zero.
func (v *view) sizeAt(p *chain.Place) int64 {
	if !p.Found {
		return 0
	}
	return int64(heap.RoundUp(v.Chain.Size(p.Node)))
}

// keyOf gives a key its order.
func (v *view) keyOf(key []byte) keyed.Key { return keyed.Key{Order: v.index.Order(key), Bytes: key} }

// find returns the place of a key.
func (v *view) find(g *offptr.Guard, k keyed.Key) chain.Place {
	return v.Chain.Find(g, v.Chain.Start(k.Order), k)
}

// walk calls visit for each node from a key on, in the chain's order, until it returns false.
func (v *view) walk(g *offptr.Guard, from keyed.Key, visit func(keyed.Key, node) bool) {
	v.Chain.Walk(g, v.Chain.Start, from, func(n chain.Node) bool {
		shm.RaceAcquire(v.Root)
		return visit(v.Chain.Key(n), nodeOf(&v.Chain, n))
	}, nil)
}

// walkCurrent is walk for the entries that had not expired when it began.
func (v *view) walkCurrent(g *offptr.Guard, from keyed.Key, visit func(keyed.Key, node) bool) {
	now := shm.Now()
	v.walk(g, from, func(k keyed.Key, n node) bool { return !n.isCurrent(now) || visit(k, n) })
}

func (v *view) countCurrent(g *offptr.Guard) (entries int) {
	v.walkCurrent(g, keyed.Key{}, func(keyed.Key, node) bool {
		entries++
		return true
	})
	return entries
}

// successor returns the least key that is greater than k, with its bytes in buffer.
func successor(k keyed.Key, buffer []byte) keyed.Key {
	return keyed.Key{Order: k.Order, Bytes: append(append(buffer[:0], k.Bytes...), 0)}
}
