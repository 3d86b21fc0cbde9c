package queue

import (
	"container/heap"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// returnList is what a handle knows of the returned leases, and so whether its consumers may take the fast path.
//
// Invariant: the list has each lease that is still returned, of those announced up to listedAt. It may have
// others, since the CAS that takes a lease decides. While quietAt is the root's count of news, no lease and
// nothing in the map is due, or the timer is about to say so.
type returnList struct {
	quietAt     atomic.Uint64
	nextDue     atomic.Uint64 // when a consumer that has found nothing is to look again, or zero
	mu          sync.Mutex    // guards the rest, and writes to those two
	listedAt    uint64
	waiting     returnHeap
	suspects    returnHeap // only of a handle that has a dead-letter queue
	sinceListed int        // how many leases have been taken
	timer       *time.Timer
}

// notQuiet is no count of news.
const notQuiet = math.MaxUint64

// returnEntry is a lease as it was seen. A message's history differs each time that it comes back.
type returnEntry struct {
	at      offptr.Ptr[lease]
	due     shm.Instant
	state   leaseState
	history packedHistory
}

func entryOf(at offptr.Ptr[lease], l *lease) returnEntry {
	return returnEntry{at, l.due.Load(), l.state.Load(), l.history.Load()}
}

func (e returnEntry) isBefore(other returnEntry) bool {
	return e.due < other.due || e.due == other.due && e.state < other.state
}

// returnHeap has the oldest lease first, and the delayed ones after all others.
type returnHeap []returnEntry

func (h *returnHeap) Len() int           { return len(*h) }
func (h *returnHeap) Less(i, j int) bool { return (*h)[i].isBefore((*h)[j]) }
func (h *returnHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *returnHeap) Push(e any)         { *h = append(*h, e.(returnEntry)) }

// Pop returns nothing: callers read the first element beforehand.
func (h *returnHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *returnHeap) firstDue() shm.Instant {
	if len(*h) == 0 {
		return never
	}
	return (*h)[0].due
}

// list adds an entry. The caller holds the mutex.
func (q *Queue) list(e returnEntry) {
	h := &q.returns.waiting
	if past := e.history.unpack(); past.isSuspect && q.trials != nil && !q.isDeadLetter(past) {
		h = &q.returns.suspects
	}
	*h = append(*h, e)
	heap.Fix(h, len(*h)-1)
}

// noteOwnNews saves a scan after the handle has returned a lease itself.
func (q *Queue) noteOwnNews(news uint64, e returnEntry) {
	r := &q.returns
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listedAt == news-1 {
		r.listedAt = news
		q.list(e)
	}
}

// relist scans for returned leases if there is news. While very many are waiting it does so
// less often, and a newly returned lease may then come later than its age would have it.
func (c *consumer) relist(news uint64) {
	const takenPerScan = 16 // one in this many
	r := &c.returns
	isLong := len(r.waiting) > 256 && r.waiting.firstDue() == 0
	if r.listedAt >= news || isLong && r.sinceListed < len(r.waiting)/takenPerScan {
		return
	}
	r.listedAt, r.waiting, r.suspects = 0, r.waiting[:0], r.suspects[:0] // should we meet damage half way
	for t := range c.tables {
		if t.keepsSummary() && t.summarize(c.guard, anyFront)&hasReturned == 0 {
			continue
		}
		for i := range t.leases {
			if l := &t.leases[i]; l.owner.Load() == returned {
				c.list(entryOf(t.placeOf(i), l))
			}
		}
	}
	r.listedAt, r.sinceListed = news, 0
}

// look is what a consumer has read before it chooses a message, in this order.
type look struct {
	isLogEmpty    bool
	isDelayedTurn bool
	lacksMemory   bool
	news          uint64
	isChanging    bool // a commit has staged the earliest time
	earliest, now shm.Instant
}

// takeReturned takes the first returned lease that may be delivered, if there is one. It also returns how that was listed.
func (c *consumer) takeReturned(mode Mode, seen look) (*holding, returnEntry) {
	r := &c.returns
	r.mu.Lock()
	defer r.mu.Unlock()
	var dueBy shm.Instant
	switch {
	case seen.lacksMemory:
		dueBy = seen.now
	case seen.isDelayedTurn:
		dueBy = min(seen.now, seen.earliest)
	}
	for {
		c.relist(seen.news)
		isReady := len(r.waiting) > 0 && r.waiting[0].due <= dueBy
		isIdle := !isReady && (seen.lacksMemory || seen.isLogEmpty && seen.earliest > seen.now)
		from := &r.waiting
		if len(r.suspects) > 0 && (!isReady || r.suspects[0].isBefore(r.waiting[0])) &&
			(mode&Lease == 0 || c.trials.admits(r.suspects[0].history.unpack(), isIdle)) {
			from = &r.suspects
		} else if !isReady {
			c.noteQuiet(seen)
			return nil, returnEntry{}
		}
		e := (*from)[0]
		heap.Pop(from)
		r.sinceListed++
		var h *holding
		if e == entryOf(e.at, e.at.Deref(c.mem)) { // if it has come back again, that is other news
			h = c.own(e.at, returned)
		}
		if from == &r.suspects && mode&Lease != 0 {
			c.trials.join(h)
		}
		if h != nil {
			return h, e
		}
	}
}

// noteQuiet opens the fast path until something is due. The caller holds the mutex.
func (q *Queue) noteQuiet(seen look) {
	r := &q.returns
	next := min(seen.earliest, r.waiting.firstDue())
	if next == never || next <= seen.now {
		r.nextDue.Store(0)
	} else {
		r.nextDue.Store(uint64(next))
	}
	switch {
	case len(r.suspects) > 0 || seen.isChanging || next <= seen.now || next != never && shm.Simulated:
		r.quietAt.Store(notQuiet)
	case r.quietAt.Swap(seen.news) == seen.news || next == never:
	case r.timer == nil: // it runs for a tick at most, since the wall clock may jump
		r.timer = time.AfterFunc(min(next.Sub(seen.now), isync.MaxSleep), r.endQuiet)
	default:
		r.timer.Reset(min(next.Sub(seen.now), isync.MaxSleep))
	}
}

func (r *returnList) endQuiet() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.quietAt.Store(notQuiet)
}

// hasNews reports whether a consumer must look beyond the log before it takes from that.
func (q *Queue) hasNews() bool { return q.root.news.Load() != q.returns.quietAt.Load() }

// hasOnlyLog reports whether an empty log means that there is nothing to take, whatever the time.
func (q *Queue) hasOnlyLog() bool {
	return !q.hasNews() && q.root.earliest.Load() == never && q.returns.nextDue.Load() == 0
}
