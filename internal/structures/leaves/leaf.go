package leaves

import (
	"encoding/binary"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// BlockKind tells a table's blocks apart. It is the first byte after the offptr.Block.
type BlockKind uint8

// The kinds. A commit's record has zero in that byte.
const (
	leafBlock BlockKind = 1 + iota
	largeBlock
	NodeBlock      // of the ordered map's tree
	CellsBlock     // a page of the hash map's cells
	DirectoryBlock // links to pages
	HistoryBlock   // a page of the cache's history
)

const kindAt = shm.WordSize

// KindOf returns the kind of a block that is filled in.
func KindOf(mem shm.Memory, block offptr.Ptr[offptr.Block]) BlockKind {
	return BlockKind(*shm.At[uint8](mem, block.Offset()+kindAt))
}

// Leaf points to the start of a leaf. A leaf with n entries is:
//
//	| offptr.Stamp | kind | n | n tags | padding to 4 | n extents | padding to 8 | the entries |
//
// A tag is the low byte of the hash of the entry's key. An entry is its value and then its key,
// padded to a word. The entries lie end to end, and in an ordered map they are in order.
type Leaf struct{ bytes *leafBytes }

// leafBytes reaches as far as any extent can point, which may be beyond the leaf's block. So
// reading a leaf takes no further bounds check.
type leafBytes [1<<startBits + 2<<8]byte

const (
	countAt = kindAt + 1
	tagsAt  = kindAt + 2

	// Capacity is the most entries in a leaf.
	Capacity = liveBits*shm.Normal + 3*shm.Tiny
	// maxSmall is the most bytes of an entry that lies in its leaf.
	maxSmall = 160*shm.Normal + 40*shm.Tiny
	// leastSize is the size of the smallest leaf. It covers the eight tags that a search reads
	// first.
	leastSize = tagsAt + 8
)

// extent says where an entry lies, in 32 bits. From the high bits to the low:
//
//	| keyOutside (1) | isLarge (1) | its offset in the leaf (12) | the key's size (8) | the value's size (8) |
//
// For a large entry, the value in the leaf is the link to the entry's block. With keyOutside the
// key too lies only in that block, and the key's order follows the link.
type extent uint32

const (
	startShift = 16
	startBits  = 12

	isLarge    extent = 1 << (startShift + startBits)
	keyOutside extent = isLarge << 1

	extentSize = 4
)

func (e extent) valueSize() shm.Size { return shm.Size(uint8(e)) }
func (e extent) keySize() shm.Size   { return shm.Size(uint8(e >> 8)) }
func (e extent) start() shm.Offset   { return shm.Offset(e>>startShift) & (1<<startBits - shm.WordSize) }
func (e extent) keyAt() shm.Offset   { return e.start() + shm.Offset(uint8(e)) }
func (e extent) size() shm.Size {
	return (e.valueSize() + e.keySize() + shm.WordSize - 1) &^ (shm.WordSize - 1)
}
func (e extent) end() shm.Offset { return e.start() + shm.Offset(e.size()) }

// shape returns the extent without its start.
func (e extent) shape() extent { return e &^ ((1<<startBits - 1) << startShift) }

func extentsAt(count int) shm.Offset { return shm.Align(tagsAt+shm.Offset(count), extentSize) }

// headerSize returns how many bytes precede the entries of a leaf that has so many.
func headerSize(count int) shm.Size {
	return shm.Align(shm.Size(extentsAt(count))+extentSize*shm.Size(count), shm.WordSize)
}

// leafAt returns a leaf. The caller may read the entries below the leaf's count, and any other
// entries in live.
func leafAt(mem shm.Memory, block offptr.Ptr[offptr.Block], live Mask) Leaf {
	if bytes := shm.TryAt[leafBytes](mem, block.Offset()); bytes != nil {
		return Leaf{bytes}
	}
	return lastLeafAt(mem, block.Offset(), live)
}

// lastLeafAt is for a leaf whose leafBytes would reach beyond the segment. It checks each extent
// instead.
func lastLeafAt(mem shm.Memory, at shm.Offset, live Mask) Leaf {
	l := Leaf{(*leafBytes)(mem.Part(at, shm.Size(leastSize)).Base())}
	n := max(l.count(), live.Last()+1)
	if l.count() == 0 {
		fault.Corrupt("the leaf at %#x has no entries", at)
	}
	mem.Part(at+extentsAt(l.count()), extentSize*shm.Size(n))
	for i := range n {
		e := l.extent(i)
		if e&isLarge != 0 && e.valueSize() < shm.WordSize || e&keyOutside != 0 && e.valueSize() < 2*shm.WordSize {
			fault.Corrupt("entry %d of the leaf at %#x has no room for its link", i, at)
		}
		mem.Part(at+e.start(), e.size())
	}
	return l
}

func (l Leaf) count() int     { return int(l.bytes[countAt]) }
func (l Leaf) tag(i int) byte { return l.bytes[tagsAt+shm.Offset(uint8(i))] }

func (l Leaf) word(at shm.Offset) uint64 { return binary.LittleEndian.Uint64(l.bytes[at:]) }

// extentAt returns where the extent of entry i lies. It repeats the arithmetic of extentsAt, so
// that its callers stay small enough to inline.
func (l Leaf) extentAt(i uint8) uint {
	return (uint(l.bytes[countAt])+uint(tagsAt)+extentSize-1)&^(extentSize-1) + extentSize*uint(i)
}

func (l Leaf) extent(i int) extent {
	return extent(binary.LittleEndian.Uint32(l.bytes[l.extentAt(uint8(i)):]))
}

func (l Leaf) value(e extent) []byte { return l.bytes[e.start():e.keyAt():e.keyAt()] }
func (l Leaf) key(e extent) []byte   { return l.bytes[e.keyAt():][:e.keySize():e.keySize()] }

// link returns the block of a large entry.
func (l Leaf) link(e extent) offptr.Ptr[offptr.Block] {
	return offptr.Ptr[offptr.Block](binary.NativeEndian.Uint64(l.bytes[e.start():]))
}

// outsideOrder returns the order of a key that lies only in its large entry.
func (l Leaf) outsideOrder(e extent) uint64 {
	return binary.NativeEndian.Uint64(l.bytes[e.start()+shm.WordSize:])
}

// tagged returns the entries in among that have this tag, and perhaps a few more.
func (l Leaf) tagged(among Mask, tag byte) (found Mask) {
	if among == 0 {
		return 0
	}
	found = matchEight(l.word(tagsAt), tag)
	if among>>8 != 0 {
		found |= matchEight(l.word(tagsAt+8), tag)<<8 | matchEight(l.word(tagsAt+16), tag)<<16
	}
	return found & among
}

// equalBytes compares eight tags at once, and sets the top bit of each tag that matches. The byte
// after a match may seem to match too.
func equalBytes(tags uint64, tag byte) uint64 {
	const lowBits, highBits = 0x0101010101010101, 0x8080808080808080
	differences := tags ^ lowBits*uint64(tag)
	return (differences - lowBits) &^ differences & highBits
}

// matchEight is equalBytes as a set of entries.
func matchEight(tags uint64, tag byte) Mask {
	const gather = 0x0002040810204081
	return Mask(equalBytes(tags, tag) * gather >> 56)
}

// Subset is some entries of a protected leaf. If it has no entries, there need be no leaf.
type Subset struct {
	Leaf    Leaf
	Entries Mask
}

// Bytes returns the size of the entries, without their tags and extents.
func (p Subset) Bytes() (size shm.Size) {
	for rest := p.Entries; rest != 0; {
		first, end := rest.firstRun()
		size += shm.Size(len(p.Leaf.span(first, end)))
		rest &^= rest.Below(end)
	}
	return size
}

// With returns the subset of the same leaf that has these entries.
func (p Subset) With(entries Mask) Subset { return Subset{p.Leaf, entries} }

// span returns the entries from first to before end.
func (l Leaf) span(first, end int) []byte {
	start, stop := l.extent(first).start(), l.extent(end-1).end()
	if stop < start {
		fault.Corrupt("the entries of a leaf are out of place")
	}
	return l.bytes[start:stop]
}

// hasDead reports whether the leaf has entries that are not in the subset.
func (p Subset) hasDead() bool { return p.Entries != 0 && p.Entries.Count() < p.Leaf.count() }

// size returns how many bytes of its block the leaf uses.
func (l Leaf) size() shm.Size { return shm.Size(l.extent(l.count() - 1).end()) }
