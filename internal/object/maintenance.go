package object

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Maintenance is an attachment's background work. On each tick it reaps the dead, adopts
// what they held, lets go of what idle per-call contexts hold, and gives free memory back.
// It needs no memory, so an allocation may run it.
type Maintenance struct {
	attachment *Attachment

	mu      sync.Mutex // held while it runs, and guards the rest
	handles []openHandle
	next    int // the index in handles at which the next tick goes on
	runs    uint64
	trimmer heap.Trimmer
	deaths  uint64 // the peers' count of deaths when it last ran

	awake, objects []openHandle // worthVisiting's results, kept so that a tick makes no garbage
}

// level says how much maintenance to do. Each includes the ones before it.
type level uint8

const (
	periodic  level = iota // a tick's share
	full                   // look for the dead now, and visit every open object
	lowMemory              // rebuild the heap's hints
)

// handlesPerTick is how many open objects a tick visits, unless there was a death.
const handlesPerTick = 256

func (m *Maintenance) start() {
	first := full
	if m.attachment.Segment.Peers.Peak() > 64 { // with n peers, a liveness scan at each join would cost O(n³) in all
		first = periodic
	}
	_ = m.run(first) // damage in one object must not keep the others, or Check, out of reach
	_ = m.sweep(false)
	if !shm.Simulated {
		go m.tickUntilClosed()
	}
}

func (m *Maintenance) tickUntilClosed() {
	for !m.attachment.Segment.Closed() {
		time.Sleep(isync.UntilTick())
		m.attachment.Segment.Watch()
		_ = m.Tick() // the calls that meet the same damage report it
		time.Sleep(time.Duration(m.ticksToSkip()) * isync.MaxSleep)
	}
}

func (m *Maintenance) ticksToSkip() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.attachment.Segment.Closed() {
		return 0
	}
	return m.attachment.Segment.Peers.TicksToSkip(isync.TickNumber())
}

// Tick runs one round of periodic maintenance, for tests that have no background goroutine.
func (m *Maintenance) Tick() error { return cmp.Or(m.run(periodic), m.sweep(false)) }

// Recover does now all that the ticks would.
func (m *Maintenance) Recover() error { return cmp.Or(m.run(full), m.sweep(true)) }

func (m *Maintenance) sweep(always bool) error {
	return m.attachment.Segment.Do(func() error { return m.attachment.Directory.sweepIfDue(always) })
}

func (m *Maintenance) run(l level) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a, s := m.attachment, m.attachment.Segment
	if s.Closed() { // otherwise Close has yet to get the lock, so nothing is unmapped
		return fault.ErrClosed
	}
	try := func(step func()) { err = errors.Join(err, fault.Try(step)) }

	if l == full || l > full && !s.Peers.Crowded() {
		try(func() { s.Peers.ReapDead(s.Heap.ReleaseDead) })
	} else {
		try(func() { s.Peers.ScanShare(time.Now(), s.Heap.ReleaseDead) })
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
	handles, objects := m.worthVisiting(handles)
	for _, h := range objects {
		if peerDied {
			try(h.recoverDead)
		}
	}
	for _, h := range handles {
		h.tick()
		try(h.clearIdleHazards)
	}
	for _, h := range handles { // only now, since two handles may share an object
		try(h.freeRetired)
	}
	for _, h := range objects {
		try(func() { h.freeOrphans(peerDied) })
		if sharedGuard := h.opened().sharedGuard; sharedGuard != nil {
			try(func() { sharedGuard.Scan() })
		}
	}
	try(func() { a.Directory.guards.FreeOrphans(peerDied) })
	try(func() { a.Local.Calls.EachIdle(s.Heap.Flush) })
	switch {
	case l == lowMemory:
		try(s.Heap.RebuildHints)
	case l == periodic && !shm.Simulated:
		try(func() { m.trimmer.Tick(s.Heap, time.Now()) })
	}
	return err
}

// worthVisiting returns those of the handles that are awake, and one on each of their objects.
// The next call overwrites both.
func (m *Maintenance) worthVisiting(handles []openHandle) (awake, objects []openHandle) {
	m.runs++
	clear(m.awake)
	clear(m.objects)
	awake, objects = m.awake[:0], m.objects[:0]
	for _, h := range handles {
		if h.listed().isAwake {
			awake = append(awake, h)
		}
		if o := h.opened(); o.visitedIn != m.runs {
			o.visitedIn = m.runs
			objects = append(objects, h)
		}
	}
	m.awake, m.objects = awake, objects
	return awake, objects
}

// nextShare returns the handles that this tick looks at.
func (m *Maintenance) nextShare() []openHandle {
	const dormantPerAwake = 16 // what looking at one costs, against visiting the other
	if m.next >= len(m.handles) {
		m.next = 0
	}
	first := m.next
	for cost := 0; m.next < len(m.handles) && cost < handlesPerTick*dormantPerAwake; m.next++ {
		cost++
		if m.handles[m.next].listed().isAwake {
			cost += dormantPerAwake - 1
		}
	}
	return m.handles[first:m.next]
}
