package object

// When an attachment's goroutine ticks.

import (
	"time"

	isync "github.com/casement/casement/internal/sync"
)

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

// awaitLastTick follows the closing of a segment in memory, so that a test finds nothing of it still running.
func (m *Maintenance) awaitLastTick() {
	if m.attachment.Segment.Pace != nil && m.stopped != nil {
		<-m.stopped
	}
}
