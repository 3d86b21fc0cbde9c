package heap

// Blocks that cannot move, such as a queue's chunks, would split the free memory for good if each lay where the heap
// happened to end when the block was made. So they come from one row of pages, the fixed zone, which other blocks take
// only when there is no other room. Once the fixed zone is full, a new zone of twice the length is chosen.
//
//	| low zone | movable ... | an old fixed zone | movable ... | the fixed zone | movable ...
//
// The fixed zone is a hint, which anybody stores.

import "github.com/casement/casement/internal/shm"

// longestFixedZone is few enough pages to be committed in a few milliseconds.
const longestFixedZone = 2048

// packedRow has the first page of a row in its high half, and the end in the low.
type packedRow uint64

func (h *Heap) fixedZone() Row {
	if shm.Simulated { // where it would only add steps
		return Row{}
	}
	packed := h.header.fixedZone.Load()
	end := min(Page(uint32(packed)), h.PageCount)
	first := min(Page(packed>>32), end)
	if end-first > longestFixedZone || first > max(h.committed(), h.lowEnd()) { // damage, which would have the whole zone committed
		return Row{}
	}
	return Row{first, end}
}

func (h *Heap) setFixedZone(r Row) { h.header.fixedZone.Store(packedRow(r.First<<32 | r.End)) }

// outsideFixedZone runs a search that avoids the fixed zone, if the heap has such a zone. While the search fails, it
// takes pages off the zone's end, which is the last part to be used.
func (h *Heap) outsideFixedZone(a area, search func(area) (Page, error)) (_ Page, found bool) {
	const part = 4
	for zone := h.fixedZone(); zone.End > zone.First; h.setFixedZone(zone) {
		a.avoid[1] = zone
		if p, err := search(a); err == nil {
			return p, true
		}
		zone.End -= (zone.End - zone.First + part - 1) / part
	}
	return 0, false
}

// inFixedZone runs a search for n pages in the fixed zone, and if that fails in a new fixed zone. It commits more of
// the present zone only if there is no row for a new zone further down.
func (h *Heap) inFixedZone(a area, n Page, search func(area) (Page, error)) (_ Page, found bool) {
	zone := h.fixedZone()
	if end := min(zone.End, h.committed()); zone.First >= a.first && end >= zone.First+n {
		if p, err := search(a.part(zone.First, end)); err == nil {
			return p, true
		}
	}
	next := h.nextFixedZone(zone, n)
	if next.End == 0 {
		return 0, false
	}
	if next.First < zone.First || next.First+n > zone.End {
		zone = next
		h.setFixedZone(zone)
	}
	p, err := search(a.part(max(zone.First, a.first), zone.End))
	return p, err == nil
}

// nextFixedZone returns the lowest vacant row that is long enough for a fixed zone, or else an empty row.
func (h *Heap) nextFixedZone(old Row, n Page) Row {
	const shortest = 32
	least := min(h.PageCount/256, shortest)
	length := max(min(2*(old.End-old.First), h.PageCount/8, longestFixedZone), least)
	if length <= n || least < 2 || shm.Simulated {
		return Row{}
	}
	for row := range h.vacantRows {
		row.First = max(row.First, h.lowEnd())
		if row.End >= row.First+max(least, n+1) {
			return Row{row.First, min(row.First+length, row.End)}
		}
	}
	return Row{}
}
