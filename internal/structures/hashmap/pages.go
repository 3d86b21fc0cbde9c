package hashmap

import (
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Page returns the offset of the contents of page n, or zero if it is missing.
func (t *PageTable) Page(mem shm.Memory, n uint64) shm.Offset {
	link, exists := t.linkToPage(mem, n)
	page := link.Load()
	if !exists || page == 0 {
		return 0
	}
	return page.Offset() + pageHeaderSize
}

// linkToPage returns the link to page n, or else the empty link at which the way to that one ends.
func (t *PageTable) linkToPage(mem shm.Memory, n uint64) (link *pageLink, exists bool) {
	if n < directPages {
		return &t.direct[n], true
	}
	n -= directPages
	if n < linksPerPage {
		return descend(mem, &t.single, n)
	}
	n -= linksPerPage
	link, exists = descend(mem, &t.double, n/linksPerPage)
	if !exists {
		return link, false
	}
	return descend(mem, link, n%linksPerPage)
}

// descend returns link i of the page that link points to, or else link itself.
func descend(mem shm.Memory, link *pageLink, i uint64) (_ *pageLink, exists bool) {
	page := link.Load()
	if page == 0 {
		return link, false
	}
	return shm.At[pageLink](mem, shm.Offset(page)+pageHeaderSize+shm.Offset(i*shm.WordSize)), true
}

func placeOf(mem shm.Memory, link *pageLink) linkPtr {
	return linkPtr(mem.OffsetOf(unsafe.Pointer(link)))
}

// Add sees to it that there is a page n, zeroed if it is new. It reports false if there is no memory for that.
func (t *PageTable) Add(mem shm.Memory, g *offptr.Guard, n uint64) bool {
	for {
		link, exists := t.linkToPage(mem, n)
		if link.Load() == 0 && !addPage(mem, g, link) {
			return false
		}
		if exists {
			return true
		}
	}
}

// addPage sees to it that link is not empty, and reports false if there is no memory for that.
func addPage(mem shm.Memory, g *offptr.Guard, link *pageLink) bool {
	page, err := offptr.Alloc[bucketPage](g, pageSize, offptr.Try)
	if err != nil {
		return false
	}
	shm.Clear(mem.Bytes(page.Offset(), pageSize))
	page.Deref(mem).link.StoreRelease(placeOf(mem, link))
	g.Link(func() bool { return link.CompareAndSwap(0, page) })
	g.Discard() // if another's page won
	return true
}

// IsPage tells a page from a node.
func IsPage(mem shm.Memory, block offptr.Ptr[offptr.Block]) bool {
	return offptr.Ptr[bucketPage](block).Deref(mem).isPage()
}

// Audit claims the pages.
func (t *PageTable) Audit(mem shm.Memory, a *object.Audit) {
	for i := range t.direct {
		auditPage(mem, a, &t.direct[i], 0)
	}
	auditPage(mem, a, &t.single, 1)
	auditPage(mem, a, &t.double, 2)
}

// auditPage claims the page that link points to, if any, and this many levels below it.
func auditPage(mem shm.Memory, a *object.Audit, link *pageLink, levels int) {
	page := link.Load()
	if page == 0 {
		return
	}
	a.Claim(page.Block(), pageSize)
	if page.Deref(mem).link.Load() != placeOf(mem, link) {
		fault.Corrupt("the bucket page at %#x is in the wrong place", page)
	}
	for i := uint64(0); levels > 0 && i < linksPerPage; i++ {
		below, _ := descend(mem, link, i)
		auditPage(mem, a, below, levels-1)
	}
}
