package semaphore

// The steps of doc.go's argument: finding, taking and clearing a slot, and changing the limit.

import (
	"iter"
	"slices"

	"github.com/casement/casement/internal/segment/peer"
)

// holderCheck tells, during one search, whether the ID in a slot is a holder's.
type holderCheck struct {
	peers     *peer.Registry
	last      peer.ID // the last ID that was a holder's, since neighbouring slots often have one holder
	askKernel bool    // whether to look for deaths that nobody has noticed yet
	// alive has the peers that the kernel has reported alive. Each question costs a system call, so
	// the deaths of any further holders are left for the next tick to notice.
	alive [16]peer.ID
}

func (h *holderCheck) holds(id peer.ID) bool {
	if id == 0 || id == h.last {
		return id != 0
	}
	if h.peers.Gone(id) || h.askKernel && h.isFoundDead(id) {
		return false
	}
	h.last = id
	return true
}

func (h *holderCheck) isFoundDead(id peer.ID) bool {
	room := slices.Index(h.alive[:], 0)
	if room < 0 || slices.Contains(h.alive[:room], id) {
		return false
	}
	if !h.peers.Alive(id) {
		return true
	}
	h.alive[room] = id
	return false
}

// vacancy is a usable slot that a search has seen vacant.
type vacancy struct {
	index int
	was   peer.ID
	under limit
}

// findVacancy returns a vacant slot that is usable, or false if all permits are taken. It searches
// again only when another call has made progress.
func (r *row) findVacancy(askKernel bool) (vacancy, bool) {
	peers := r.entry.Env().Peers
	for {
		l, releases, deaths := r.loadLimit(), r.root.releases.Load(), peers.Deaths()
		holders := holderCheck{peers: peers, askKernel: askKernel}
		usable := r.countUsable(l, &holders)
		index := int(min(r.root.likely.Load(), MaxPermits))
		for range usable {
			if index >= usable {
				index = 0
			}
			if id := r.at(index).Load(); !holders.holds(id) {
				return vacancy{index, id, l}, true
			}
			index++
		}
		if r.root.releases.Load() == releases && peers.Deaths() == deaths && r.isCurrent(l) {
			return vacancy{}, false
		}
	}
}

func (r *row) isCurrent(l limit) bool { return r.root.limit.Load().generation() == l.generation() }

// countUsable returns the number of usable slots. It shrinks a span that has no holder beyond the permits.
func (r *row) countUsable(l limit, holders *holderCheck) int {
	usable, heldBeyond := l.span(), 0
	for usable > 0 && usable+heldBeyond > l.permits() {
		usable--
		if holders.holds(r.at(usable).Load()) {
			heldBeyond++
		}
	}
	if heldBeyond == 0 && usable < l.span() {
		r.root.limit.CompareAndSwap(l, makeLimit(usable, usable, l.generation()))
	}
	return usable
}

func (r *row) hasVacancy() bool {
	_, found := r.findVacancy(false)
	return found
}

// take takes a slot and returns its index, unless all permits are taken.
func (r *row) take(askKernel bool) (index int, ok bool) {
	for {
		v, found := r.findVacancy(false)
		if !found && askKernel {
			v, found = r.findVacancy(true)
		}
		if !found {
			return 0, false
		}
		if !r.at(v.index).CompareAndSwap(v.was, r.entry.Env().Peers.Self()) {
			continue
		}
		if r.isCurrent(v.under) {
			r.root.likely.StoreRelease(uint64(v.index + 1))
			return v.index, true
		}
		r.release(v.index)
	}
}

// release clears a slot that this peer has taken.
func (r *row) release(index int) {
	r.at(index).StoreRelease(0)
	r.root.likely.StoreRelease(uint64(index))
	r.root.releases.Add(1)
	r.root.released.NotifyOne()
}

// setPermits changes the number of permits. The row must have that many slots.
func (r *row) setPermits(n int) {
	for {
		l := r.loadLimit()
		if l.permits() == n {
			return
		}
		if r.root.limit.CompareAndSwap(l, makeLimit(n, max(n, l.span()), l.generation()+1)) {
			r.root.released.Notify()
			return
		}
	}
}

// holders yields the holder of each permit.
func (r *row) holders(l limit) iter.Seq[peer.ID] {
	return func(yield func(peer.ID) bool) {
		check := holderCheck{peers: r.entry.Env().Peers}
		for index := range l.span() {
			if id := r.at(index).Load(); check.holds(id) && !yield(id) {
				return
			}
		}
	}
}
