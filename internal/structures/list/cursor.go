package list

import (
	"bytes"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
)

// cursor is the list's keyed.Cursor.
type cursor struct {
	*list
	key   keyed.Key
	place chain.Place
	next  chain.Node // the node that Put links
}

func (c *cursor) Find(g *offptr.Guard, k keyed.Key) (value []byte, found bool) {
	c.key, c.place = k, c.chain.Find(g, c.head, k)
	return c.Current()
}

func (c *cursor) Current() (value []byte, found bool) {
	if !c.place.Found {
		return nil, false
	}
	return c.chain.Value(c.place.Node), true
}

func (c *cursor) NewValue(g *offptr.Guard, k keyed.Key, size shm.Size) (value []byte, err error) {
	c.next, err = c.chain.New(g, k, size)
	if err != nil {
		return nil, err
	}
	return c.chain.Value(c.next), nil
}

func (c *cursor) Put(g *offptr.Guard) (done bool, err error) {
	for !c.chain.Put(g, c.place, c.next) {
		if !c.searchAgain(g) {
			return false, nil
		}
	}
	return true, nil
}

func (c *cursor) Delete(g *offptr.Guard) (done bool) {
	for !c.chain.Delete(g, c.place) {
		if !c.searchAgain(g) {
			return false
		}
	}
	return true
}

// searchAgain follows a failed CAS. It reports whether the key still has the same value, in the
// same node or in a copy that compaction has made.
func (c *cursor) searchAgain(g *offptr.Guard) (isSame bool) {
	was := c.place // chain.TargetSlot protects its node, so the node cannot be reused
	c.place = c.chain.Find(g, c.head, c.key)
	if !was.Found || !c.place.Found {
		return was.Found == c.place.Found
	}
	return was.At == c.place.At || bytes.Equal(c.chain.Value(was.Node), c.chain.Value(c.place.Node))
}

// Walk goes only up.
func (c *cursor) Walk(g *offptr.Guard, from leaves.Bound, visit leaves.Visitor) {
	nodes := &c.chain
	nodes.Walk(g, nodes.Start, from.Key, func(n chain.Node) bool { return visit(nodes.Key(n), nodes.Value(n)) }, nil)
}

func (c *cursor) Count(g *offptr.Guard) (keys int) {
	c.chain.Walk(g, c.chain.Start, keyed.Key{}, func(chain.Node) bool {
		keys++
		return true
	}, nil)
	return keys
}

// ClearSome deletes the first key that is at least from, and moves from past that key.
func (c *cursor) ClearSome(g *offptr.Guard, from *keyed.Key) (more bool) {
	c.chain.Walk(g, c.chain.Start, *from, func(n chain.Node) bool {
		k := c.chain.Key(n)
		from.Order, from.Bytes, more = k.Order, append(from.Bytes[:0], k.Bytes...), true
		return false
	}, nil)
	if !more {
		return false
	}
	_, found := c.Find(g, *from)
	for found && !c.Delete(g) {
		found = c.place.Found
	}
	*from = from.After()
	return true
}
