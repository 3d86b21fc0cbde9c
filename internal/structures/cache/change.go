package cache

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// ErrTooLarge is exported and documented by the public package.
var ErrTooLarge = errors.New("entry too large")

// entriesAtLeast is how many entries of the largest size fit in the bound.
const entriesAtLeast = 8

// largestEntry returns the most bytes that a key and its value may have.
func (v *view) largestEntry() int64 { return v.maxBytes() / entriesAtLeast }

// errTooLarge returns the error for a key and a value that are too large. size describes how many
// bytes they have.
func (v *view) errTooLarge(size string) error {
	return fmt.Errorf("%w: %w: a key and value of %s bytes %w, since a cache of %d takes at most %d",
		fs.ErrInvalid, ErrTooLarge, size, fault.ErrNeverFits, v.maxBytes(), v.largestEntry())
}

// encodingLimit is layout.Encoder.Limit. If the handle cannot be used it returns no limit, and the
// store then reports why.
func (h *Handle) encodingLimit() int {
	limit := math.MaxInt
	_ = h.handle.Do(func(*call) error {
		limit = int(h.largestEntry())
		return nil
	})
	return limit
}

// explainOverLimit takes the error for an encoding of over limit bytes. If the cache's bound
// forbids that size too, it returns ErrTooLarge instead.
func (v *view) explainOverLimit(err error, limit int64) error {
	if largest := v.largestEntry(); largest <= limit {
		return v.errTooLarge(fmt.Sprint("over ", largest))
	}
	return err
}

// condition says whether a change may be made to a key, given its item.
type condition func(item) bool

func always(item) bool       { return true }
func isMissing(it item) bool { return !it.exists() }

// deleteItem deletes the item that the call's cursor is at. It fails if another call has changed the key.
func (h *Handle) deleteItem(c *call, it item) bool {
	wasClaim, order := it.isClaim(), c.Local.cursor.Key().Order
	shm.RaceRelease(h.Root)
	if !c.Local.cursor.Delete(c.Guard) {
		return false
	}
	if wasClaim {
		h.noteResolved(order)
	}
	c.Guard.ScanIfDue()
	return true
}

// delete deletes a key's item, if there is one, and reports whether the condition allowed the
// deletion.
func (h *Handle) delete(c *call, k keyed.Key, allowed condition) bool {
	for {
		it := h.find(c, k)
		if !allowed(it) {
			return false
		}
		if !it.exists() || h.deleteItem(c, it) {
			return true
		}
	}
}

// put makes room for a new item, and links it if the condition allows.
func (h *Handle) put(c *call, k keyed.Key, payload []byte, e expiry, allowed condition) (done bool, err error) {
	if size := int64(len(k.Bytes) + len(payload)); size > h.largestEntry() {
		return false, h.errTooLarge(fmt.Sprint(size))
	}
	size := storedSize(k.Bytes, payload)
	var evicted int64
	if !h.hasAllowance(c, size) {
		evicted = h.prepareFor(c, k, size)
	}
	var linked int64
	attempt := func(effort offptr.Effort) error {
		tallied := c.Guard.Tally.Totals().Bytes
		c.Local.cursor.Effort = effort
		done, err = h.link(c, k, payload, e, allowed)
		c.Guard.Discard()
		linked += max(c.Guard.Tally.Totals().Bytes-tallied, 0) // including the growth of the index
		return err
	}
	if mayFitAfterEviction(attempt(offptr.Try)) {
		h.evictUntilItFits(c, size, evicted, attempt)
	}
	h.spend(c, linked)
	return done, err
}

// link gives a key a new item, unless the condition forbids it.
func (h *Handle) link(c *call, k keyed.Key, payload []byte, e expiry, allowed condition) (done bool, err error) {
	cursor := c.Local.cursor
	old := h.find(c, k)
	if !allowed(old) {
		return false, nil
	}
	value, err := h.newItem(c, k, payload, e)
	shm.RaceRelease(h.Root)
	for order := cursor.Key().Order; err == nil && allowed(old); old = h.itemIf(cursor.Current()) {
		var u usage
		wasClaim, isNewKey := old.isClaim(), !old.isEntry() && !e.isClaim()
		if isNewKey {
			u = h.admit(c, order, storedSize(k.Bytes, payload))
		} else if old.isEntry() {
			u = old.usage.Load()
		}
		binary.NativeEndian.PutUint64(value, uint64(u))
		done, err = cursor.Put(c.Guard)
		if err != nil {
			break
		}
		if !done {
			continue
		}
		if wasClaim {
			h.noteResolved(order)
		}
		h.noteExpiry(order, e)
		if isNewKey && u.probationStart() != 0 {
			h.pushRing(c, order, u.probationStart())
		}
		break
	}
	return done, err
}

// newItem returns the cursor's new value, filled in except for its usage. A claim has a block of
// its own, so that the small items of a leaf are all entries.
func (h *Handle) newItem(c *call, k keyed.Key, payload []byte, e expiry) (value []byte, err error) {
	size := shm.Size(headerSize + len(payload))
	if e.isClaim() {
		value, err = c.Local.cursor.NewLargeValue(c.Guard, k, size)
	} else {
		value, err = c.Local.cursor.NewValue(c.Guard, k, size)
	}
	if err != nil {
		return nil, err
	}
	binary.NativeEndian.PutUint64(value[shm.WordSize:], uint64(e))
	shm.Copy(value[headerSize:], payload)
	return value, nil
}

// Clear deletes each item that was there when it began. It moves through the keys in one direction,
// so it ends however fast other calls write.
func (h *Handle) Clear() (err error) {
	var from keyed.Key
	for more := true; more && err == nil; {
		err = h.handle.Do(func(c *call) error {
			shm.RaceRelease(h.Root)
			first := stretchOf(from.Order)
			more = keyed.ClearSlice(c.Local.cursor, c.Guard, &from)
			for stretch := first; stretch <= stretchOf(from.Order-1); stretch++ { // any claim there may have gone
				h.root.resolved[stretch].Notify()
			}
			if !more {
				h.measure(c)
				h.shrinkHistory(c)
			}
			return nil
		})
	}
	return err
}
