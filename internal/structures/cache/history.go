package cache

// The history is what the policy remembers beside the entries. It is an array of rows, in pages
// that come and go with the number of entries. Each row has a slot of the ring, and some ghosts.
//
// The ring lists the entries on probation, oldest first, by their orders and the starts of their
// probations. Nobody waits at the ring. A slot that has yet to be written, or has been overwritten,
// matches no entry's probationStart, and is skipped. A ghost is a fingerprint of a key that left
// probation unused.
//
// The whole history is hints. When the rows double or halve, some slots and ghosts are looked for
// in the wrong place, and are lost. A page is linked, moved or unlinked by one CAS of its link, and
// whoever uses a row protects its page. A write to a page that has been unlinked is lost too. A
// death or a race may leave pages beyond the rows, and such pages could take up all of a bound that
// is later lowered. So an adopter and SetMaxBytes free those pages.

import (
	"math/bits"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/leaves"

	"github.com/casement/casement/internal/shm"
)

// entriesPerRow gives the ring room for more than the probation's part of the entries, and each entry a ghost.
const entriesPerRow = 7*shm.Normal + 1*shm.Tiny

func (v *view) rows() uint64 { return min(v.root.rows.Load(), maxRows) }

// historySlot is the hazard slot for a page. The hash map has no use for this slot between a search
// and a change.
const historySlot = leaves.EntrySlot - 1

// protectPage returns the link to page n and its word, which is zero if there is no such page.
func (v *view) protectPage(g *offptr.Guard, n uint64) (*leaves.Cell, leaves.Word) {
	link := v.root.history.Link(v.domain.Mem, n)
	if link == nil {
		return nil, 0
	}
	return link, leaves.FollowAgain(g, historySlot, link)
}

// row returns row i. If the row's page has been freed, it returns nil and resets the number of
// rows, so that the history grows again.
func (v *view) row(c *call, i uint64) *row {
	_, page := v.protectPage(c.Guard, i/rowsPerPage)
	if page.Live() == 0 {
		v.root.rows.Store(0)
		return nil
	}
	return shm.At[row](v.domain.Mem, page.Block().Offset()+hashmap.PageHeaderSize+shm.Offset(i%rowsPerPage*rowSize))
}

// growHistory doubles the rows if they are too few. It adds some pages at a time, as far as there
// is memory.
func (h *Handle) growHistory(c *call) {
	const pagesAtATime = 16
	rows := h.rows()
	suffice := func(entries int64) bool { return rows > 0 && int64(rows*entriesPerRow) >= entries }
	if rows == maxRows || suffice(c.Local.size.Elements) || suffice(h.entriesToRemember(c)) {
		return
	}
	wanted, added := min(max(2*rows, rowsPerPage), maxRows), 0
	for n := rows / rowsPerPage; n < wanted/rowsPerPage; n++ {
		link, err := h.root.history.AddLink(c.Guard, n, offptr.Try)
		if err != nil || added == pagesAtATime {
			return
		}
		if link.Load() != 0 {
			continue
		}
		page, err := c.Guard.AllocFrom(leaves.Growth(offptr.Try), historyPageSize)
		if err != nil {
			return
		}
		hashmap.InitPage(h.domain.Mem, page, historyPageSize, leaves.HistoryBlock, n)
		hashmap.LinkPage(c.Guard, link, 0, leaves.MakeWord(1, 1, page))
		added++
	}
	h.root.rows.Raise(wanted)
}

// shrinkHistory is called after measure. It halves the rows for as long as they are four times too
// many, and reports whether it has shrunk them.
func (h *Handle) shrinkHistory(c *call) (hasShrunk bool) {
	rows := h.rows()
	wanted := rows
	for wanted >= 2*rowsPerPage && int64(wanted*entriesPerRow) > 4*c.Local.size.Elements {
		wanted /= 2
	}
	if wanted == rows || !h.root.rows.CompareAndSwap(rows, wanted) {
		return false
	}
	h.freePagesBeyond(c, wanted)
	return true
}

// freePagesBeyond frees the pages that so many rows do not need.
func (h *Handle) freePagesBeyond(c *call, rows uint64) {
	for n, link := range h.root.history.Links(h.domain.Mem, (rows+rowsPerPage-1)/rowsPerPage) {
		if link.Load() == 0 {
			continue
		}
		if _, page := h.protectPage(c.Guard, n); page.Live() != 0 {
			hashmap.LinkPage(c.Guard, link, page, 0)
			c.Guard.ScanIfDue()
		}
	}
}

// movePage moves a block off the evacuation's pages, if it is a page of the history. The block is not protected.
func (v *view) movePage(g *offptr.Guard, block offptr.Ptr[offptr.Block], from *heap.Evacuation) (moved bool) {
	n, isPage := hashmap.PeekAtPage(v.domain.Mem, block, leaves.HistoryBlock)
	if !isPage {
		return false
	}
	link, page := v.protectPage(g, n)
	if page.Block() != block {
		return false
	}
	copied, err := g.AllocFrom(offptr.Source{Outside: from}, historyPageSize)
	if err != nil {
		return false
	}
	shm.Copy(v.domain.Mem.Bytes(copied.Offset(), historyPageSize), v.domain.Mem.Bytes(block.Offset(), historyPageSize))
	return hashmap.LinkPage(g, link, page, leaves.MakeWord(1, 1, copied))
}

func (v *view) auditHistory(a *object.Audit) {
	v.root.history.AuditDirectories(v.domain.Mem, a)
	for n, link := range v.root.history.Links(v.domain.Mem, 0) {
		if page := link.Load(); page != 0 {
			hashmap.AuditPage(v.domain.Mem, a, page.Block(), historyPageSize, leaves.HistoryBlock, n)
		}
	}
}

func (h *Handle) pushRing(c *call, order uint64, at byteCount) {
	rows := h.rows()
	if rows == 0 {
		return
	}
	if slot := h.row(c, (h.root.ringTail.Add(1)-1)%rows); slot != nil {
		slot.order.StoreRelease(order)
		slot.probationStart.StoreRelease(at)
	}
}

// popRing takes the oldest slot, if its probation is over or the ring is nearly full. It tries
// again only when another call has taken a slot.
func (h *Handle) popRing(c *call, p probation) (order uint64, at byteCount, ok bool) {
	for rows := h.rows(); rows > 0; {
		head := h.root.ringHead.Load()
		tail := h.root.ringTail.Load()
		length := min(tail-head, rows) // older slots have been overwritten
		slot := h.row(c, (tail-length)%rows)
		if length == 0 || slot == nil {
			break
		}
		order, at = slot.order.Load(), slot.probationStart.Load()
		if p.covers(at) && length <= rows-rows/4 {
			break
		}
		if h.root.ringHead.CompareAndSwap(head, tail-length+1) {
			h.prefetchVictims(c, tail-length, tail)
			return order, at, true
		}
	}
	return 0, 0, false
}

// prefetchVictims follows the taking of a slot. Now and then it fetches the leaves and the ghosts
// of the next few slots, and the cells of the few slots after those, so that their cache misses
// overlap.
func (h *Handle) prefetchVictims(c *call, taken, tail uint64) {
	const few, worthwhileRows = 8, 8 * rowsPerPage
	rows := h.rows()
	if shm.Simulated || taken%few != 0 || tail-taken <= 2*few || rows < worthwhileRows {
		return
	}
	var orders [2 * few]uint64
	for i := range orders {
		if slot := h.row(c, (taken+1+uint64(i))%rows); slot != nil {
			orders[i] = slot.order.Load()
		}
	}
	for i := range few {
		h.index.PrefetchCell(orders[few+i])
		h.index.PrefetchLeafOf(c.Guard, orders[i])
		if word := h.ghostWord(c, orders[i]); word != nil {
			word.PrefetchToWrite()
		}
	}
}

// ghostWord returns the word for a key's ghost, or nil. Only enough words are in use to hold one
// ghost for each entry, so that a ghost lasts about as long as an entry would. Their number changes
// by linear hashing, which leaves most keys in their words.
func (h *Handle) ghostWord(c *call, order uint64) *shm.Word[ghosts] {
	words := min(uint64(c.Local.size.Elements)/ghostsPerWord+1, h.rows()*ghostWordsPerRow)
	if words == 0 {
		return nil
	}
	mask := uint64(1)<<bits.Len64(words-1) - 1
	i := order & mask
	if i >= words {
		i &= mask >> 1
	}
	r := h.row(c, i/ghostWordsPerRow)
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
