package object

import (
	"errors"
	"sync"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Maintenance is an attachment's background work. On each tick it reaps the dead, adopts
// what they held, and lets go of what idle per-call contexts hold. It never allocates,
// so an allocation may run it.
type Maintenance struct {
	attachment *Attachment

	mu      sync.Mutex // held while it runs, and guards the rest
	handles []openHandle
	next    int    // the index in handles at which the next tick goes on
	deaths  uint64 // the peers' count of deaths when it last ran
}

// openHandle is a Handle of any structure.
type openHandle interface {
	listed() *listing
	auditor() (Entry, func(*Audit, *offptr.Guard))
	recoverDead()
	clearIdleHazards()
	freeRetired(peerDied bool)
	shutDown()
}

// listing is a handle's place in Maintenance.handles.
type listing struct{ index int }

// level says how much maintenance to do. Each includes the ones before it.
type level uint8

const (
	periodic  level = iota // a tick's share
	full                   // look for the dead now, and visit every open object
	lowMemory              // rebuild the heap's hints
)

// handlesPerTick is how many open objects a tick visits, unless there was a death.
const handlesPerTick = 256

func (m *Maintenance) start(a *Attachment) {
	m.attachment = a
	first := full
	if a.Segment.Peers.Peak() > 64 { // with n peers, a liveness scan at each join would cost O(n³) in all
		first = periodic
	}
	_ = m.run(first) // damage in one object must not keep the others, or Check, out of reach
	if !shm.Simulated {
		go m.tickUntilClosed()
	}
}

func (m *Maintenance) tickUntilClosed() {
	for !m.attachment.Segment.Closed() {
		time.Sleep(isync.UntilTick())
		_ = m.Tick() // the calls that meet the same damage report it
	}
}

// Tick runs one round of periodic maintenance, for tests that have no background goroutine.
func (m *Maintenance) Tick() error { return m.run(periodic) }

// Recover does now all that the ticks would.
func (m *Maintenance) Recover() error { return m.run(full) }

func (m *Maintenance) run(l level) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a, s := m.attachment, m.attachment.Segment
	if s.Closed() { // otherwise Close has yet to get the lock, so nothing is unmapped
		return fault.ErrClosed
	}
	try := func(step func()) { err = errors.Join(err, fault.Try(step)) }

	if l >= full || s.Peers.ClaimScan() {
		try(func() { s.Peers.ReapDead(s.Heap.ReleaseDead) })
	}
	deaths := s.Peers.Deaths()
	peerDied := l >= full || deaths != m.deaths
	m.deaths = deaths

	handles := m.handles
	if peerDied {
		try(a.env.ReadOnly.AdoptDead)
		try(a.Directory.guards.AdoptDead)
	} else {
		handles = m.nextShare()
	}
	for _, h := range handles {
		if peerDied {
			try(h.recoverDead)
		}
		try(h.clearIdleHazards)
	}
	for _, h := range handles { // only now, since two handles may share an object
		try(func() { h.freeRetired(peerDied) })
	}
	try(func() { a.Directory.guards.FreeOrphans(peerDied) })
	try(func() { a.Local.Calls.EachIdle(s.Heap.Flush) })
	if l == lowMemory {
		try(s.Heap.RebuildHints)
	}
	return err
}

// nextShare returns the handles that this tick visits.
func (m *Maintenance) nextShare() []openHandle {
	m.next += handlesPerTick
	if m.next >= len(m.handles) {
		m.next = 0
	}
	return m.handles[m.next:min(m.next+handlesPerTick, len(m.handles))]
}

// add begins to maintain a handle, which has recovered from the deaths up to that count.
func (m *Maintenance) add(h openHandle, deaths uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.attachment.Segment.Closed() {
		h.shutDown()
		return fault.ErrClosed
	}
	h.listed().index = len(m.handles)
	m.handles = append(m.handles, h)
	if m.deaths != deaths { // a tick may have acted on a death that the opener had not seen
		_ = fault.Try(h.recoverDead)
	}
	return nil
}

// remove ends the maintenance of a handle, and reports whether it was open.
func (m *Maintenance) remove(h openHandle) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, last := h.listed().index, len(m.handles)-1
	if i > last || m.handles[i] != h {
		return false
	}
	m.handles[i] = m.handles[last]
	m.handles[i].listed().index = i
	m.handles[last] = nil
	m.handles = m.handles[:last]
	return true
}

// end closes the segment, and returns the handles that were open.
func (m *Maintenance) end() ([]openHandle, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.attachment.Segment.Closed() {
		return nil, fault.ErrClosed
	}
	m.attachment.Segment.Close()
	handles := m.handles
	m.handles = nil
	return handles, nil
}

// auditors returns the Audit hooks of the open objects that have one.
func (m *Maintenance) auditors() map[entryPtr]func(*Audit, *offptr.Guard) {
	m.mu.Lock()
	defer m.mu.Unlock()
	hooks := map[entryPtr]func(*Audit, *offptr.Guard){}
	for _, h := range m.handles {
		if e, audit := h.auditor(); audit != nil {
			hooks[e.At] = audit
		}
	}
	return hooks
}
