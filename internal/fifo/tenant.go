package fifo

// How a handle and its workers come by leases, and give them up.

import (
	"maps"
	"slices"

	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
)

// recover takes back the leases of the dead.
func (q *Queue) recover() {
	peers, waiting := q.domain.Peers, false
	for _, l := range q.leases {
		switch owner := l.owner.Load(); {
		case owner == returned:
			waiting = true
		case owner != 0 && peers.Gone(owner) && l.owner.CompareAndSwap(owner, peers.Self()):
			waiting = q.giveUp(l) || waiting
		}
	}
	if waiting {
		q.announceReturns()
	}
}

// own takes a lease for this handle, which remembers it for Close.
func (q *Queue) own(at shm.Offset, from peer.ID) bool {
	if l := q.lease(at); l.owner.Load() != from || !l.owner.CompareAndSwap(from, q.domain.Peers.Self()) {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.owned[at] = struct{}{}
	return true
}

func (q *Queue) disown(at shm.Offset) {
	q.mu.Lock()
	delete(q.owned, at)
	q.mu.Unlock()
	if q.giveUp(q.lease(at)) {
		q.announceReturns()
	}
}

// disownAll runs when the last call has left a closed handle.
func (q *Queue) disownAll() {
	waiting := false
	for _, at := range slices.Sorted(maps.Keys(q.owned)) {
		waiting = q.giveUp(q.lease(at)) || waiting
	}
	if waiting {
		q.announceReturns()
	}
}

// maxSpare is how many free leases a worker keeps while it is busy.
const maxSpare = 64 >> (6 * shm.Tiny)

// stock gives the worker a spare lease. The search goes on from where it last
// ended, and a whole round in vain doubles the number of leases.
func (w *worker) stock() error {
	for full := error(nil); ; {
		total := 0
		for range 2 {
			total = 0
			for at, t := range w.tables {
				n := len(w.entries(at, t))
				for i := max(w.searched-total, 0); i < n; i++ {
					if at := at + leaseSize*shm.Offset(1+i); w.own(at, 0) {
						w.spare, w.searched = append(w.spare, at), total+i+1
						return nil
					}
				}
				total += n
			}
			w.searched = 0
		}
		if full != nil {
			return full
		}
		full = w.addTable(total) // even a failure makes idle workers give up their spares
	}
}

func (w *worker) addTable(have int) error {
	// Draining a full segment may take some of the reserve, but not all.
	const fromReserve = 96
	effort := hazard.Insist
	if have < fromReserve {
		effort = hazard.Reserve
	}
	size := heap.Fit(leaseSize * shm.Offset(1+min(have, maxTable)))
	at, size, err := w.allocate(size, heap.ReserveSize, effort)
	if err != nil {
		return err
	}
	shm.Clear(w.mem.Bytes(at, size))
	t := shm.At[table](w.mem, at)
	t.kind.Publish(leaseBlock)
	t.count.Publish(uint64(size/leaseSize - 1))
	for {
		first := w.root.leases.Load()
		t.next.Publish(first)
		if w.guard.Link(func() bool { return w.root.leases.CompareAndSwap(first, at) }) {
			return nil
		}
	}
}

// redeliver takes the oldest returned lease, if there is one. returns is the
// root's count, read just now.
func (w *worker) redeliver(returns uint64) shm.Offset {
	if returns != w.listed {
		w.listed = returns
		w.returned = w.oldestFirst(func(l *lease) bool { return l.owner.Load() == returned })
	}
	for len(w.returned) > 0 {
		at := w.returned[0].at
		if w.returned = w.returned[1:]; w.own(at, returned) {
			return at
		}
	}
	w.returns = returns
	return 0
}

// settle ends a lease whose message is done with.
func (w *worker) settle(t Ticket) {
	w.lease(t.lease).state.Store(0)
	if len(w.spare) < maxSpare {
		w.spare = append(w.spare, t.lease)
	} else {
		w.disown(t.lease)
	}
	if t.big {
		w.guard.Scan()
	}
	if w.root.departures.NotifyOne(); w.root.closing.Load() != 0 {
		w.root.arrivals.NotifyOne() // it may have been the last
	}
}
