package object

// Maintenance's list of the open handles.

import (
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
)

// openHandle is a Handle of any structure.
type openHandle interface {
	listed() *listing
	opened() *openObject
	auditor() (Entry, func(*Audit, *offptr.Guard))
	recoverDead()
	clearIdleHazards()
	freeRetired()
	freeOrphans(peerDied bool)
	makeDormant(takeOver func(*offptr.Guard)) (all bool)
	wake()
	lendGuard(f func(*offptr.Guard)) (lent bool)
	shrink()
	tick()
	abandon()
	shutDown()
}

// listing is what Maintenance notes in a handle.
type listing struct {
	index   int  // in Maintenance.handles
	isAwake bool // it is in its object's list of those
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
	h.opened().noteAwake(h)
	if m.deaths != deaths { // a tick may have acted on a death that the opener had not seen
		_ = fault.Try(h.recoverDead)
	}
	return nil
}

func (m *Maintenance) isOpen(h openHandle) bool {
	i := h.listed().index
	return i < len(m.handles) && m.handles[i] == h
}

// noteAwake is told of a handle that has taken another guard.
func (m *Maintenance) noteAwake(h openHandle) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isOpen(h) {
		h.opened().noteAwake(h)
	}
}

// remove ends the maintenance of a handle, and reports whether it was open.
func (m *Maintenance) remove(h openHandle) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isOpen(h) {
		return false
	}
	h.opened().forget(h)
	i, last := h.listed().index, len(m.handles)-1
	m.handles[i] = m.handles[last]
	m.handles[i].listed().index = i
	m.handles[last] = nil
	m.handles = m.handles[:last]
	return true
}

// keepOneAwake follows the closing of a handle. Only those that are awake run their hooks, so an
// object would otherwise get no more ticks once all that are left are dormant.
func (m *Maintenance) keepOneAwake(o *openObject) {
	if h := m.handleToWake(o); h != nil {
		h.wake() // which takes the lock
	}
}

// handleToWake returns one of an object's handles if all are dormant, and otherwise nil.
func (m *Maintenance) handleToWake(o *openObject) openHandle {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(o.awake) > 0 || o.unclosed.Load() == 0 {
		return nil
	}
	for _, h := range m.handles {
		if h.opened() == o {
			return h
		}
	}
	return nil
}

// abandonAll ends the ephemeral objects that the open handles have created, while the segment is still open.
func (m *Maintenance) abandonAll() {
	m.mu.Lock()
	handles := slices.Clone(m.handles)
	m.mu.Unlock()
	for _, h := range handles {
		h.abandon()
	}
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

// shrinkAll runs the Shrink hooks. They may allocate, and so must not run under the lock.
func (m *Maintenance) shrinkAll() {
	m.mu.Lock()
	awake, _ := m.worthVisiting(m.handles)
	awake = slices.Clone(awake)
	m.mu.Unlock()
	for _, h := range awake {
		h.shrink()
	}
}

// movables describes the open objects whose blocks can move.
func (m *Maintenance) movables() *movables {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := &movables{byGuard: map[offptr.Ptr[offptr.Record]]*candidate{}, protected: map[blockPtr]bool{}}
	_, objects := m.worthVisiting(m.handles)
	for _, h := range objects {
		_ = fault.Try(func() { found.add(h.opened()) }) // a damaged object stays where it is
	}
	return found
}
