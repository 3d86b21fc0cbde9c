package cache

// The history is what the policy remembers beside the entries. It is an array of rows, in pages
// that are added as the entries grow in number. Each row has a slot of the ring, and some ghosts.
//
// The ring lists the entries on probation, oldest first, by their orders and positions. Nobody
// waits at it: a slot that has yet to be written, or has been written over, names no entry with that
// position, and is passed by. A ghost is a fingerprint of a key that left probation unused.
//
// All of it is hints, so a death after any write leaves nothing to do. When the rows double, some
// slots and ghosts are looked for in the wrong place, and are lost.

import (
	"math/bits"

	"github.com/casement/casement/internal/shm"
)

// entriesPerRow gives the ring room for more than the probation's part of the entries, and each entry a ghost.
const entriesPerRow = 7

func (v *view) rows() uint64 { return min(v.root.rows.Load(), maxRows) }

// row returns row i, or nil if damage has left it without a page.
func (v *view) row(i uint64) *row {
	contents := v.root.history.Page(v.Chain.Mem, i/rowsPerPage)
	if contents == 0 {
		return nil
	}
	return shm.At[row](v.Chain.Mem, contents+shm.Offset(i%rowsPerPage*rowSize))
}

// growHistory doubles the rows if they are too few, by some pages at a time, as far as there is memory.
func (h *Handle) growHistory(c *call) {
	const pagesAtATime = 16
	rows, mem := h.rows(), h.Chain.Mem
	suffice := func(entries int64) bool { return rows > 0 && int64(rows*entriesPerRow) >= entries }
	if rows == maxRows || suffice(c.Local.size.Elements) || suffice(h.entriesToIndex(c)) {
		return
	}
	wanted, added := min(max(2*rows, rowsPerPage), maxRows), 0
	for page := rows / rowsPerPage; page < wanted/rowsPerPage; page++ {
		if h.root.history.Page(mem, page) != 0 {
			continue
		}
		if added == pagesAtATime || !h.root.history.Add(mem, c.Guard, page) {
			return
		}
		added++
	}
	h.root.rows.Raise(wanted)
}

func (h *Handle) pushRing(order uint64, at position) {
	rows := h.rows()
	if rows == 0 {
		return
	}
	if slot := h.row((h.root.ringTail.Add(1) - 1) % rows); slot != nil {
		slot.order.StoreRelease(order)
		slot.position.StoreRelease(at)
	}
}

// popRing takes the oldest slot, if its probation is over or the ring is nearly full. It tries again
// only when another call has taken one.
func (h *Handle) popRing(p probation) (order uint64, at position, ok bool) {
	for rows := h.rows(); rows > 0; {
		head := h.root.ringHead.Load()
		tail := h.root.ringTail.Load()
		length := min(tail-head, rows) // the slots before that have been written over
		slot := h.row((tail - length) % rows)
		if length == 0 || slot == nil {
			break
		}
		order, at = slot.order.Load(), slot.position.Load()
		if p.covers(at) && length <= rows-rows/4 {
			break
		}
		if h.root.ringHead.CompareAndSwap(head, tail-length+1) {
			return order, at, true
		}
	}
	return 0, 0, false
}

// ghostWord returns the word for a key's ghost, or nil. Only so many words are used as hold a ghost
// for each entry, so that a ghost lasts about as long as an entry would. Their number changes by linear
// hashing, which leaves most keys in their words.
func (h *Handle) ghostWord(c *call, order uint64) *shm.Word[ghosts] {
	words := min(uint64(c.Local.size.Elements)/ghostsPerWord+1, h.rows()*ghostWordsPerRow)
	if words == 0 {
		return nil
	}
	mask := uint64(1)<<bits.Len64(words-1) - 1
	i := order >> 1 & mask
	if i >= words {
		i &= mask >> 1
	}
	r := h.row(i / ghostWordsPerRow)
	if r == nil {
		return nil
	}
	return &r.ghosts[i%ghostWordsPerRow]
}

const fingerprintBits = 64 / ghostsPerWord

func fingerprint(order uint64) uint16 { return max(uint16(order>>(64-fingerprintBits)), 1) }

func (h *Handle) addGhost(c *call, order uint64) {
	if word := h.ghostWord(c, order); word != nil {
		word.StoreRelease(word.Load()<<fingerprintBits | ghosts(fingerprint(order)))
	}
}

func (h *Handle) hasGhost(c *call, order uint64) bool {
	word := h.ghostWord(c, order)
	if word == nil {
		return false
	}
	for g := word.Load(); g != 0; g >>= fingerprintBits {
		if uint16(g) == fingerprint(order) {
			return true
		}
	}
	return false
}
