package sync

import (
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/segment"
)

// GatedMutex is a process-local lock under which a call may write to the segment, as it may with a per-call context.
// While the segment's gate is shut, its holder is in a section.
type GatedMutex struct {
	gate        *segment.Gate
	isBarred    atomic.Bool
	mu          sync.Mutex
	isInSection bool // the mutex's holder is in a section of the gate
}

// Init puts the mutex behind a gate. The caller must be in a section.
func (m *GatedMutex) Init(gate *segment.Gate) {
	m.gate = gate
	gate.Add((*gatedLender)(m))
}

// Detach undoes Init, if Init has been called. No later holder may write to the segment.
func (m *GatedMutex) Detach() {
	if m.gate != nil {
		m.gate.Remove((*gatedLender)(m))
		m.isBarred.Store(false)
	}
}

// Lock waits for the mutex, and for a backup's pause.
func (m *GatedMutex) Lock() {
	m.mu.Lock()
	if m.isBarred.Load() {
		m.lockAtGate()
	}
}

func (m *GatedMutex) lockAtGate() {
	m.mu.Unlock()
	m.gate.GiveWay()
	m.gate.Enter()
	m.mu.Lock()
	m.isInSection = true
}

// Unlock undoes Lock.
func (m *GatedMutex) Unlock() {
	if m.isInSection {
		m.isInSection = false
		m.gate.Leave()
	}
	m.mu.Unlock()
}

// gatedLender is a GatedMutex as a segment.Lender. Once the mutex is barred and has been seen free, each later
// holder has passed the gate.
type gatedLender GatedMutex

func (m *gatedLender) Bar() (isNew bool) { return !m.isBarred.Swap(true) }
func (m *gatedLender) Unbar()            { m.isBarred.Store(false) }
func (*gatedLender) Thaw()               {}

func (m *gatedLender) Freeze() bool {
	if !m.mu.TryLock() {
		return false
	}
	defer m.mu.Unlock()
	return m.isBarred.Load()
}
