package hashmap

import (
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// PageTable has a link for each of some numbered pages. It finds the pages as a Unix inode finds
// its blocks: the first few directly, more through one directory, and the rest through two
// directories. A directory is linked by one CAS and stays until the object is removed, so nobody
// need protect it.
type PageTable struct {
	direct         [directPages]leaves.Cell
	single, double leaves.Cell
}

// directory is a block of links: to pages, or to further directories.
type directory struct {
	_      offptr.Block
	kind   leaves.BlockKind
	linkAt shm.Offset // where the link to this directory lies; its maker writes linkAt and kind before linking it
	links  [linksPerDirectory]leaves.Cell
}

const (
	directPages       = 10*shm.Normal + 1*shm.Tiny
	linksPerDirectory = (heap.PageSize-shm.CacheLine-24)/shm.WordSize*shm.Normal + 8*shm.Tiny

	// MaxPages is how many pages a table can have.
	MaxPages = directPages + linksPerDirectory + linksPerDirectory*linksPerDirectory
)

// Link returns the link to page n, or nil if a directory on the way is missing. It never panics.
func (t *PageTable) Link(mem shm.Memory, n uint64) *leaves.Cell {
	if n < directPages {
		return &t.direct[n]
	}
	return t.indirectLink(mem, n)
}

func (t *PageTable) indirectLink(mem shm.Memory, n uint64) *leaves.Cell {
	link, i := &t.single, n-directPages
	if i >= linksPerDirectory {
		i -= linksPerDirectory
		link, i = descend(mem, &t.double, i/linksPerDirectory), i%linksPerDirectory
	}
	if link == nil {
		return nil
	}
	return descend(mem, link, i)
}

// descend returns link i of the directory that link points to, if there is one.
func descend(mem shm.Memory, link *leaves.Cell, i uint64) *leaves.Cell {
	w := link.Load()
	d := shm.TryAt[directory](mem, shm.Offset(w.Block()))
	if w == 0 || d == nil || i >= linksPerDirectory {
		return nil
	}
	return &d.links[i]
}

// AddLink is Link that adds the directories which are missing.
func (t *PageTable) AddLink(g *offptr.Guard, n uint64, effort offptr.Effort) (*leaves.Cell, error) {
	if n < directPages {
		return &t.direct[n], nil
	}
	i := n - directPages
	if i < linksPerDirectory {
		return descendOrAdd(g, &t.single, i, effort)
	}
	i -= linksPerDirectory
	link, err := descendOrAdd(g, &t.double, i/linksPerDirectory, effort)
	if err != nil {
		return nil, err
	}
	return descendOrAdd(g, link, i%linksPerDirectory, effort)
}

// descendOrAdd is descend that adds the directory if it is missing.
func descendOrAdd(g *offptr.Guard, link *leaves.Cell, i uint64, effort offptr.Effort) (*leaves.Cell, error) {
	if link.Load() == 0 {
		if err := addDirectory(g, link, effort); err != nil {
			return nil, err
		}
	}
	below := descend(g.Env().Mem, link, i)
	if below == nil {
		fault.Corrupt("a link to a directory of pages has the impossible value %#x", uint64(link.Load()))
	}
	return below, nil
}

// addDirectory makes sure that link points to a directory.
func addDirectory(g *offptr.Guard, link *leaves.Cell, effort offptr.Effort) error {
	mem := g.Env().Mem
	block, err := g.AllocFrom(offptr.Source{Zone: heap.PreferLow, Effort: effort}, shm.SizeOf[directory]())
	if err != nil {
		return err
	}
	shm.Clear(mem.Bytes(block.Offset(), shm.SizeOf[directory]()))
	d := shm.At[directory](mem, block.Offset())
	d.kind, d.linkAt = leaves.DirectoryBlock, mem.OffsetOf(unsafe.Pointer(link))
	LinkPage(g, link, 0, leaves.MakeWord(1, 1, block))
	return nil
}

// LinkPage changes a link from the word from to the word to, unless another call has changed the
// link. The guard must protect the block of from, if any, and must have allocated the block of to.
// If the change fails, LinkPage discards that new block.
func LinkPage(g *offptr.Guard, link *leaves.Cell, from, to leaves.Word) (done bool) {
	done = g.Exchange(offptr.Blocks{to.Block()}, offptr.Blocks{from.Block()}, func() bool { return link.CompareAndSwap(from, to) })
	if !done {
		g.DiscardBlock(to.Block())
	}
	return done
}

// Links yields the number and the link of each page from a number on, as far as the directories
// exist.
func (t *PageTable) Links(mem shm.Memory, from uint64) func(yield func(uint64, *leaves.Cell) bool) {
	return func(yield func(uint64, *leaves.Cell) bool) {
		for n := from; n < MaxPages; n++ {
			link := t.Link(mem, n)
			switch {
			case link != nil && !yield(n, link):
				return
			case link == nil && t.double.Load() == 0:
				return
			case link == nil: // on to the next directory
				n += linksPerDirectory - 1 - (n-directPages)%linksPerDirectory
			}
		}
	}
}

// Has is offptr.Hooks.Linked for a page of the table.
func (t *PageTable) Has(reader *offptr.Guard, page offptr.Ptr[offptr.Block]) bool {
	mem := reader.Env().Mem
	link := t.Link(mem, uint64(shm.At[PageHeader](mem, page.Offset()).Number))
	return link != nil && offptr.Read(reader, link).Block() == page
}

// hasDirectory is offptr.Hooks.Linked for a directory of any table.
func hasDirectory(mem shm.Memory, block offptr.Ptr[offptr.Block]) bool {
	return shm.At[leaves.Cell](mem, shm.At[directory](mem, block.Offset()).linkAt).Load().Block() == block
}

// AuditDirectories accounts for the directories.
func (t *PageTable) AuditDirectories(mem shm.Memory, a *object.Audit) {
	auditDirectory(mem, a, &t.single)
	if d := auditDirectory(mem, a, &t.double); d != nil {
		for i := range d.links {
			auditDirectory(mem, a, &d.links[i])
		}
	}
}

// auditDirectory accounts for and returns the directory that link points to, if any.
func auditDirectory(mem shm.Memory, a *object.Audit, link *leaves.Cell) *directory {
	w := link.Load()
	if w == 0 {
		return nil
	}
	a.NoteLinked(w.Block(), shm.SizeOf[directory]())
	d := shm.At[directory](mem, w.Block().Offset())
	if d.kind != leaves.DirectoryBlock || d.linkAt != mem.OffsetOf(unsafe.Pointer(link)) {
		fault.Corrupt("the directory of pages at %#x is in the wrong place", w.Block())
	}
	return d
}

// AuditPage accounts for a page, and verifies its header.
func AuditPage(mem shm.Memory, a *object.Audit, page offptr.Ptr[offptr.Block], size shm.Size, kind leaves.BlockKind, n uint64) {
	a.NoteLinked(page, size)
	if h := shm.At[PageHeader](mem, page.Offset()); h.Kind != kind || uint64(h.Number) != n {
		fault.Corrupt("the page at %#x is in the wrong place", page)
	}
}

// InitPage makes a zeroed page of a new block.
func InitPage(mem shm.Memory, page offptr.Ptr[offptr.Block], size shm.Size, kind leaves.BlockKind, n uint64) {
	shm.Clear(mem.Bytes(page.Offset(), size))
	h := shm.At[PageHeader](mem, page.Offset())
	h.Kind, h.Number = kind, uint32(n)
}

// PeekAtPage returns the number of a page of some kind, if a block that is not protected seems to be one.
func PeekAtPage(mem shm.Memory, block offptr.Ptr[offptr.Block], kind leaves.BlockKind) (n uint64, isPage bool) {
	leaves.Peek(func() {
		h := shm.At[PageHeader](mem, block.Offset())
		n, isPage = uint64(h.Number), h.Kind == kind
	})
	return n, isPage
}
