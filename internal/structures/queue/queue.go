package queue

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// Queue is an open queue of byte strings. It trusts that they are encodings of its
// type; Typed and Raw see to that.
type Queue struct {
	handle object.Handle[call]
	view
	limit int // the recorded one, or a huge one

	arrivals, departures *isync.WaitQueue
	owned                ownedLeases
	index                atomic.Pointer[leaseIndex] // the latest that was made
	census               census
	entry                object.Entry
	relay                relay

	delays      agenda[offptr.Ptr[lease]]
	deadlines   agenda[receipt]
	ackDeadline time.Duration // zero for none
	finishing   sync.Mutex    // keeps finish away from a timer that has no per-call context
	dead        deadLetters
	trials      *trials // nil unless it has a dead-letter queue
}

// call is the queue's part of a per-call context.
type call struct {
	producer producer
	consumer consumer
	emptyAt  chunklog.Sequence // the front of the log when maintenance last found it empty
}

// lentCall is a per-call context that the caller has, and must release.
type lentCall = isync.Call[object.Call[call]]

// unlimited is the limit of a handle that keeps to none.
const unlimited = math.MaxInt / 2

// findOrMake opens a queue. With nil types it must exist, and may have any type.
func (q *Queue) findOrMake(a *object.Attachment, name string, types []*layout.Type, o Options) error {
	if err := o.valid(name); err != nil {
		return a.Wrap(Kind, name, err)
	}
	q.ackDeadline = o.AckDeadline
	if o.DeadLetter != nil {
		q.trials = object.Shared[trials](a)
	}
	spec := object.Spec{
		Name: name, Kind: Kind, Types: types, MustExist: o.MustExist, BodySize: shm.SizeOf[root](),
		Init: func(e object.Entry) error {
			initRoot(e, o)
			return nil
		},
	}
	if o.AutoRemove {
		spec.Ephemeral = kind{}
	}
	err := q.handle.Open(a, spec, q.bind)
	if err != nil || o.DeadLetter == nil {
		return err
	}
	err = q.openDeadLetters(a, *o.DeadLetter)
	if err != nil {
		_ = q.Close() // it fails only if the segment has been closed
	}
	return err
}

func initRoot(e object.Entry, o Options) {
	v := viewOf(e)
	v.root.limit.StoreRelease(uint64(o.Limit))
	v.Init()
}

func (q *Queue) bind(e object.Entry) object.Hooks[call] {
	q.entry, q.view = e, viewOf(e)
	q.arrivals = q.handle.NewWaitQueue(&q.root.arrivals)
	q.departures = q.handle.NewWaitQueue(&q.root.departures)
	q.delays.attend, q.deadlines.attend = q.endDelays, q.nackOverdue
	q.limit = min(q.recordedLimit(), unlimited)
	if q.limit <= 0 {
		q.limit = unlimited
	}
	q.departures.NoteRun(q.limit) // a producer waits only when consumers have so many to get on with
	return object.Hooks[call]{
		Hooks:    offptr.Hooks{Linked: q.linked, Pinned: q.pinnedChunks},
		InitCall: q.initCall,
		Idle:     func(c *object.Call[call]) { c.Local.idle() },
		Shrink:   func(c *object.Call[call]) { c.Local.tryShrink() },
		Recover:  q.recoverLeases,
		Close:    q.finish,
	}
}

// finish runs when the last call has left a closed handle.
func (q *Queue) finish() {
	q.finishing.Lock()
	defer q.finishing.Unlock()
	q.delays.close()
	q.deadlines.close()
	if q.trials != nil {
		defer q.trials.leave(q)
	}
	q.disownAll()
}

func (q *Queue) initCall(c *object.Call[call]) {
	c.Local.consumer = consumer{Queue: q, guard: c.Guard}
	c.Local.producer = producer{Queue: q, guard: c.Guard, consumer: &c.Local.consumer}
	c.Local.producer.Appender = q.NewAppender(c.Guard, &c.Local.producer)
}

// idle gives up what an idle context holds.
func (c *call) idle() {
	c.shrinkIfQuiet()
	c.producer.ForgetTail()
	c.consumer.forgetHead()
	c.consumer.disownSpares()
}

// do runs f with a per-call context, and turns damage into an error. It adds no names to errors.
func (q *Queue) do(f func(*call) error) error {
	lent, err := q.handle.Calls.Acquire()
	if err != nil {
		return err
	}
	defer lent.Release()
	c := &lent.State.Local
	return c.try(func() error {
		err := f(c)
		c.leaveLargeChunks()
		return err
	})
}

// doInBackground is do for a timer or a relay, which must not keep a closed handle from finishing.
func (q *Queue) doInBackground(f func(*call) error) (err error) {
	q.handle.Calls.InBackground(func() { err = q.do(f) })
	return err
}

// try runs a slow path. If that panics, it leaves the context fit for the next call,
// and turns damage into an error.
func (c *call) try(f func() error) (err error) {
	finished := false
	defer func() {
		if !finished {
			c.producer.Tail, c.consumer.head = chunklog.OpenChunk{}, chunklog.OpenChunk{}
			_ = fault.Try(c.consumer.guard.Finish)
			err = fault.Caught(recover())
		}
	}()
	err = f()
	finished = true
	return err
}

// checkOpen is all that a call on no messages does.
func (q *Queue) checkOpen() error { return q.Wrap(q.do(func(*call) error { return nil })) }

// Type returns the recorded type of the messages.
func (q *Queue) Type() *layout.Type { return q.typ }

// Wrap adds the names of the segment and the queue to an error, unless callers compare it with ==.
func (q *Queue) Wrap(err error) error { return q.handle.Wrap(err) }

// Len returns the number of messages, unacknowledged ones included.
func (q *Queue) Len() (n int, err error) {
	err = q.do(func(c *call) error {
		n = q.count(c.consumer.guard).length
		return nil
	})
	return n, q.Wrap(err)
}

// Close closes this handle, and gives back its deliveries.
func (q *Queue) Close() error {
	if lent := q.handle.Calls.TryAcquire(); lent != nil { // nobody may be left to do it later
		lent.State.Local.tryShrink()
		lent.Release()
	}
	err := q.handle.Close()
	if q.dead.queue != nil {
		_ = q.dead.queue.Close() // it has been closed already only if q has
	}
	return err
}
