package heap

// Blocks that live long and cannot move would split the heap if they lay among the rest.
// So the first few pages after the reserve, the low zone, are kept for them.
//
//	| reserve | low zone | all else, lowest first ...

// Zone says two things of a request: where its block should lie, and what share of the pages it must leave free.
type Zone uint8

// The parts of a Zone. share.go explains the shares.
const (
	prefersLow Zone = 1 << 0
	staysHigh  Zone = 1 << 1 // the block never lies in the low zone

	smallShare Zone = 1 << 2
	halfShare  Zone = 2 << 2
	wholeShare Zone = 3 << 2
	shareMask  Zone = 3 << 2
)

// The zones.
const (
	PreferHigh Zone = 0          // in the low zone's first pages only if there is no room above them
	PreferLow       = prefersLow // for guards, names and the like
	OnlyHigh        = staysHigh  // for a block that makes a structure larger, and must leave room for the structure's readers

	SparingLow  = prefersLow | smallShare // for further guards and leases, which only let more calls run at once
	SparingSome = staysHigh | smallShare  // for a retry's copy
	SparingHalf = staysHigh | halfShare   // for a stage of a pipeline
	Sparing     = staysHigh | wholeShare  // for a producer
)

// IsLow reports whether the zone prefers the low pages.
func (z Zone) IsLow() bool { return z&prefersLow != 0 }

func (z Zone) isOnlyHigh() bool { return z&staysHigh != 0 }

func (z Zone) share() Zone { return z & shareMask }

// IsSparing reports whether the zone leaves some pages free.
func (z Zone) IsSparing() bool { return z.share() != 0 }

// IsProducing reports whether the zone leaves the producers' share, or half of that share.
func (z Zone) IsProducing() bool { return z.share() == wholeShare || z.share() == halfShare }

// lowEnd returns the first page above the low zone.
func (g *Geometry) lowEnd() Page {
	const least, most = 3, 32
	return reservePages + min(max(g.PageCount/64, least), most)
}

// highStart returns the first page that a request of this zone prefers. Only a request that must lie high keeps out of
// the whole low zone, since the pages left free there are committed all the same.
func (g *Geometry) highStart(z Zone) Page {
	const kept = 6
	if z.isOnlyHigh() {
		return g.lowEnd()
	}
	return min(g.lowEnd(), reservePages+kept)
}

// EndOf returns the page before which a request of this zone must lie. share.go says why.
func (g *Geometry) EndOf(z Zone) Page {
	if z.IsProducing() {
		return g.PageCount - SparingHalf.shareOf(g.PageCount)
	}
	return g.PageCount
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
	a.first, a.end = first, min(end, a.end)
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

// inZone runs search on the pages that the request prefers, and if that fails on all the pages that the request allows.
func (h *Heap) inZone(r *Request, search func(area) (Page, error)) (Page, error) {
	high := area{first: h.highStart(r.Zone), end: h.EndOf(r.Zone), zone: r.Zone}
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
	// takePages tests the share too, but only for new pages. A request that leaves the small share must
	// also keep out of the existing slabs, which other requests have made of the last pages.
	if r.Zone.share() == smallShare {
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
	if err == nil || r.Zone.isOnlyHigh() {
		return p, err
	}
	return search(high.part(0, h.PageCount))
}
