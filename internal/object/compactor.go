package object

// Compaction makes room for an allocation by moving blocks off some pages, and each kind moves its own
// blocks. Compaction takes no lock that another process could need, and each move is one of the structure's
// ordinary atomic steps, made through a guard that no call is using. So to other peers, a compactor that
// dies or stops is like any writer.
//
// Compaction moves only the objects that are open in this attachment. To move another object it would have to open that
// object, which could then not be removed.
//
// This file says when to compact, and for how long. compaction.go says how.

import (
	"sync"
	"time"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// An allocation may do this much work, whatever the size of the heap.
const (
	workPerAllocation work = 20e6
	workPerPageNeeded work = 12e6 * heap.PageSize >> 20 // 12 ms for each MiB
)

// budgetOfCall returns what a call may spend on its next compaction. All the call's compactions together get one and a
// half times first, and each gets two thirds of what is left. A large commit gets more for what it has linked.
func budgetOfCall(first work, spent *offptr.Spending) work {
	earned := work(spent.Linked/heap.PageSize) * workPerPageNeeded
	left := first*3/2 + earned - work(spent.Work)
	return min(left*2/3, first)
}

// mayCompactAgain counts a call's compactions. A compaction may change what the call has read, or merge what the
// call has split, so that the call begins again and asks for another compaction. A large commit may have a
// compaction for each page that it links.
func mayCompactAgain(spent *offptr.Spending) bool {
	const mostCompactions = 8
	spent.Compactions++
	return spent.Compactions <= mostCompactions+int(spent.Linked/heap.PageSize)
}

// largeHeap is the number of pages from which a heap is too large for one budget to go through.
const largeHeap = 128 << 20 / heap.PageSize

// Compactor is an attachment's compaction.
type Compactor struct {
	attachment *Attachment

	mu                    sync.Mutex // held during a compaction, and guards the rest
	slabTop               heap.Page  // where the merging of slabs goes on
	row                   rowSearch
	forRoom, forProducers rateLimit
	spare                 spareRow
	background            backgroundMerge
}

// rateLimit keeps compactions that fail to about a tenth of the time.
type rateLimit struct {
	paidUntil time.Time     // when the time that failed compactions have taken will have been made up
	burst     time.Duration // how far ahead paidUntil may be
	slack     heap.Page     // the heap's least Slack since the last failure
	forgiving heap.Page     // by how much Slack must rise for the failures to be forgiven
	failedAt  time.Time     // when the last failed compaction ended
	failedFor heap.Page     // how many pages in a row it was to make
}

// hasFailedSince reports whether a compaction for n pages or fewer has failed since a goroutine arrived. It spares each
// goroutine in a line from repeating that compaction.
func (l *rateLimit) hasFailedSince(arrival time.Time, n heap.Page) bool {
	return l.failedAt.After(arrival) && l.failedFor <= n
}

// allows reports whether a compaction may run now. It forgives the earlier failures once much has been freed.
func (l *rateLimit) allows(h *heap.Heap) bool {
	if shm.Simulated || time.Until(l.paidUntil) <= l.burst {
		return true
	}
	slack := h.Slack()
	l.slack = min(l.slack, slack)
	if slack <= l.slack+l.forgiving {
		return false
	}
	l.paidUntil = time.Time{}
	return true
}

// chargeFailure charges the time of a failed compaction. If the compaction of a large heap has used up its budget, more
// must be freed before it is forgiven, since the next compaction may use up its budget too.
func (l *rateLimit) chargeFailure(job *compaction, start time.Time) {
	const share, inBurst = 10, 4
	l.slack, l.forgiving = job.heap.Slack(), job.heap.PageCount/128
	if job.isSpent() && job.heap.PageCount >= largeHeap {
		l.forgiving = job.heap.PageCount / 8
	}
	cost := share * time.Since(start)
	l.burst = inBurst * cost
	l.paidUntil = time.Now().Add(min(max(time.Until(l.paidUntil), 0)+cost, l.burst+cost))
}

// makeRoom compacts until retry, which repeats a request, reports true.
func (c *Compactor) makeRoom(r heap.Request, effort offptr.Effort, spent *offptr.Spending, retry func() bool) {
	if !mayCompactAgain(spent) {
		return
	}
	arrival := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	h, n, start := c.attachment.Segment.Heap, heap.PagesFor(r.Size), time.Now()
	limit := &c.forRoom
	if r.Zone.IsSparing() { // such requests may fail for long, while other requests succeed
		limit = &c.forProducers
	}
	if retry() { // another goroutine has made room while we waited
		return
	}
	if effort != offptr.Compact && (limit.hasFailedSince(arrival, n) || !limit.allows(h)) {
		return
	}
	budget := workPerAllocation + work(n)*workPerPageNeeded
	job := newCompaction(c.attachment, budget)
	defer job.end()
	job.usableEnd = h.EndOf(r.Zone)
	if effort == offptr.Compact {
		c.compactOrEvict(job, r, retry)
		return
	}
	allowed := budgetOfCall(budget, spent)
	job.budget = allowed
	hasRoom := c.compact(job, n, retry)
	spent.Work += int64(allowed - job.budget)
	if !hasRoom && job.isSpent() && isRoomPromised(h) {
		job.budget = 3 * budget
		hasRoom = c.compact(job, n, retry)
	}
	if !hasRoom {
		limit.chargeFailure(job, start)
		limit.failedAt, limit.failedFor = time.Now(), n
	}
}

// compactOrEvict gives half of the budget to compacting, and half to evicting.
func (c *Compactor) compactOrEvict(job *compaction, r heap.Request, retry func() bool) {
	half, n := job.budget/2, heap.PagesFor(r.Size)
	job.budget = half
	if !c.compact(job, n, retry) {
		job.budget = half
		job.evictRow(&c.row, n, r.State)
		retry()
	}
}

// isRoomPromised reports whether the heap may be at most half full. The test allows two thirds, since RoomInSlabs is an
// estimate. In such a heap a compaction seldom uses up its budget, and must not fail for that reason.
func isRoomPromised(h *heap.Heap) bool { return h.UsedPages() <= h.RoomInSlabs()+h.PageCount*2/3 }

// compact makes rounds until there is room, or nothing more can be gained, or the budget is spent. It
// reports whether there is room.
func (c *Compactor) compact(job *compaction, n heap.Page, retry func() bool) bool {
	const mostRounds = 16
	m, share := &c.attachment.Maintenance, job.budget/8
	job.shrink(m.worthShrinking(), share)
	untidy := m.untidy()
	for range mostRounds {
		untidy = job.tidy(untidy, share)
		if retry() {
			return true
		}
		gain := job.mergeSlabs(&c.slabTop, slabsToMerge(job.heap, n))
		if gain > 0 && retry() {
			return true
		}
		if free, longest := job.heap.FreePagesBefore(job.usableEnd); longest < n && free >= n {
			c.row.begin(job.heap, n, 0)
			if job.clearRow(&c.row).End != 0 {
				gain += n
			}
			if retry() {
				return true
			}
		}
		if job.isSpent() || gain == 0 && len(untidy) == 0 {
			break
		}
		if len(untidy) == 0 {
			untidy = m.untidy() // whose copies may have been waiting for a page
		}
	}
	return false
}

// slabsToMerge returns how many pages to gain for a row of n: enough to pay for finding the slabs, and to take the
// blocks that move out of the row.
func slabsToMerge(h *heap.Heap, n heap.Page) heap.Page {
	const few = 16
	if free, _ := h.FreePages(); n > 1 && free < 2*n {
		return max(2*n-free, few)
	}
	return few
}
