package sync

import (
	"fmt"
	"io/fs"
	"sync"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// Local is what the goroutines of one attachment share, for the calls that use no
// named object: allocating, and using mutexes and events.
type Local struct {
	// Calls keeps the segment mapped during a short call, and lends it a heap cache.
	Calls Pool[heap.Cache]

	segment *segment.Segment
	mem     shm.Memory // mem and self are copied from the segment, for the fast paths
	self    peer.ID

	mu         sync.Mutex
	waitQueues map[*EventCount]*sharedWaitQueue
}

// localCall is a per-call context of a Local.
type localCall = Call[heap.Cache]

// Init takes over a reference on s, which is released when Calls is closed and the
// last call has left.
func (l *Local) Init(s *segment.Segment) {
	l.segment, l.mem, l.self = s, s.Mem, s.Peers.Self()
	l.waitQueues = map[*EventCount]*sharedWaitQueue{}
	l.Calls.Init(&s.Gate, new(localCall), func(*localCall) error { return nil }, l.finish)
}

func (l *Local) finish(calls []*localCall) {
	defer l.segment.Release()
	for _, c := range calls {
		_ = fault.Try(func() { l.segment.Heap.Flush(&c.State) })
	}
}

// enter begins a call on a user's mutex or event, which must lie in the segment. It does not touch that address, which
// may be unmapped. A caller that already has a context passes it in. After an error the context has been released.
func (l *Local) enter(call *localCall, address unsafe.Pointer) (_ *localCall, err error) {
	if call == nil {
		call, err = l.Calls.Acquire()
	}
	if err != nil {
		return nil, l.segment.Wrap(err)
	}
	if l.mem.OffsetOf(address) >= l.mem.End() {
		call.Release()
		return nil, l.segment.Wrap(fmt.Errorf("%w: the event or mutex does not lie in this mapping", fs.ErrInvalid))
	}
	return call, nil
}

type sharedWaitQueue struct {
	*WaitQueue
	users int
}

// joinWaitQueue returns the queue of this attachment's waiters for an eventcount. leaveWaitQueue must follow each call.
func (l *Local) joinWaitQueue(count *EventCount) *WaitQueue {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.waitQueues[count]
	if q == nil {
		q = &sharedWaitQueue{WaitQueue: NewWaitQueue(l.segment.Life, l.segment, count)}
		l.waitQueues[count] = q
	}
	q.users++
	return q.WaitQueue
}

func (l *Local) leaveWaitQueue(count *EventCount) {
	const keep = 64 // a few unused queues stay, with what they have learnt about spinning
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.waitQueues[count]
	q.users--
	if q.users == 0 && len(l.waitQueues) > keep {
		delete(l.waitQueues, count)
	}
}
