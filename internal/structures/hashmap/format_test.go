//go:build !sim

package hashmap

import (
	"testing"
	"unsafe"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Root](t, 272, "table@0 cells@24 first@32 pages@176")
	formattest.Struct[PageHeader](t, PageHeaderSize, "Kind@8 Number@12")
	formattest.Struct[PageTable](t, 96, "direct@0 single@80 double@88")
	formattest.Struct[directory](t, 16320, "kind@8 linkAt@16 links@24")
	formattest.Number(t, "the cells in the root", len(Root{}.first.cells), 16)
	formattest.Number(t, "a page's size", int(pageSize), 16+512*8)
	formattest.Number(t, "a cell's place", cellOffset(leaves.MakeWord(pageBits, 1, 0x1000), 512+3), 0x1000+16+3*8)
	formattest.Number(t, "the least cells", leastCells, 2)
	formattest.Number(t, "the greatest depth", maxDepth, 30)
}

func TestFormatOfCellNumbers(t *testing.T) {
	for depth, numbers := range map[int][]uint64{1: {0, 1}, 2: {0, 2, 1, 3}, 3: {0, 4, 2, 5, 1, 6, 3, 7}} {
		for i, want := range numbers {
			first := uint64(i) << (64 - depth)
			formattest.Number(t, "the cell of a range's first order", cellNumber(first, depth), want)
			formattest.Number(t, "that of its last", cellNumber(first|lastBits(depth), depth), want)
			if want != 0 {
				formattest.Number(t, "a cell's first order", firstOrder(want), first)
			}
		}
	}
	formattest.Number(t, "the last cell", cellNumber(1<<64-1, maxDepth), 1<<30-1)
}

func TestFormatOfThePageTable(t *testing.T) {
	const links, single, double, second, last = 2037, 1 << 14, 2 << 14, 3 << 14, 4 << 14
	mem := shm.MemoryAt(unsafe.Pointer(new([5 << 11]uint64)), 5<<14)
	table := shm.At[PageTable](mem, 64)
	word := func(at offptr.Ptr[offptr.Block]) leaves.Word { return leaves.MakeWord(1, 1, at) }
	table.single.Store(word(single))
	table.double.Store(word(double))
	shm.At[directory](mem, double).links[1].Store(word(second))
	shm.At[directory](mem, double).links[links-1].Store(word(last))
	for n, want := range map[uint64]shm.Offset{
		0: 64, 9: 64 + 9*8,
		10: single + 24, 10 + links - 1: single + 24 + (links-1)*8,
		10 + 2*links + 5: second + 24 + 5*8, MaxPages - 1: last + 24 + (links-1)*8,
	} {
		formattest.Number(t, "the place of a page's link", mem.OffsetOf(unsafe.Pointer(table.Link(mem, n))), want)
	}
	if table.Link(mem, 10+links) != nil || table.Link(mem, MaxPages) != nil || MaxPages < 1<<maxDepth/cellsPerPage {
		t.Error("a page without a directory has a link, or a cell has no page")
	}
}
