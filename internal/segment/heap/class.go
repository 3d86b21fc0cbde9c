package heap

import "github.com/casement/casement/internal/shm"

const (
	// ReserveSize is the size of a block from the reserve.
	ReserveSize = 256

	maxSmall  = 8128 // a larger block gets a run
	maxCached = 1024 // a slab of larger blocks is soon used up, and worth keeping only while memory is ample
)

// class is a size class: an index into classSizes.
type class uint8

// Above 1 KiB, each size is the largest with which a page holds some number of blocks.
var classSizes = [...]shm.Size{
	16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024,
	1152, 1344, 1600, 1984, 2304, 2688, 3264, 4032, 5440, maxSmall, ReserveSize,
}

const reserveClass = class(len(classSizes) - 1)

// blockLayout is how blocks lie in a page.
type blockLayout struct {
	size       shm.Size // of each block
	first      shm.Size // the bytes before the first block, which hold the state words
	reciprocal uint64   // 2^32 / size, rounded up: multiplying by it is quicker than dividing
	count      int
}

// offset returns where block i lies, in the page that begins at start.
func (l *blockLayout) offset(start shm.Offset, i int) shm.Offset {
	return start.Plus(l.first + shm.Size(i)*l.size)
}

// stateAt returns where the state word of the block at off lies, or zero if no block starts there.
func (l *blockLayout) stateAt(off shm.Offset) shm.Offset {
	within := shm.Size(off%PageSize) - l.first // huge if off lies among the state words
	i := uint64(within) * l.reciprocal >> 32
	if i >= uint64(l.count) || shm.Size(i)*l.size != within {
		return 0
	}
	return off&^(PageSize-1) + shm.WordSize*shm.Offset(i)
}

var (
	slabLayouts [len(classSizes)]blockLayout
	classBySize [maxSmall/16 + 1]class // by the size in units of 16 bytes
)

func init() {
	for c := range slabLayouts {
		slabLayouts[c] = newSlabLayout(class(c))
	}
	var c class
	for i := range classBySize {
		if shm.Size(16*i) > classSizes[c] {
			c++
		}
		classBySize[i] = c
	}
}

func newSlabLayout(c class) blockLayout {
	size := classSizes[c]
	statesSize := func(n shm.Size) shm.Size { return shm.Align(shm.WordSize*n, shm.CacheLine) }
	n := PageSize / (size + shm.WordSize)
	for statesSize(n)+n*size > PageSize {
		n--
	}
	if c == reserveClass {
		n = shm.Tuned(n, 8)
	} else {
		n = shm.Tuned(n, min(n, 4))
	}
	return blockLayout{size: size, first: statesSize(n), reciprocal: 1<<32/uint64(size) + 1, count: int(n)}
}

func classFor(size shm.Size) class { return classBySize[(size+15)/16] }

// Classes is the number of size classes.
const Classes = len(classSizes)

// ClassOf returns the size class of a request that a slab can serve.
func ClassOf(size shm.Size) int { return int(classFor(size)) }

// RoundUp returns the size of the block that a request for size bytes gets.
func RoundUp(size shm.Size) shm.Size {
	if size <= maxSmall {
		return classSizes[classFor(size)]
	}
	return runSize(PagesFor(size))
}
