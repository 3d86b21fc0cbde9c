package semaphore

import (
	"iter"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// row is a semaphore's slots, as any process can reach them. It serves one goroutine at a time.
type row struct {
	entry object.Entry
	root  *root

	parts  [][]slot // the slots of each table that the row has seen so far
	length int      // the number of slots in parts
}

func rowOf(e object.Entry) row {
	return row{entry: e, root: object.BodyOf[root](e).Deref(e.Env().Mem)}
}

func bodySize(slots int) shm.Size  { return shm.SizeOf[root]() + shm.Size(slots)*shm.WordSize }
func tableSize(slots int) shm.Size { return shm.SizeOf[table]() + shm.Size(slots)*shm.WordSize }

// tables yields each table with its slots. The block is zero for the first table.
func (r *row) tables() iter.Seq2[offptr.Ptr[table], []slot] {
	return func(yield func(offptr.Ptr[table], []slot) bool) {
		env, t, left := r.entry.Env(), &r.root.first, uint64(MaxPermits)
		for block := offptr.Ptr[table](0); ; t = block.Deref(env.Mem) {
			size := t.size.Load()
			if size == 0 || size > left {
				fault.Corrupt("it has a table of %d slots", size)
			}
			left -= size
			if !yield(block, r.slotsOf(block, int(size))) {
				return
			}
			block = t.next.Load()
			if block == 0 {
				return
			}
		}
	}
}

func (r *row) slotsOf(block offptr.Ptr[table], size int) []slot {
	env := r.entry.Env()
	var first shm.Offset
	if block == 0 {
		first = r.entry.Body(bodySize(size)).Plus(bodySize(0))
	} else {
		env.Heap.RequireSize(block.Offset(), tableSize(size))
		first = block.Offset().Plus(tableSize(0))
	}
	return shm.Array[slot](env.Mem, first, size)
}

// loadLimit returns the limit, and makes sure that the row knows each slot of the limit's span.
func (r *row) loadLimit() limit {
	l := r.root.limit.Load()
	if l.span() > r.length {
		r.loadParts()
	}
	if l.permits() == 0 || l.permits() > l.span() || l.span() > r.length {
		fault.Corrupt("it has %d permits in %d of %d slots", l.permits(), l.span(), r.length)
	}
	return l
}

// loadParts adds the tables that are new. It keeps the tables that it has, so that no damage makes
// an index invalid.
func (r *row) loadParts() {
	seen := 0
	for _, slots := range r.tables() {
		seen++
		if seen > len(r.parts) {
			r.parts = append(r.parts, slots)
			r.length += len(slots)
		}
	}
}

// at returns a slot whose index is below the row's length.
func (r *row) at(index int) *slot {
	for i := 0; ; i++ {
		part := r.parts[i]
		if index < len(part) {
			return &part[index]
		}
		index -= len(part)
	}
}

// grow links tables until there are so many slots. It at least doubles the row, so that tables are few.
func (r *row) grow(g *offptr.Guard, slots int) error {
	mem := r.entry.Env().Mem
	for {
		last, length := &r.root.first, 0
		for block, part := range r.tables() {
			length += len(part)
			if block != 0 {
				last = block.Deref(mem)
			}
		}
		if length >= slots {
			return nil
		}
		size := min(max(slots, 2*length), MaxPermits) - length
		block, err := offptr.AllocIn[table](g, heap.PreferLow, tableSize(size), offptr.Reclaim)
		if err != nil {
			return err
		}
		shm.Clear(mem.Bytes(block.Offset(), tableSize(size)))
		block.Deref(mem).size.StoreRelease(uint64(size))
		if !g.Link(func() bool { return last.next.CompareAndSwap(0, block) }) {
			g.Discard()
		}
	}
}

// linked is offptr.Hooks.Linked. It reads none of the row's own state, so any goroutine may call it.
func (r *row) linked(_ *offptr.Guard, block offptr.Ptr[offptr.Block], _ bool) bool {
	for linked := range r.tables() {
		if linked.Block() == block {
			return true
		}
	}
	return false
}
