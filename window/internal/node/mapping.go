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
// collector unmaps those. So an operation needs no reference to be safe from
// Free and Close. It checks afterwards whether the window was freed meanwhile.
type mapping struct {
	shm.Memory
	refs atomic.Int64 // one for the owner, and one for each goroutine asleep on a word in it
}

func mapRange(file *sys.File, address uintptr, at shm.Offset, size shm.Size) (*mapping, error) {
	mem, err := file.MapRange(address, at, size)
	if err != nil {
		return nil, err
	}
	m := &mapping{Memory: mem}
	m.refs.Store(1)
	return m, nil
}

// Retain keeps the range shared until Release, unless it is too late.
func (m *mapping) Retain() bool {
	for {
		n := m.refs.Load()
		if n == 0 {
			return false
		}
		if m.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release undoes Retain, or gives up the owner's reference.
func (m *mapping) Release() {
	if m.refs.Add(-1) == 0 {
		_ = sys.Blank(m.Memory)
		runtime.AddCleanup(m, func(mem shm.Memory) { _ = sys.Unmap(mem) }, m.Memory)
	}
}

// Deaths never changes: a waiter that finds somebody dead notifies the others.
func (m *mapping) Deaths() uint64 { return 0 }
