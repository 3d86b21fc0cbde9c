package queue

// A producer at the limit must count the held leases, and a consumer must find the returned ones. So
// that neither reads every lease, each large table keeps a summary of its own.
//
// Invariant: a valid summary is true of its table, but for changes whose makers have yet to clear it.
//
// Whoever changes a lease clears the summary afterwards, or for a lease that is pending or staged, before
// that becomes held. A reader stores a token, scans the table, and replaces the token by CAS, unless it has met
// such a lease. So either the scan sees a change, or the change's maker sees the token.

import (
	"math"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// summary is zero, a token, which is even, or valid:
//
//	| the held messages' bytes (51) | held leases (11) | has a returned lease (1) | 1 |
type summary uint64

const (
	validSummary summary = 1 << iota
	hasReturned
	heldShift  = iota
	bytesShift = heldShift + 11
)

func (s summary) held() int { return int(s&(1<<bytesShift-1)) >> heldShift }

const (
	// fewLeases is how many can be read in less time than it takes to avoid reading them.
	fewLeases = 256*shm.Normal + 3*shm.Tiny
	// largestTable balances the leases in a table against the tables, for some hundred thousand deliveries.
	largestTable = 2*heap.PageSize - leaseSize
)

// forgetSummary follows a change of a lease, with a barrier between them. The fast paths call it.
func (v *view) forgetSummary(l *lease) {
	if l.table.Load() != 0 {
		v.forgetKeptSummary(l)
	}
}

func (v *view) forgetKeptSummary(l *lease) {
	t := shm.TryAt[leaseTable](v.mem, l.table.Load().Offset())
	if t != nil && t.summary.Load() != 0 && t.kind.Load() == leaseBlock {
		t.summary.Store(0)
	}
}

// table is a table of leases, in place.
type table struct {
	*leaseTable
	at     offptr.Ptr[leaseTable]
	leases []lease
}

func (v *view) tableAt(at offptr.Ptr[leaseTable]) table {
	t := table{leaseTable: at.Deref(v.mem), at: at}
	t.leases = shm.Array[lease](v.mem, t.placeOf(0).Offset(), int(min(t.count.Load(), uint64(largestTable/leaseSize))))
	return t
}

func (t *table) placeOf(i int) offptr.Ptr[lease] {
	return offptr.Ptr[lease](t.at) + offptr.Ptr[lease](leaseSize*(1+i))
}

func (t *table) keepsSummary() bool { return t.total.Load() > fewLeases }

func (v *view) tables(yield func(table) bool) {
	var cycle shm.CycleCheck
	for at := v.root.leases.Load(); at != 0; {
		cycle.Visit(at.Offset())
		t := v.tableAt(at)
		if !yield(t) {
			return
		}
		at = t.next.Load()
	}
}

func (v *view) leases(yield func(offptr.Ptr[lease], *lease) bool) {
	for t := range v.tables {
		for i := range t.leases {
			if !yield(t.placeOf(i), &t.leases[i]) {
				return
			}
		}
	}
}

func (v *view) numberOfLeases() int { return v.leasesFrom(v.root.leases.Load()) }

func (v *view) leasesFrom(at offptr.Ptr[leaseTable]) int {
	if at == 0 {
		return 0
	}
	return int(min(at.Deref(v.mem).total.Load(), math.MaxInt32))
}

// summarize sums up the leases whose messages had left the log when that had this front.
// A summary that another has made since may have later messages too.
func (t *table) summarize(g *offptr.Guard, front chunklog.Sequence) summary {
	var token summary
	if t.keepsSummary() {
		if s := t.summary.Load(); s&validSummary != 0 {
			return s
		}
		token = summary(t.scans.Add(1)) << 1
		t.summary.Store(token)
	}
	s := validSummary
	for i := range t.leases {
		l := &t.leases[i]
		state := l.state.Load()
		if state == 0 {
			continue
		}
		if !state.isHeldBefore(front) { // as no staged state is
			token = 0
			if !offptr.Read(g, &l.state).isHeldBefore(front) {
				continue
			}
		}
		s += 1<<heldShift + summary(l.message.Load().size())<<bytesShift
		if l.owner.Load() == returned {
			s |= hasReturned
		}
	}
	if token != 0 {
		t.summary.CompareAndSwap(token, s)
	}
	return s
}

// onLeases returns the number and the size of the messages that are on leases, and had left the log when that had this front.
func (v *view) onLeases(g *offptr.Guard, front chunklog.Sequence) (messages int, bytes int64) {
	for t := range v.tables {
		s := t.summarize(g, front)
		messages += s.held()
		bytes += int64(s >> bytesShift)
	}
	return messages, bytes
}

// tableSize returns the size of the table to add to this many leases. The first tables come
// in only two sizes, since each size takes a page of the low zone.
func tableSize(have int) shm.Size {
	const (
		inSmallTables = 12*shm.Normal + 3*shm.Tiny
		mediumTable   = 4032*shm.Normal + 448*shm.Tiny
		inOnePage     = heap.PageSize/leaseSize - 2
	)
	switch {
	case have < inSmallTables:
		return heap.ReserveSize
	case have < inOnePage:
		return mediumTable
	}
	return largestTable
}

// addTable adds to the leases.
func (v *view) addTable(g *offptr.Guard, effort offptr.Effort) error {
	at, size, err := chunklog.AllocUpTo[leaseTable](g, heap.PreferLow, tableSize(v.numberOfLeases()), heap.ReserveSize, effort)
	if err != nil {
		return err
	}
	shm.Clear(v.mem.Bytes(at.Offset(), size))
	at.Deref(v.mem).count.StoreRelease(uint64(size/leaseSize - 1))
	t := v.tableAt(at)
	t.kind.StoreRelease(leaseBlock)
	for {
		first := v.root.leases.Load()
		t.next.StoreRelease(first)
		t.total.StoreRelease(uint64(len(t.leases) + v.leasesFrom(first)))
		for i := 0; t.keepsSummary() && i < len(t.leases); i++ {
			t.leases[i].table.StoreRelease(at)
		}
		if g.Link(func() bool { return v.root.leases.CompareAndSwap(first, at) }) {
			return nil
		}
	}
}
