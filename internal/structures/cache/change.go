package cache

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// ErrTooLarge is the public package's, which documents it.
var ErrTooLarge = errors.New("entry too large")

// entriesAtLeast is how many of the largest entries make up the bound.
const entriesAtLeast = 8

// explainNeverFits takes the error for a value that is larger than the segment's largest block.
func (h *Handle) explainNeverFits(err error) error {
	if int64(h.domain.Heap.Largest()) < h.maxBytes/entriesAtLeast {
		return err
	}
	return fmt.Errorf("%w: %w: %w", fs.ErrInvalid, ErrTooLarge, err)
}

// condition says whether a change may be made to a key, given its node.
type condition func(node) bool

func always(node) bool { return true }

// deleteAt deletes the node that was found. It fails if the place has changed.
func (h *Handle) deleteAt(c *call, p chain.Place) bool {
	shm.RaceRelease(h.Root)
	if !h.Chain.Delete(c.Guard, p) {
		return false
	}
	h.noteGone(p.Order(), nodeOf(&h.Chain, p.Node)) // which chain.TargetSlot protects
	c.Guard.ScanIfDue()
	return true
}

// delete deletes a key's node, if it has one, and reports whether the condition allowed that.
func (h *Handle) delete(c *call, k keyed.Key, allowed condition) bool {
	for {
		place := h.find(c.Guard, k)
		if !allowed(h.nodeAt(&place)) {
			return false
		}
		if !place.Found || h.deleteAt(c, place) {
			return true
		}
	}
}

// store gives a key a value and reports true, unless the condition forbids it. If the value cannot
// be stored, the key is deleted on the same condition, since what it has is out of date.
func (h *Handle) store(c *call, k keyed.Key, value []byte, e expiry, allowed condition) (done bool, err error) {
	done, err = h.put(c, k, value, e, allowed)
	if err != nil {
		return h.delete(c, k, allowed), h.handle.Wrap(err)
	}
	return done, nil
}

// put makes room for a new node, and links it if the condition allows.
func (h *Handle) put(c *call, k keyed.Key, payload []byte, e expiry, allowed condition) (done bool, err error) {
	if size := int64(len(k.Bytes) + len(payload)); size > h.maxBytes/entriesAtLeast {
		return false, fmt.Errorf("%w: %w: its key and value have %d bytes, and a cache of %d takes at most %d",
			fs.ErrInvalid, ErrTooLarge, size, h.maxBytes, h.maxBytes/entriesAtLeast)
	}
	size, tallied := blockSize(k.Bytes, payload), c.Guard.Tally.Totals().Bytes
	start := h.index.Ready(c.Guard, k.Order)
	chain.PrefetchAfter(h.Chain.Mem, start) // which arrives while the new node is made
	if !h.hasAllowance(c, size) {
		h.prepareFor(c, k, size)
	}
	block, err := h.allocate(c, k, shm.Size(headerSize+len(payload)), size)
	if err == nil {
		n := nodeOf(&h.Chain, block)
		n.expiry.StoreRelease(e)
		shm.Copy(n.payload, payload)
		done = h.link(c, start, k, block, allowed)
		c.Guard.Discard()
	}
	h.spend(c, max(size, c.Guard.Tally.Totals().Bytes-tallied)) // which is more if the index has grown
	return done, err
}

// link puts a node that is filled in, but for its usage, in the key's place.
func (h *Handle) link(c *call, start *chain.Link, k keyed.Key, block chain.Node, allowed condition) bool {
	n := nodeOf(&h.Chain, block)
	e := n.expiry.Load()
	shm.RaceRelease(h.Root)
	for {
		place := h.Chain.Find(c.Guard, start, k)
		old := h.nodeAt(&place)
		if !allowed(old) {
			return false
		}
		var u usage
		isNewKey := !old.isEntry() && !e.isClaim()
		if isNewKey {
			u = h.admit(c, k.Order, blockSize(k.Bytes, n.payload))
		} else if old.isEntry() {
			u = old.usage.Load()
		}
		n.usage.StoreRelease(u)
		if !h.Chain.Put(c.Guard, place, block) {
			continue
		}
		h.noteGone(k.Order, old) // which chain.TargetSlot protects
		h.noteExpiry(k.Order, e)
		if isNewKey {
			h.noteNewKey(c, k.Order, u.position())
		}
		return true
	}
}

// noteNewKey gives a new key its slot in the ring, and lets the index grow.
func (h *Handle) noteNewKey(c *call, order uint64, at position) {
	if at != 0 {
		h.pushRing(order, at)
	}
	if c.Local.untilGrow > 0 {
		c.Local.untilGrow--
		return
	}
	guards := h.measure(c)
	c.Local.untilGrow = h.index.Grow(c.Guard, h.entriesToIndex(c), uint(guards))
}
