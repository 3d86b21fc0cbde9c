package queue

import (
	"container/heap"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/delayed"
	"github.com/casement/casement/internal/structures/lease"
	isync "github.com/casement/casement/internal/sync"
)

// returnList is what a handle knows of the returned leases, and so whether its consumers may take the fast path.
//
// Invariant: the list has each lease that is still returned and whose announcement it has followed. It may also have leases
// that have been taken since, which is harmless: only the CAS of a lease's owner takes the lease. While quietAt is the
// root's count of announcements, no lease and nothing in the map is due, or the timer is about to say so.
type returnList struct {
	quietAt  atomic.Uint64
	nextDue  atomic.Uint64 // when a consumer that has found nothing is to look again, or zero
	mu       sync.Mutex    // guards the fields below, and writes to the two above
	followed lease.Returns
	listed   map[lease.Snapshot]bool // the leases that are in the two heaps
	waiting  returnHeap
	suspects returnHeap // empty unless the handle has a dead-letter queue
	timer    *time.Timer
}

// notQuiet is a value of quietAt that equals no count of announcements.
const notQuiet = math.MaxUint64

// returnHeap has the oldest lease first, and the delayed leases after all others.
type returnHeap []lease.Snapshot

func (h *returnHeap) Len() int           { return len(*h) }
func (h *returnHeap) Less(i, j int) bool { return (*h)[i].Compare((*h)[j]) < 0 }
func (h *returnHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *returnHeap) Push(s any)         { *h = append(*h, s.(lease.Snapshot)) }

// Pop returns nothing: callers read the first element beforehand.
func (h *returnHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// first returns a snapshot that is never due if the heap is empty.
func (h *returnHeap) first() lease.Snapshot {
	if len(*h) == 0 {
		return lease.Snapshot{Due: delayed.Never}
	}
	return (*h)[0]
}

// update lists the leases that have been announced.
func (r *returnList) update(q *Queue, announced uint64) {
	r.followed.Follow(&q.leases, announced, func(s lease.Snapshot) {
		h := &r.waiting
		if s.History&lease.IsSuspect != 0 && q.trials != nil && !q.isDeadLetter(s.History) {
			h = &r.suspects
		}
		if r.listed == nil {
			r.listed = map[lease.Snapshot]bool{}
		}
		if !r.listed[s] {
			r.listed[s] = true
			*h = append(*h, s)
			heap.Fix(h, len(*h)-1) // heap.Push would allocate
		}
	})
}

// look is what a consumer has read before it chooses a message, in this order.
type look struct {
	isLogEmpty    bool
	isDelayedTurn bool
	lacksMemory   bool // then order yields to progress: any returned lease that is due will do, since taking it needs no memory
	announced     uint64
	isChanging    bool // a commit has staged the earliest time
	earliest, now shm.Instant
}

// take takes the first returned lease that may be delivered, if there is one. It repeats for each
// listed lease that another consumer has taken.
func (r *returnList) take(q *Queue, mode Mode, seen look) (l *ownedLease, wasDelayed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.update(q, seen.announced)
	var dueBy shm.Instant
	switch {
	case seen.lacksMemory:
		dueBy = seen.now
	case seen.isDelayedTurn:
		dueBy = min(seen.now, seen.earliest)
	}
	takeSuspect := func() *ownedLease { return r.takeFirst(q, mode, &r.suspects) }
	for l == nil {
		next, suspect := r.waiting.first(), r.suspects.first()
		isReady := next.At != 0 && next.Due <= dueBy
		isAdmitted := suspect.At != 0 && (!isReady || suspect.Compare(next) < 0)
		if isAdmitted && mode&Lease != 0 {
			isIdle := !isReady && (seen.lacksMemory || seen.isLogEmpty && seen.earliest > seen.now)
			l, isAdmitted = q.trials.admit(suspect.History, isIdle, takeSuspect)
		} else if isAdmitted {
			l = takeSuspect()
		}
		switch {
		case isAdmitted:
		case isReady:
			l = r.takeFirst(q, mode, &r.waiting)
			wasDelayed = l != nil && next.Due != 0
		default:
			r.noteQuiet(seen)
			return nil, false
		}
	}
	return l, wasDelayed
}

// takeFirst takes a heap's first lease off the list, and owns it unless another consumer has had it since it was listed.
func (r *returnList) takeFirst(q *Queue, mode Mode, from *returnHeap) *ownedLease {
	s := from.first()
	heap.Pop(from)
	delete(r.listed, s)
	if s != q.leases.Snapshot(s.At) { // if the lease has been returned again, that return has its own announcement
		return nil
	}
	taken, ok := q.leases.Own(s.At, lease.Returned)
	if !ok {
		return nil
	}
	l := q.owned.add(taken)
	if s != q.leases.Snapshot(s.At) {
		q.owned.disown(l)
		return nil
	}
	l.History.StoreRelease(q.historyWhenTaken(mode, s.History))
	return l
}

// noteQuiet opens the fast path until something is due.
func (r *returnList) noteQuiet(seen look) {
	next := min(seen.earliest, r.waiting.first().Due)
	switch soon := seen.now.Add(isync.MaxSleep); {
	case next <= seen.now || len(r.suspects) > 0 && next > soon: // the handle may not take these messages yet, and nobody announces when it may
		r.nextDue.Store(uint64(soon))
	case next == delayed.Never:
		r.nextDue.Store(0)
	default:
		r.nextDue.Store(uint64(next))
	}
	switch {
	case len(r.suspects) > 0 || seen.isChanging || next <= seen.now || next != delayed.Never && shm.Simulated:
		r.quietAt.Store(notQuiet)
	case r.quietAt.Swap(seen.announced) == seen.announced || next == delayed.Never:
	case r.timer == nil: // the timer runs for a tick at most, since the wall clock may jump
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

// beforeSleep ends a leader's next sleep when a delayed message falls due. A leader that leaves messages
// behind goes to the back of the line, since another handle may be able to take them.
func (r *returnList) beforeSleep(waiter *isync.Waiter) {
	waiter.Limit = 0
	if r.quietAt.Load() == notQuiet {
		waiter.Requeue()
	}
	if next := shm.Instant(r.nextDue.Load()); next != 0 && waiter.AboutToPark() && !shm.Simulated {
		waiter.Limit = max(next.Sub(shm.Now()), time.Microsecond)
	}
}
