package object

// A block can move only to a gap that holds it whole, so a heap with no long gap could not be compacted. The heap
// therefore keeps a spare row of free pages. Allocations of runs use that row up, and so each does a part of the work
// of making another. They first look for a row that is cheap to empty. Emptying a fuller row would only move the last
// long gap elsewhere, so if no row is cheap they slide blocks down.

import (
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// spareRow is the progress in making a spare row. The Compactor's lock guards all fields but the first two.
type spareRow struct {
	sinceCheck atomic.Uint64 // the pages allocated in runs since the last look
	isWanted   atomic.Bool

	search  rowSearch
	slideAt heap.Page
	limit   rateLimit
}

// keepSpareRow precedes the allocation of a run.
func (c *Compactor) keepSpareRow(size shm.Size) {
	s, h, n := &c.spare, c.attachment.Segment.Heap, heap.PagesFor(size)
	isDue := s.sinceCheck.Add(uint64(n)) > uint64(h.PageCount/128)
	if !isDue && !s.isWanted.Load() || !c.mu.TryLock() { // the caller may be a compaction itself
		return
	}
	defer c.mu.Unlock()
	if isDue {
		s.look(h)
	}
	if s.isWanted.Load() {
		job := newCompaction(c.attachment, workPerAllocation/8+work(n)*workPerPageNeeded)
		defer job.end()
		s.isWanted.Store(s.goOn(job))
	}
}

// look begins to make a row if the heap lacks a spare row while many pages are free. If no row is
// missing, it ends the work.
func (s *spareRow) look(h *heap.Heap) {
	s.sinceCheck.Store(0)
	switch length := h.MissingSpareRow(); {
	case length == 0:
		s.isWanted.Store(false)
	case !s.isWanted.Load() && s.limit.allows(h):
		s.search.top, s.slideAt = 0, 0
		s.search.begin(h, length, length/3)
		s.isWanted.Store(true)
	}
}

// goOn does a part of the work, and reports whether more is left.
func (s *spareRow) goOn(job *compaction) (more bool) {
	start := time.Now()
	if s.search.left > 0 && job.clearRow(&s.search).End != 0 {
		return false
	}
	if s.search.left > 0 {
		return true
	}
	if job.slide(&s.slideAt, s.search.length) {
		return false
	}
	if !job.isSpent() {
		s.limit.chargeFailure(job, start)
	}
	return job.isSpent()
}
