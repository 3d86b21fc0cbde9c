package object

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Maintenance is an attachment's background work. On each tick it reaps the dead peers and adopts what they held. Then
// it does a slice of all its other work: it lets go of what idle per-call contexts hold, frees orphans, tears removed
// objects down, and gives free memory back. It needs no memory, so an allocation may run it.
type Maintenance struct {
	attachment *Attachment
	stopped    chan struct{} // nil, or closed when its goroutine ends

	mu            sync.Mutex // held during a run, and guards the rest
	handles, used handleList
	runs          uint64
	deaths        uint64 // the peers' count of deaths at the last run
	trimmer       heap.Trimmer
	hints         heap.HintRebuilder
	nextOrphans   heap.Page
	damage        error // that this run has met

	forTicks, forShrinking, forTidying turn
	awake, objects                     []openHandle // worthVisiting's results, kept so that a tick makes no garbage

	forMemoryMu   sync.Mutex    // held during a run for memory
	runsForMemory atomic.Uint64 // how many runs for memory have begun

	// ticking holds a token during a tick. A wait for a mutex would keep a fake clock from advancing.
	ticking chan struct{}

	justUsedMu sync.Mutex
	justUsed   []openHandle // the handles that have yet to join used
}

// turn says where a series of visits goes on, in each list.
type turn struct{ inAll, inUsed int }

// level says what maintenance is run for.
type level uint8

const (
	periodic  level = iota // a tick
	lowMemory              // an allocation has failed: look for the dead now, and rebuild hints
	full                   // look for the dead now, and visit every open object
)

// A tick visits handlesPerTick handles in turn, and up to usedPerTick of the used handles. After a
// death it visits every object.
const handlesPerTick, usedPerTick = 256, 4096

func (m *Maintenance) start() {
	first := full
	if m.attachment.Segment.Peers.Peak() > 64 { // with n peers, a liveness scan at each join would cost O(n³) in all
		first = periodic
	}
	m.report(m.run(first)) // damage in one object must not keep the other objects, or Check, out of reach
	m.report(m.patrol(false))
	if !shm.Simulated {
		m.stopped = make(chan struct{})
		go m.tickUntilClosed()
	}
}

func (m *Maintenance) tickUntilClosed() {
	defer close(m.stopped)
	for m.awaitTick() {
		m.ticking <- struct{}{}
		m.attachment.Clock.Update()
		m.attachment.Segment.Tick()
		m.report(m.Tick())
		m.tickCompactor()
		<-m.ticking
		m.skipTicks()
	}
}

// awaitTick waits until the next tick, and reports false if the segment has been closed.
func (m *Maintenance) awaitTick() bool {
	s := m.attachment.Segment
	if s.Pace == nil {
		time.Sleep(isync.UntilTick())
		return !s.Closed()
	}
	periods := s.Pace.AwaitTick(s.Life, m.makeAllQuiet)
	for range min(periods-1, ticksToMerge) { // the compactor tells the time by counting ticks
		m.tickCompactor()
	}
	return periods > 0
}

func (m *Maintenance) tickCompactor() {
	m.report(m.attachment.Segment.Do(func() error {
		m.attachment.Compactor.Tick()
		return nil
	}))
}

// skipTicks follows a tick. In a crowd of processes, each process sleeps through some ticks.
func (m *Maintenance) skipTicks() {
	if m.attachment.Segment.Pace == nil {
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

// makeAllQuiet makes the next call note a use, whether or not the call is on a handle. It reports false if
// a call has a context now.
func (m *Maintenance) makeAllQuiet() (isQuiet bool) {
	calls, onUse := &m.attachment.Local.Calls, m.attachment.Segment.Pace.NoteUse
	calls.MakeQuiet(onUse)
	isQuiet = calls.MakeQuiet(onUse) // the second MakeQuiet tells whether the first has left every context quiet
	for _, h := range m.all() {
		h.makeQuiet()
		isQuiet = h.makeQuiet() && isQuiet
	}
	return isQuiet
}

// awaitLastTick follows the closing of the segment. A tick would keep the peer and its hazards beyond Close.
// For a segment in memory it also waits for the goroutine, so that a test finds nothing still running.
func (m *Maintenance) awaitLastTick() {
	m.awaitEndOfTick()
	if m.attachment.Segment.Pace != nil && m.stopped != nil {
		<-m.stopped
	}
}

// report logs an error that has no caller to tell.
func (m *Maintenance) report(err error) {
	if err != nil && !errors.Is(err, fault.ErrClosed) {
		m.attachment.Segment.Log.Background(slog.LevelError, "maintenance has failed", err.Error(), "error", err)
	}
}

// Tick runs one round of periodic maintenance. Tests that have no background goroutine call it themselves.
func (m *Maintenance) Tick() error { return cmp.Or(m.run(periodic), m.patrol(false)) }

// awaitEndOfTick waits if the background goroutine is in a tick.
func (m *Maintenance) awaitEndOfTick() {
	m.ticking <- struct{}{}
	<-m.ticking
}

// Recover does now all that the ticks would.
func (m *Maintenance) Recover() error {
	m.attachment.Segment.Gate.GiveWay()
	damage := cmp.Or(m.run(full), m.patrol(true))
	m.awaitEndOfTick() // whose patrol may still protect an object that has been removed
	return cmp.Or(damage, m.attachment.Directory.finishTeardowns())
}

// runForMemory follows an allocation that has failed. One run serves all the goroutines that were waiting when it
// began. With a run for each goroutine, a crowd in a full segment would do little but wait in line.
func (m *Maintenance) runForMemory() error {
	begun := m.runsForMemory.Load()
	m.forMemoryMu.Lock()
	defer m.forMemoryMu.Unlock()
	if !m.runsForMemory.CompareAndSwap(begun, begun+1) {
		return nil
	}
	return m.run(lowMemory)
}

func (m *Maintenance) patrol(always bool) error {
	return m.attachment.Segment.Do(func() error { return m.attachment.Directory.patrolIfDue(always) })
}

func (m *Maintenance) run(l level) error {
	a, s := m.attachment, m.attachment.Segment
	s.Gate.Enter()
	defer s.Gate.Leave()
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.Closed() { // if the segment is open, Close has yet to get the lock, so nothing is unmapped
		return fault.ErrClosed
	}
	m.damage = nil
	m.recoverDead(l)
	m.visitHandles(l)
	m.try(func() { a.Local.Calls.EachIdle(s.Heap.Flush) })
	m.try(func() { m.freeOrphans(l == full) })
	if l == periodic {
		a.Allocator.tick()
	}
	switch {
	case l == lowMemory:
		m.try(func() { m.hints.Step(s.Heap) })
	case l == periodic && !shm.Simulated && s.Pace.MayTrim():
		m.try(func() { m.trimmer.Tick(s.Heap, time.Now()) })
	}
	return m.damage
}

// try keeps damage in one step from ending the run.
func (m *Maintenance) try(step func()) { m.damage = errors.Join(m.damage, fault.Try(step)) }

func (m *Maintenance) recoverDead(l level) {
	a, s := m.attachment, m.attachment.Segment
	if l == full || l == lowMemory && !s.Peers.Crowded() {
		m.try(func() { s.Peers.ReapDead(s.Heap.ReleaseDead) })
	} else {
		m.try(func() { s.Peers.ScanLeg(time.Now(), s.Heap.ReleaseDead) })
	}
	deaths := s.Peers.Deaths()
	if deaths == m.deaths && l != full {
		return
	}
	m.deaths = deaths
	m.try(a.env.ReadOnly.AdoptDead)
	m.try(a.Directory.guards.AdoptDead)
	_, objects := m.worthVisiting(m.handles, nil)
	for _, h := range objects {
		m.try(h.recoverDead)
	}
}

func (m *Maintenance) visitHandles(l level) {
	var inTurn, used []openHandle
	switch l {
	case periodic:
		inTurn, used = m.nextBatches(&m.forTicks, usedPerTick)
	case lowMemory:
		inTurn, used = m.nextBatches(&m.forTicks, handlesPerTick)
	case full:
		inTurn = m.handles
	}
	awake, objects := m.worthVisiting(inTurn, used)
	for i := 0; l == lowMemory && i < len(objects); i++ { // a peer is gone before its death is counted
		m.try(objects[i].recoverDead)
	}
	for _, h := range awake {
		h.tick()
		m.try(h.clearIdleHazards)
	}
	for _, h := range awake { // only now, since two handles may share an object
		m.try(h.freeRetired)
	}
	if l == periodic {
		for i := len(used) - 1; i >= 0; i-- { // from the end, since makeQuiet may take the handle off that list
			m.makeQuiet(used[i])
		}
	}
}

// nextBatches returns the handles whose turn it is, and up to mostUsed of the used handles.
func (m *Maintenance) nextBatches(t *turn, mostUsed int) (inTurn, used []openHandle) {
	m.listJustUsed()
	return m.handles.nextBatch(&t.inAll, handlesPerTick), m.used.nextBatch(&t.inUsed, mostUsed)
}

// worthVisiting returns the awake handles among some and more, and one handle for each object that those lists have.
// The next call overwrites both results.
func (m *Maintenance) worthVisiting(some, more []openHandle) (awake, objects []openHandle) {
	m.runs++
	clear(m.awake)
	clear(m.objects)
	awake, objects = m.awake[:0], m.objects[:0]
	for _, handles := range [...][]openHandle{some, more} {
		for _, h := range handles {
			if l := h.listed(); l.isAwake && l.visitedIn != m.runs {
				l.visitedIn = m.runs
				awake = append(awake, h)
			}
			if o := h.opened(); o.visitedIn != m.runs {
				o.visitedIn = m.runs
				objects = append(objects, h)
			}
		}
	}
	m.awake, m.objects = awake, objects
	return awake, objects
}

// freeOrphans frees the orphans of the directory and of the open objects: all of them, or the orphans of
// the pages whose turn it is.
func (m *Maintenance) freeOrphans(all bool) {
	const pagesPerTick, tickBudget = 4096, 10 * time.Millisecond
	h, start := m.attachment.Segment.Heap, time.Now()
	var orphans []heap.Block
	if all {
		orphans, _ = h.Orphans(0, heap.LastPage)
	} else {
		orphans, m.nextOrphans = h.Orphans(m.nextOrphans, pagesPerTick)
	}
	if len(orphans) == 0 {
		return
	}
	goOn := func() bool { return all || shm.Simulated || time.Since(start) < tickBudget }
	var objects []*openObject
	byObject := map[*openObject][]heap.Block{}
	for _, b := range orphans {
		o := m.objectWith(offptr.GuardOf(b.State))
		if o != nil && byObject[o] == nil {
			objects = append(objects, o)
		}
		byObject[o] = append(byObject[o], b)
	}
	for _, o := range objects {
		o.maintained[0].domain().FreeOrphansAmong(byObject[o], goOn)
	}
	m.attachment.Directory.freeOrphans(byObject[nil], goOn)
}
