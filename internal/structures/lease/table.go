package lease

// This file makes leases, and finds the free leases and the returned leases.

import (
	"cmp"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// table is a table of leases, in place.
type table struct {
	*tableHeader
	at     offptr.Ptr[tableHeader]
	leases []Lease
}

func (t *table) ref(i int) Ref {
	return Ref{&t.leases[i], offptr.Ptr[Lease](t.at) + offptr.Ptr[Lease](Size*(1+i))}
}

// largestTable balances the leases in a table against the tables, for some hundred thousand deliveries.
const largestTable = 2*heap.PageSize - Size

func (p *Pool) tableAt(at offptr.Ptr[tableHeader]) table {
	header := at.Deref(p.mem)
	count := header.count.Load()
	if header.kind.Load() != tableBlock || count == 0 || count > uint64(largestTable/Size) {
		fault.Corrupt("the block at %#x is no table of leases", at)
	}
	return table{header, at, shm.Array[Lease](p.mem, at.Offset()+Size, int(count))}
}

// firstTable returns the table that lies in the root, and is no block.
func (p *Pool) firstTable() offptr.Ptr[tableHeader] {
	return offptr.Ptr[tableHeader](p.mem.OffsetOf(unsafe.Pointer(&p.root.firstTable)))
}

func (p *Pool) tables(yield func(table) bool) {
	var cycle shm.CycleCheck
	for at := p.root.tables.Load(); at != 0; {
		cycle.Visit(at.Offset())
		t := p.tableAt(at)
		if !yield(t) {
			return
		}
		at = t.next.Load()
	}
}

func (p *Pool) all(yield func(Ref) bool) {
	for t := range p.tables {
		for i := range t.leases {
			if !yield(t.ref(i)) {
				return
			}
		}
	}
}

// Linked is offptr.Hooks.Linked for a table.
func (p *Pool) Linked(block offptr.Ptr[offptr.Block]) bool {
	for t := range p.tables {
		if t.at.Block() == block {
			return true
		}
	}
	return false
}

// Count returns the number of leases, free ones included.
func (p *Pool) Count() int { return p.countFrom(p.root.tables.Load()) }

func (p *Pool) countFrom(at offptr.Ptr[tableHeader]) int {
	if at == 0 {
		return 0
	}
	total := at.Deref(p.mem).total.Load()
	if total == 0 {
		fault.Corrupt("the table at %#x counts no leases", at)
	}
	return int(min(total, uint64(p.mem.Size()/Size)))
}

// initTable makes a table of zeroed memory.
func (p *Pool) initTable(at offptr.Ptr[tableHeader], count int) {
	header := at.Deref(p.mem)
	header.kind.StoreRelease(tableBlock)
	header.count.StoreRelease(uint64(count))
	header.total.StoreRelease(uint64(count))
	for i, t := 0, p.tableAt(at); i < count; i++ {
		t.leases[i].table.StoreRelease(at)
	}
}

// grow adds a table to a pool that has this many leases, unless another caller has added one. The first tables come in only
// two sizes, since each size takes a page of the low zone.
func (p *Pool) grow(g *offptr.Guard, have int, effort offptr.Effort) error {
	const inSmallTables, mediumTable = 12*shm.Normal + 3*shm.Tiny, 4032*shm.Normal + 448*shm.Tiny
	const fromReserve = 96*shm.Normal + 3*shm.Tiny // draining a full segment may take some of the reserve, but not all
	size := shm.Size(largestTable)
	switch {
	case have == 0 || p.Count() != have:
		p.root.tables.CompareAndSwap(0, p.firstTable())
		return nil
	case have < inSmallTables:
		size = heap.ReserveSize
	case have < heap.PageSize/Size-2:
		size = mediumTable
	}
	zone := heap.PreferLow
	if have < fromReserve {
		effort = offptr.Reserve
	} else {
		zone = heap.SparingLow
	}
	at, size, err := chunklog.AllocUpTo[tableHeader](g, zone, size, heap.ReserveSize, effort)
	if err != nil {
		return err
	}
	shm.Clear(p.mem.Bytes(at.Offset(), size))
	p.initTable(at, int(size/Size-1))
	for t := at.Deref(p.mem); ; {
		first := p.root.tables.Load()
		t.next.StoreRelease(first)
		t.total.StoreRelease(t.count.Load() + uint64(p.countFrom(first)))
		if g.Link(func() bool { return p.root.tables.CompareAndSwap(first, at) }) {
			return nil
		}
	}
}

// Search is where one caller's search for free leases goes on. The zero value begins with the newest table.
type Search struct {
	table
	from int
}

// OwnFree takes a free lease. It adds a table if nearly all leases are held, or a whole search is in vain.
//
// If there is no memory for a table, a caller that waits sets isWanted, and then searches once more. Whoever frees a lease
// reads isWanted afterwards, so either the search finds the lease or the caller is woken. A lease that was kept as a spare
// just before is freed at its owner's next tick. If a process dies between clearing isWanted and waking the receiver, the
// receiver's sleep ends within a tick.
func (s *Search) OwnFree(p *Pool, g *offptr.Guard, effort offptr.Effort, waits bool) (Ref, error) {
	const nearby = 64
	for {
		all := p.Count()
		l := s.among(p, min(all, nearby))
		if l.At == 0 && all > nearby {
			if inUse, _ := p.Held(g); inUse < all-all/8 {
				l = s.among(p, all)
			}
		}
		if l.At != 0 {
			return l, nil
		}
		*s = Search{}
		if err := p.grow(g, all, effort); err != nil {
			if waits {
				p.root.isWanted.Store(1)
			}
			l = s.among(p, p.Count()) // even a failed allocation makes idle consumers give up their spares
			if l.At == 0 {
				return l, err
			}
			return l, nil
		}
	}
}

// among tries so many leases, and goes round from the oldest table to the newest.
func (s *Search) among(p *Pool, leases int) Ref {
	for range leases {
		if s.from == len(s.leases) {
			next := p.root.tables.Load()
			if s.at != 0 {
				next = cmp.Or(s.next.Load(), next)
			}
			*s = Search{table: p.tableAt(next)}
		}
		s.from++
		if l, ok := p.Own(s.ref(s.from-1).At, 0); ok {
			return l
		}
	}
	return Ref{}
}

// Snapshot is a lease as it was seen. A message's history differs each time that the message is returned, so two returns
// never look alike.
type Snapshot struct {
	At      offptr.Ptr[Lease]
	Due     shm.Instant
	state   state
	History History
}

// Snapshot reads a lease.
func (p *Pool) Snapshot(at offptr.Ptr[Lease]) Snapshot {
	l := at.Deref(p.mem)
	return Snapshot{at, l.due.Load(), l.state.Load(), l.History.Load()}
}

// Compare puts the oldest lease first, and the delayed leases after all others.
func (s Snapshot) Compare(t Snapshot) int {
	return cmp.Or(cmp.Compare(s.Due, t.Due), cmp.Compare(s.state, t.state))
}

// Returns is how far one reader has followed the announcements.
type Returns struct {
	announced uint64
	scanned   map[offptr.Ptr[tableHeader]]uint64 // each table's count of returns, when it was last scanned
}

// Follow shows each lease that is still returned, and was announced since the last call and up to the count announced. It
// may show other returned leases too. After just one announcement, the root names the lease. Otherwise Follow scans each
// table in which a lease has been returned.
func (r *Returns) Follow(p *Pool, announced uint64, found func(Snapshot)) {
	visit := func(l Ref) {
		if l.owner.Load() == Returned {
			found(p.Snapshot(l.At))
		}
	}
	if r.announced >= announced {
		return
	}
	if last := p.root.lastReturned.Load(); leaseIn(last) != 0 && announced == r.announced+1 && last == pack(int64(announced), leaseIn(last)) {
		visit(p.ref(leaseIn(last)))
		r.announced = announced
		return
	}
	if r.scanned == nil {
		r.scanned = map[offptr.Ptr[tableHeader]]uint64{}
	}
	for t := range p.tables {
		if returns := t.returns.Load(); returns != r.scanned[t.at] {
			for i := range t.leases {
				visit(t.ref(i))
			}
			r.scanned[t.at] = returns
		}
	}
	r.announced = announced
}
