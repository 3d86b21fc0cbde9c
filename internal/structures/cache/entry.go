package cache

import (
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
)

// item is an entry or a claim that the caller protects. The zero value stands for a key that has neither.
type item struct {
	*header
	payload []byte // in place
}

func (it item) exists() bool  { return it.header != nil }
func (it item) isClaim() bool { return it.exists() && it.expiry.Load().isClaim() }
func (it item) isEntry() bool { return it.exists() && !it.expiry.Load().isClaim() }

// isCurrent reports whether the item is an entry that has not expired.
func (it item) isCurrent(now shm.Instant) bool {
	return it.isEntry() && !it.expiry.Load().passedBy(now)
}

// isCurrentNow reads the clock only if it must.
func (it item) isCurrentNow() bool {
	if !it.exists() {
		return false
	}
	e := it.expiry.Load()
	return e == never || !e.isClaim() && !e.instant().HasCome()
}

// noteUse writes nothing once the count is at its top, so that a popular entry stays in every
// core's cache.
func (it item) noteUse() {
	if u := it.usage.Load(); u.uses() < maxUses {
		it.usage.StoreRelease(u + 1)
	}
}

// expiryAfter returns the expiry for a time to live that is not negative.
func expiryAfter(ttl time.Duration) expiry {
	if ttl == 0 {
		return never
	}
	return expiry(shm.Now().Add(ttl))
}

// itemIn returns the item that is the value of a key in the table.
func itemIn(value []byte) item {
	if len(value) < headerSize {
		fault.Corrupt("an entry has only %d bytes", len(value))
	}
	return item{shm.At[header](shm.MemoryOf(value), 0), value[headerSize:]}
}

// itemIf returns the item that a cursor has found, if any.
func (v *view) itemIf(value []byte, found bool) item {
	shm.RaceAcquire(v.Root)
	if !found {
		return item{}
	}
	return itemIn(value)
}

// storedSize returns about how much of the bound an item takes.
func storedSize(key, payload []byte) int64 {
	return int64(leaves.StoredSize(len(key), headerSize+len(payload)))
}

// find moves the call's cursor to a key.
func (v *view) find(c *call, k keyed.Key) item { return v.itemIf(c.Local.cursor.Find(c.Guard, k)) }

// visitor is a leaves.Visitor for items.
type visitor func(keyed.Key, item) bool

// walk calls visit for each item from a key on, in the order of the hashes, until it returns false.
func (v *view) walk(c *call, from keyed.Key, visit visitor) {
	c.Local.cursor.Walk(c.Guard, leaves.Bound{Key: from}, func(k keyed.Key, value []byte) bool {
		return visit(k, v.itemIf(value, true))
	})
}

// seek moves the call's cursor to the first item from an order on for which stop is true, and returns that.
func (v *view) seek(c *call, from uint64, stop visitor) (found item) {
	v.walk(c, keyed.Key{Order: from}, func(k keyed.Key, it item) bool {
		if stop(k, it) {
			found = it
		}
		return !found.exists()
	})
	if found.exists() {
		c.Local.cursor.Hold(c.Guard)
	}
	return found
}

// walkCurrent is walk for the entries that had not expired when it began.
func (v *view) walkCurrent(c *call, from keyed.Key, visit visitor) {
	now := shm.Now()
	v.walk(c, from, func(k keyed.Key, it item) bool { return !it.isCurrent(now) || visit(k, it) })
}

func (v *view) countCurrent(c *call) (entries int) {
	v.walkCurrent(c, keyed.Key{}, func(keyed.Key, item) bool {
		entries++
		return true
	})
	return entries
}

// callOn returns a per-call context for a guard that belongs to none.
func (v *view) callOn(g *offptr.Guard) *call {
	return &call{Guard: g, Local: state{cursor: v.index.NewCursor()}}
}

// successor returns the least key that is greater than k, which a walk has found from a key on. It reuses that one's bytes.
func successor(k, from keyed.Key) keyed.Key {
	if k.Compare(from) < 0 {
		fault.Corrupt("the key with the hash %#x is out of order", k.Order)
	}
	return keyed.Key{Order: k.Order, Bytes: append(append(from.Bytes[:0], k.Bytes...), 0)}
}
