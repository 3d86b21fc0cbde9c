package node

import (
	"runtime"
	"sync/atomic"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// granule is what ranges of the arena are aligned to: a multiple of any page size.
const granule = 64 << 10

// mapping is a range of the arena. Its addresses stay valid for as long as it is
// reachable: the last Release only swaps them for private zeroes, and the garbage
// collector unmaps those. So an operation needs no count of its own to be safe
// from Free and Close. It looks afterwards whether its result is worth anything.
type mapping struct {
	shm.Memory
	holds atomic.Int64 // the owner, and those asleep on a word in it
}

func mapRange(file *sys.File, address uintptr, at, size shm.Offset) (*mapping, error) {
	mem, err := file.MapRange(address, at, uint64(size))
	if err != nil {
		return nil, err
	}
	m := &mapping{Memory: mem}
	m.holds.Store(1)
	return m, nil
}

// Retain keeps the range shared until Release, unless it is too late.
func (m *mapping) Retain() bool {
	for {
		n := m.holds.Load()
		if n == 0 {
			return false
		}
		if m.holds.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release undoes Retain, or gives up the owner's hold.
func (m *mapping) Release() {
	if m.holds.Add(-1) == 0 {
		_ = sys.Blank(m.Memory)
		runtime.AddCleanup(m, func(mem shm.Memory) { _ = sys.Unmap(mem) }, m.Memory)
	}
}

// Deaths never changes: a waiter that finds somebody dead notifies the others.
func (m *mapping) Deaths() uint64 { return 0 }
