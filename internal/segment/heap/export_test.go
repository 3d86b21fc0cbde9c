//go:build sim

package heap

// MaxHollow is the most pages in a hollow run.
const MaxHollow = maxHollow

// UnhintedHollows returns how many hollow runs a search of the hints would miss.
func (h *Heap) UnhintedHollows() (n int) {
	for p := range h.committed() {
		if h.isHollow(p, h.descriptorOf(p).Load()) && h.nextHint(hollowHint, p, p+1, 1) != p {
			n++
		}
	}
	return n
}
