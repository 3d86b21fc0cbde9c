package segment

import (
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

// The room that the file keeps for the layers above this one, which need it in a
// segment whose heap is full.
const (
	// GuardListSize is the size of the header of a list of guards.
	GuardListSize = 16
	// GuardSize is the size of a guard.
	GuardSize = 128
	// PoolGuards is the number of guards in each of the two pools.
	PoolGuards = 128
	// SweepsAt is the place of the directory's two counts of sweeps, after the two lists of guards.
	SweepsAt shm.Offset = 352
)

// PoolPlace says where a pool of guards lies.
type PoolPlace struct{ ListAt, GuardsAt shm.Offset }

// Geometry says where the parts of the file lie. It follows from the size alone.
type Geometry struct {
	DirectoryGuards PoolPlace
	ReadOnlyGuards  PoolPlace
	slotsAt         shm.Offset
	slots           int
	BucketsAt       shm.Offset // the directory's, of one word each
	Buckets         int
	heapAt          shm.Offset
}

func newGeometry(size uint64) (g Geometry) {
	const poolSize = PoolGuards * GuardSize
	lists := shm.Offset(0).Plus(shm.SizeOf[root]())
	g.DirectoryGuards = PoolPlace{ListAt: lists, GuardsAt: rootSize}
	g.ReadOnlyGuards = PoolPlace{ListAt: lists + GuardListSize, GuardsAt: rootSize + poolSize}
	g.slotsAt = rootSize + 2*poolSize
	simulatedSlots := 8 * max(int(size/MinSize)-1, 1) // few, but a scenario with a crowd gets more from a larger segment
	g.slots = shm.Tuned(min(max(int(size/4096), 1088), peer.MaxSlots), simulatedSlots)
	g.BucketsAt = g.slotsAt.Plus(shm.Size(g.slots) * shm.SizeOf[peer.Slot]())
	g.Buckets = min(int(size/4096), shm.Tuned(16384, 2))
	g.heapAt = shm.Align(g.BucketsAt.Plus(shm.Size(g.Buckets)*shm.WordSize), shm.CacheLine)
	return g
}
