package object

// Maintenance's lists of the open handles.
//
// A tick visits a batch of the handles, in turn. A handle that has been used should not wait for its turn among
// thousands. So the unused handles are made quiet: the next call on a quiet handle puts it on the list of used handles.

import (
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// openHandle is a Handle of any structure.
type openHandle interface {
	listed() *listing
	opened() *openObject
	domain() *offptr.Domain
	auditor() (Entry, func(*Audit, *offptr.Guard))
	recoverDead()
	clearIdleHazards()
	freeRetired()
	makeQuiet() (wasQuiet bool)
	makeDormant(takeOver func(*offptr.Guard)) (all bool)
	wake()
	lendGuard(f func(*offptr.Guard)) (lent bool)
	shrink() (more bool)
	tick()
	abandon()
	shutDown()
}

// listing is what Maintenance notes in a handle.
type listing struct {
	inAll, inUsed, inObject int    // the handle's index in each list
	isAwake                 bool   // the handle is in its object's list of awake handles
	visitsLeft              uint8  // before it leaves the list of used handles, unless it is used again
	visitedIn               uint64 // the last run of maintenance that has chosen it
}

// handleList is a set of handles, each of which knows its index in the list.
type handleList []openHandle

// placeIn finds the field of a listing that has the handle's index in one list.
type placeIn func(*listing) *int

func inAll(l *listing) *int    { return &l.inAll }
func inUsed(l *listing) *int   { return &l.inUsed }
func inObject(l *listing) *int { return &l.inObject }

func (l handleList) has(h openHandle, place placeIn) bool {
	i := *place(h.listed())
	return i < len(l) && l[i] == h
}

func (l *handleList) add(h openHandle, place placeIn) {
	if !l.has(h, place) {
		*place(h.listed()) = len(*l)
		*l = append(*l, h)
	}
}

func (l *handleList) remove(h openHandle, place placeIn) {
	if !l.has(h, place) {
		return
	}
	list, i, last := *l, *place(h.listed()), len(*l)-1
	list[i] = list[last]
	*place(list[i].listed()) = i
	list[last] = nil
	*l = list[:last]
}

// nextBatch returns up to n handles from *next on, and moves *next past them.
func (l handleList) nextBatch(next *int, n int) []openHandle {
	if *next >= len(l) || len(l) <= n {
		*next = 0
	}
	first := *next
	*next = min(first+n, len(l))
	return l[first:*next]
}

// add begins to maintain a handle. deaths is the count of deaths from which the handle has recovered.
func (m *Maintenance) add(h openHandle, deaths uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.attachment.Segment.Closed() {
		h.shutDown()
		return fault.ErrClosed
	}
	m.handles.add(h, inAll)
	m.listUsed(h)
	h.opened().maintained.add(h, inObject)
	h.opened().noteAwake(h)
	if m.deaths != deaths { // a tick may have acted on a death that the opener had not seen
		_ = fault.Try(h.recoverDead)
	}
	return nil
}

// noteAwake is told of a handle that has taken another guard.
func (m *Maintenance) noteAwake(h openHandle) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.handles.has(h, inAll) {
		h.opened().noteAwake(h)
		m.listUsed(h)
	}
}

// noteUsed is told of a call on a quiet handle. It does not wait for maintenance.
func (m *Maintenance) noteUsed(h openHandle) {
	if pace := m.attachment.Segment.Pace; pace != nil {
		pace.NoteUse()
		m.attachment.Clock.Update() // the last tick may be long ago
	}
	m.justUsedMu.Lock()
	defer m.justUsedMu.Unlock()
	m.justUsed = append(m.justUsed, h)
}

// visitsAfterUse is how many ticks visit a handle after its last call: enough for a queue to let go of its last chunk.
const visitsAfterUse = 8

func (m *Maintenance) listUsed(h openHandle) {
	m.used.add(h, inUsed)
	h.listed().visitsLeft = visitsAfterUse
}

func (m *Maintenance) listJustUsed() {
	m.justUsedMu.Lock()
	justUsed := m.justUsed
	m.justUsed = nil
	m.justUsedMu.Unlock()
	for _, h := range justUsed {
		if m.handles.has(h, inAll) {
			m.listUsed(h)
		}
	}
}

// makeQuiet follows a tick's visit. It makes the handle quiet, and after visitsAfterUse visits with no call takes it
// off the list of used handles.
func (m *Maintenance) makeQuiet(h openHandle) {
	switch l := h.listed(); {
	case len(m.handles) <= handlesPerTick || !m.used.has(h, inUsed):
	case !h.makeQuiet():
	case l.visitsLeft > 0:
		l.visitsLeft--
	default:
		m.used.remove(h, inUsed)
	}
}

// remove ends the maintenance of a handle, and reports whether it was open.
func (m *Maintenance) remove(h openHandle) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.handles.has(h, inAll) {
		return false
	}
	m.attachment.Segment.Pace.NoteUse()
	m.handles.remove(h, inAll)
	m.used.remove(h, inUsed)
	h.opened().forget(h)
	return true
}

// keepOneAwake follows the closing of a handle. Only awake handles run their hooks, so an object would otherwise get no
// more ticks once all of its remaining handles are dormant.
func (m *Maintenance) keepOneAwake(o *openObject) {
	if h := m.handleToWake(o); h != nil {
		h.wake() // which takes the lock
	}
}

// handleToWake returns one of an object's handles if all are dormant, and otherwise nil.
func (m *Maintenance) handleToWake(o *openObject) openHandle {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(o.awake) > 0 || len(o.maintained) == 0 {
		return nil
	}
	return o.maintained[0]
}

// all returns the open handles.
func (m *Maintenance) all() []openHandle {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.handles)
}

// abandonAll ends the ephemeral objects that the open handles have created, while the segment is still open.
func (m *Maintenance) abandonAll() {
	for _, h := range m.all() {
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
	m.handles, m.used = nil, nil
	for _, h := range handles {
		h.opened().maintained = nil
	}
	return handles, nil
}

// auditors returns the Audit hook of each open object that has such a hook.
func (m *Maintenance) auditors() map[entryPtr]func(*Audit, *offptr.Guard) {
	hooks := map[entryPtr]func(*Audit, *offptr.Guard){}
	for _, h := range m.all() {
		if e, audit := h.auditor(); audit != nil {
			hooks[e.At] = audit
		}
	}
	return hooks
}

// worthShrinking returns the awake handles whose turn it is, and the awake handles that have lately been used.
func (m *Maintenance) worthShrinking() []openHandle {
	m.mu.Lock()
	defer m.mu.Unlock()
	awake, _ := m.worthVisiting(m.nextBatches(&m.forShrinking, handlesPerTick))
	return slices.Clone(awake)
}

// untidy chooses handles as worthShrinking does, and returns their objects that are untidy.
func (m *Maintenance) untidy() []*candidate {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, objects := m.worthVisiting(m.nextBatches(&m.forTidying, handlesPerTick))
	return m.untidyAmong(objects)
}

// everythingToTrim is worthShrinking and untidy for all handles.
func (m *Maintenance) everythingToTrim() ([]openHandle, []*candidate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	awake, objects := m.worthVisiting(m.handles, nil)
	return slices.Clone(awake), m.untidyAmong(objects)
}

func (m *Maintenance) untidyAmong(objects []openHandle) (untidy []*candidate) {
	for _, h := range objects {
		_ = fault.Try(func() { // a damaged object stays as it is
			if o := candidateFor(m.attachment, h.opened()); o != nil {
				if t, ok := o.mover.(Tidier); ok && t.IsUntidy() {
					untidy = append(untidy, o)
				}
			}
		})
	}
	return untidy
}

// candidateWith returns the open object that seems to have a guard, or nil unless that object's blocks can move.
func (m *Maintenance) candidateWith(guard offptr.Ptr[offptr.Record]) (o *candidate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	damage := fault.Try(func() {
		o = candidateFor(m.attachment, m.objectWith(guard))
		if o != nil {
			o.readGuards()
		}
	})
	if damage != nil { // a damaged object stays where it is
		return nil
	}
	return o
}

// objectWith returns the open object that a guard names, or nil. The guard is not protected. The caller holds the lock.
func (m *Maintenance) objectWith(guard offptr.Ptr[offptr.Record]) *openObject {
	var entry entryPtr
	shm.Speculate(func() {
		_ = fault.Try(func() { entry = entryPtr(guard.Deref(m.attachment.Segment.Mem).Object()) })
	})
	if o := m.attachment.objects.find(entry); o != nil && len(o.maintained) > 0 {
		return o
	}
	return nil
}
