package offptr

import (
	"math/bits"

	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// A structure that replaces a block at each change soon needs a block like the last that it retired, and the retired
// block is still in the processor's cache. So where the domain Recycles, a scan that has come due leaves the latest
// blocks on the retired list as spares, and an allocation takes a spare of its size. The next scan frees the rest.
//
// Invariant: a spare is on its guard's retired list, and a scan has found that nobody protects it.
//
// Only the owner can tell the spares from other retired blocks. To take a spare, it announces the block as an
// allocation, unlists it, and makes it Live. An owner that dies before the last step leaves a Retired block which an
// intent names. After that step it leaves a Live block that was never linked. guard.go says what becomes of both.

const (
	largestSpare = scanBytes / 2
	mostSpares   = 64 // a bit for each
)

// retiree is a block that the guard has retired.
type retiree struct {
	block Ptr[Block]
	heap.InUse
}

// spares is what a guard's owner remembers of its retired list.
type spares struct {
	latest []retiree // the front of the list, oldest first: what has been retired since the last scan

	// The row that the last scan has left, oldest first. Bit i of a set stands for row[i].
	row     []retiree
	link    *Link[Block] // the link that points to the row
	listed  uint64       // the blocks that have not been taken
	byClass [heap.Classes]uint64
}

func (s *spares) forget() {
	if s.listed != 0 {
		s.byClass, s.listed = [heap.Classes]uint64{}, 0
	}
	s.latest, s.link = s.latest[:0], nil
}

// canRenewSpares is false where memory is short, since a spare is of no use to other sizes or other guards. It is also
// false if a block is of the reserve, which must get its blocks back.
func (g *Guard) canRenewSpares() bool {
	for i := range g.spares.latest {
		if r := &g.spares.latest[i]; r.Size > largestSpare || g.domain.Heap.IsOfReserve(r.block.Offset()) {
			return false
		}
	}
	return len(g.spares.latest) > 0 && !g.domain.Heap.IsNearCeiling()
}

// renewSpares is Scan, except that the latest blocks become the spares.
func (g *Guard) renewSpares() (freedAny bool) {
	s := &g.spares
	s.row = append(s.row[:0], s.latest[max(len(s.latest)-mostSpares, 0):]...)
	s.forget()
	g.retiredBytes = 0
	g.readHazards()
	for i := range s.row {
		s.listed |= 1 << i
		if !g.isHazardous(s.row[i].block) {
			s.byClass[heap.ClassOf(s.row[i].Size)] |= 1 << i
		}
	}
	s.link = &g.retired
	return g.freeUnprotected(&s.row[0].block.Deref(g.domain.Mem).nextRetired, keptBytes)
}

// takeSpare allocates a spare that holds size bytes, and names it in an allocating intent. It returns no block
// if there is no such spare.
func (g *Guard) takeSpare(size shm.Size, announcement *intent) allocation {
	s, mem := &g.spares, g.domain.Mem
	ofClass := &s.byClass[heap.ClassOf(size)]
	if *ofClass == 0 {
		return allocation{}
	}
	i := bits.TrailingZeros64(*ofClass)
	*ofClass &^= 1 << i
	s.listed &^= 1 << i
	taken, link := &s.row[i], s.link
	if newer := s.listed >> i; newer != 0 {
		link = &s.row[i+bits.TrailingZeros64(newer)].block.Deref(mem).nextRetired
	}
	announcement.StoreRelease(heap.Intent(taken.block))
	link.StoreRelease(taken.block.Deref(mem).nextRetired.Load())
	taken.State.Store(g.state(heap.Live)) // a barrier, or else the caller could clear the block's link while an audit finds it listed
	return allocation{taken.block, taken.Size}
}
