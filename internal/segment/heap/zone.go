package heap

// Blocks that live long and cannot move would split the heap if they lay among the rest.
// So the first few pages after the reserve, the low zone, are kept for them.
//
//	| reserve | low zone | all else, lowest first ...

// Zone says where a block should lie.
type Zone uint8

// The zones.
const (
	PreferHigh  Zone = iota // in the low zone's first pages only if there is no room above them
	PreferLow               // for guards, names and the like
	SparingLow              // PreferLow for what only lets more calls run at once. It leaves some pages to those that are running: see share.go
	OnlyHigh                // for what makes a structure larger, and must leave room for what its readers need
	SparingSome             // OnlyHigh, and leaves as many pages as SparingLow
	SparingHalf             // OnlyHigh, and leaves half of Sparing's share
	Sparing                 // OnlyHigh, and leaves a share of the pages to all else: see share.go
)

// IsLow reports whether the zone prefers the low pages.
func (z Zone) IsLow() bool { return z == PreferLow || z == SparingLow }

// IsSparing reports whether the zone leaves some pages free.
func (z Zone) IsSparing() bool { return z == SparingLow || z >= SparingSome }

// lowEnd returns the first page above the low zone.
func (g *Geometry) lowEnd() Page {
	const least, most = 3, 32
	return reservePages + min(max(g.PageCount/64, least), most)
}

// highStart returns the first page that a request of this zone prefers. Only producers keep out
// of the whole low zone, since what is left free there is committed all the same.
func (g *Geometry) highStart(z Zone) Page {
	const kept = 6
	if z >= OnlyHigh {
		return g.lowEnd()
	}
	return min(g.lowEnd(), reservePages+kept)
}

// Row is the pages from First to before End.
type Row struct{ First, End Page }

// Has reports whether p is in the row. A nil row is empty.
func (r *Row) Has(p Page) bool { return r != nil && r.First <= p && p < r.End }

// area is the pages in which a search may allocate: from first to before end, but for the rows to avoid.
type area struct {
	first, end Page
	avoid      [2]Row
	zone       Zone // of the request, which may have to leave pages free
}

func (a area) part(first, end Page) area {
	a.first, a.end = first, end
	return a
}

// skip returns the end of a row to avoid that has p, or else p.
func (a *area) skip(p Page) Page {
	for i := range a.avoid {
		if a.avoid[i].Has(p) {
			return a.avoid[i].End
		}
	}
	return p
}

func (a *area) avoids(p Page) bool { return a.skip(p) != p }

// inZone runs search on the pages that the request prefers, and if that fails on all that it allows.
func (h *Heap) inZone(r *Request, search func(area) (Page, error)) (Page, error) {
	high := area{first: h.highStart(r.Zone), end: h.PageCount, zone: r.Zone}
	if r.avoid != nil {
		high.avoid[0] = *r.avoid
	}
	if r.Zone.IsLow() {
		low := high.part(0, h.lowEnd())
		low.zone = PreferLow
		if p, err := search(low); err == nil {
			return p, nil
		}
	}
	if r.Zone == SparingLow || r.Zone == SparingSome { // which must not fill the slabs that others make of the last pages, either
		looks := Page(regionPages)
		if err := h.requireShare(r.Zone, 1, &looks); err != nil {
			return 0, err
		}
	}
	if r.isFixed() {
		if p, found := h.inFixedZone(high, PagesFor(r.Size), search); found {
			return p, nil
		}
	} else if p, found := h.outsideFixedZone(high, search); found {
		return p, nil
	}
	p, err := search(high)
	if err == nil || r.Zone >= OnlyHigh {
		return p, err
	}
	return search(high.part(0, h.PageCount))
}
