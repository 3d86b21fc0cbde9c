package offptr

import "github.com/casement/casement/internal/shm"

// Tally is the counts of one guard of an object, by all the owners that the guard has had. Only the owner writes it,
// and only the sums over the guards mean anything. step.go says why the totals are exact.
type Tally struct {
	bytes, elements             shm.Counter // linked, less retired
	bytesBefore, elementsBefore shm.Counter // bytes and elements before the step that is open
	keys                        shm.Counter // a hint: insertions less deletions
	// Events are for the structure to count with.
	Events [4]shm.Counter
}

// Totals is the weight of some blocks.
type Totals struct {
	Bytes    int64 // as the heap rounds them
	Elements int64
}

// Plus returns the sum.
func (t Totals) Plus(u Totals) Totals { return Totals{t.Bytes + u.Bytes, t.Elements + u.Elements} }

func (t Totals) minus(u Totals) Totals { return Totals{t.Bytes - u.Bytes, t.Elements - u.Elements} }

// Totals returns what the guard has linked, less what it has retired.
func (t *Tally) Totals() Totals { return Totals{int64(t.bytes.Load()), int64(t.elements.Load())} }

func (t *Tally) set(to Totals) {
	t.bytes.StoreRelease(uint64(to.Bytes))
	t.elements.StoreRelease(uint64(to.Elements))
}

// copyAside returns the totals, and keeps a copy for an adopter.
func (t *Tally) copyAside() Totals {
	totals := t.Totals()
	t.bytesBefore.StoreRelease(uint64(totals.Bytes))
	t.elementsBefore.StoreRelease(uint64(totals.Elements))
	return totals
}

func (t *Tally) before() Totals {
	return Totals{int64(t.bytesBefore.Load()), int64(t.elementsBefore.Load())}
}

// AddKeys follows an insertion or a deletion.
func (t *Tally) AddKeys(delta int64) { t.keys.StoreRelease(t.keys.Load() + uint64(delta)) }

// Tallies yields the tally of each guard of an object.
func (d *Domain) Tallies(yield func(*Tally) bool) {
	for at := range d.Guards.All(d.Mem) {
		if !yield(&d.objectRecordAt(at).tally) {
			return
		}
	}
}

// Sum adds up the totals, one guard after another, and counts the guards.
func (d *Domain) Sum() (sum Totals, guards int64) {
	for t := range d.Tallies {
		sum = sum.Plus(t.Totals())
		guards++
	}
	return sum, guards
}

// SumKeys is Sum for the counts of keys. A death makes the sum wrong by one at most.
func (d *Domain) SumKeys() (keys, guards int64) {
	for t := range d.Tallies {
		keys += int64(t.keys.Load())
		guards++
	}
	return keys, guards
}

// ElementCounter is a structure whose tallies count its elements, besides its bytes.
type ElementCounter interface {
	// Elements returns how many elements a block holds. The block is filled in and protected. The answer
	// for a block must never change.
	Elements(env *Env, block Ptr[Block]) int64
}

// Weigh returns what a protected block adds to a tally.
func (d *Domain) Weigh(block Ptr[Block]) Totals {
	_, size := d.Heap.Lookup(block.Offset())
	return d.weigh(block, size)
}

func (d *Domain) weigh(block Ptr[Block], size shm.Size) Totals {
	if d.Counter == nil {
		return Totals{Bytes: int64(size)}
	}
	return Totals{int64(size), d.Counter.Elements(d.Env, block)}
}
