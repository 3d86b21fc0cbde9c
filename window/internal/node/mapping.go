package node

import (
	"context"
	"sync/atomic"

	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/sys"
)

// granule is what ranges of the arena are aligned to: a multiple of any page size.
const granule = 64 << 10

// mapping is a range of the arena. Its addresses stay valid for as long as it is reachable: the
// last Release only replaces the memory at those addresses by private zeroes, and the garbage
// collector later unmaps the zeroes. So an operation needs no reference to be safe from Free and
// Close. It checks afterwards whether the window was freed meanwhile.
type mapping struct {
	shm.Memory
	refs      atomic.Int64  // one for the owner, and one for each goroutine asleep on a word in it
	lingering *atomic.Int64 // counts the mapping from when its owner lets go until the last Release
}

func mapRange(file *sys.File, address uintptr, at shm.Offset, size shm.Size, lingering *atomic.Int64) (*mapping, error) {
	mem, err := mapMakingRoom(file, address, at, size)
	if err != nil {
		return nil, err
	}
	m := &mapping{Memory: mem, lingering: lingering}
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

// disown gives up the owner's reference.
func (m *mapping) disown() {
	m.lingering.Add(1)
	m.Release()
}

// Release undoes Retain.
func (m *mapping) Release() {
	if m.refs.Add(-1) == 0 {
		if sys.Blank(m.Memory) == nil {
			m.lingering.Add(-1)
		}
		unmapWhenUnreachable(m)
	}
}

// Deaths returns a count that never changes, since a waiter that finds a member dead notifies the
// others.
func (m *mapping) Deaths() uint64 { return 0 }

// newWaitQueue returns a queue whose leader polls, since only its looks find a dead rank or a bare store.
func (m *mapping) newWaitQueue(life context.Context, count *isync.EventCount) *isync.WaitQueue {
	q := isync.NewWaitQueue(life, m, count)
	q.Polls = true
	return q
}
