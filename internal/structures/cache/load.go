package cache

import (
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// lookup returns a key's item. For an entry it also returns the time left to live, or zero for no
// expiry. It deletes an entry that has expired.
func (h *Handle) lookup(c *call, k keyed.Key) (_ item, left time.Duration) {
	for {
		it := h.find(c, k)
		if !it.exists() {
			return it, 0
		}
		e := it.expiry.Load()
		if e == never || e.isClaim() {
			return it, 0
		}
		if left := e.instant().Sub(shm.Now()); left > 0 {
			return it, left
		}
		if h.deleteItem(c, it) {
			count(c, expiration)
			return item{}, 0
		}
	}
}

// load returns the value of a key, in place, and counts a hit or a miss.
func (h *Handle) load(c *call, key []byte) (value []byte, found bool) {
	it, _ := h.lookup(c, keyed.Key{Bytes: key})
	if !it.isEntry() {
		count(c, miss)
		return nil, false
	}
	count(c, hit)
	it.noteUse()
	return it.payload, true
}
