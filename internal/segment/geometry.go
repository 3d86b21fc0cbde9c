package segment

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// root begins the file, and holds the headers of its parts.
type root struct {
	_     [headerSize]byte
	peers peer.Header
	heap  heap.Header
}

const rootSize = 4096 // what no header uses is reserved, and zero

// The room that the file keeps for the layers above this package, which need that room even when the heap is full.
const (
	// GuardListSize is the size of the header of a list of guards.
	GuardListSize = 16
	// GuardSize is the size of a guard.
	GuardSize = 128
	// PoolGuards is the number of guards in each of the two pools.
	PoolGuards = 128
	// PatrolsAt is the place of the directory's two counts of patrols, after the two lists of guards.
	PatrolsAt shm.Offset = 352
	// StatusesAt is the place of the statuses of joint commits, which have a cache line each.
	StatusesAt shm.Offset = 1024
	// Statuses is their number.
	Statuses = 48*shm.Normal + 2*shm.Tiny
)

// PoolPlace says where a pool of guards lies.
type PoolPlace struct{ ListAt, GuardsAt shm.Offset }

// Geometry says where the parts of the file lie. The header records all but the pools of guards, which never move.
type Geometry struct {
	DirectoryGuards PoolPlace
	ReadOnlyGuards  PoolPlace
	SlotsAt         shm.Offset
	Slots           int
	BucketsAt       shm.Offset // the directory's, of one word each
	Buckets         int
	Heap            heap.Geometry
}

const (
	poolSize   = PoolGuards * GuardSize
	poolsEnd   = rootSize + 2*poolSize
	maxBuckets = 16384
)

// poolsOnly returns the part of the geometry that is the same in every segment.
func poolsOnly() Geometry {
	lists := shm.Offset(0).Plus(shm.SizeOf[root]())
	return Geometry{
		DirectoryGuards: PoolPlace{ListAt: lists, GuardsAt: rootSize},
		ReadOnlyGuards:  PoolPlace{ListAt: lists + GuardListSize, GuardsAt: rootSize + poolSize},
	}
}

// NewGeometry returns the geometry of a new segment with this ceiling.
func NewGeometry(size uint64) Geometry {
	g := poolsOnly()
	g.SlotsAt = poolsEnd
	simulatedSlots := 8 * max(int(size/MinSize)-1, 1) // few, but a scenario with a crowd gets more from a larger segment
	g.Slots = shm.Tuned(min(max(int(size/4096), 1088), peer.MaxSlots), simulatedSlots)
	g.BucketsAt = g.slotsEnd()
	g.Buckets = min(int(size/4096), shm.Tuned(maxBuckets, 2))
	g.Heap = heap.NewGeometry(g.fixedEnd(), shm.Offset(size))
	return g
}

// WithPagesAt returns g with the heap that fits a ceiling of size, and whose pages begin at pagesAt. Blocks thus keep
// their offsets under another ceiling, though the descriptors may move.
func (g Geometry) WithPagesAt(size uint64, pagesAt shm.Offset) (Geometry, error) {
	if size <= MaxSize && g.fixedEnd() <= pagesAt && pagesAt <= shm.Offset(size) {
		g.Heap = heap.GeometryWithPagesAt(g.fixedEnd(), pagesAt, shm.Offset(size))
		if g.fits(size) {
			return g, nil
		}
	}
	return Geometry{}, fmt.Errorf("%w: the pages of a segment of %d bytes cannot begin at %d", fs.ErrInvalid, size, pagesAt)
}

func (g Geometry) slotsEnd() shm.Offset {
	return g.SlotsAt.Plus(shm.Size(g.Slots) * shm.SizeOf[peer.Slot]())
}

// fixedEnd returns the end of the parts before the heap, which always have storage.
func (g Geometry) fixedEnd() shm.Offset {
	return shm.Align(g.BucketsAt.Plus(shm.Size(g.Buckets)*shm.WordSize), shm.CacheLine)
}

// fits reports whether the parts are aligned, and lie apart below a ceiling. g may hold anything.
func (g Geometry) fits(size uint64) bool {
	end := shm.Offset(size)
	switch {
	case g.Slots < 1 || g.Slots > peer.MaxSlots || g.Buckets < 1 || g.Buckets > maxBuckets:
		return false
	case g.SlotsAt > end || g.BucketsAt > end: // so no sum below overflows
		return false
	case g.SlotsAt%shm.WordSize != 0 || g.BucketsAt%shm.WordSize != 0:
		return false
	}
	return poolsEnd <= g.SlotsAt && g.slotsEnd() <= g.BucketsAt && g.Heap.Fits(g.fixedEnd(), end)
}
