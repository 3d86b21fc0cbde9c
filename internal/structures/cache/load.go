package cache

import (
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// lookup returns a key's node, and if that is an entry its time to live, or zero for no expiry.
// It deletes an entry that has expired.
func (h *Handle) lookup(c *call, k keyed.Key) (_ node, left time.Duration) {
	for {
		place := h.find(c.Guard, k)
		n := h.nodeAt(&place)
		if !n.exists() {
			return n, 0
		}
		e := n.expiry.Load()
		if e == never || e.isClaim() {
			return n, 0
		}
		if left := e.instant().Sub(shm.Now()); left > 0 {
			return n, left
		}
		if h.deleteAt(c, place) {
			count(c, expiration)
			return node{}, 0
		}
	}
}

// load returns the value of a key, in place, and counts a hit or a miss.
func (h *Handle) load(c *call, key []byte) (value []byte, found bool) {
	n, _ := h.lookup(c, h.keyOf(key))
	if !n.isEntry() {
		count(c, miss)
		return nil, false
	}
	count(c, hit)
	n.noteUse()
	return n.payload, true
}
