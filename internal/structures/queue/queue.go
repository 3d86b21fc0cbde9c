package queue

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/delayed"
	"github.com/casement/casement/internal/structures/lease"
	isync "github.com/casement/casement/internal/sync"
)

// Options are what the public package's options set.
type Options struct {
	Limit       int
	MaxBytes    int64
	MustExist   bool
	Codec       codec.Codec
	AckDeadline time.Duration
	Backoff     func(failures int) time.Duration
	DeadLetter  *DeadLetter
	AutoRemove  bool
}

// DeadLetter says where a handle puts the messages that have failed this many times.
type DeadLetter struct {
	Name     string
	Attempts int
}

// valid returns an error unless a queue of this name can be opened with the options.
func (o *Options) valid(name string) error {
	dead, mostFailures := o.DeadLetter, lease.Failures.Get(lease.Failures)
	switch {
	case o.Limit < 0:
		return fmt.Errorf("%w: limit %d is negative", fs.ErrInvalid, o.Limit)
	case o.MaxBytes < 0:
		return fmt.Errorf("%w: the bound of %d bytes is negative", fs.ErrInvalid, o.MaxBytes)
	case o.AckDeadline < 0:
		return fmt.Errorf("%w: the ack deadline %v is negative", fs.ErrInvalid, o.AckDeadline)
	case dead == nil:
		return nil
	case dead.Attempts < 1 || dead.Attempts > mostFailures:
		return fmt.Errorf("%w: a dead letter needs 1 to %d attempts, not %d", fs.ErrInvalid, mostFailures, dead.Attempts)
	case dead.Name == "" || len(dead.Name) > object.MaxName:
		return fmt.Errorf("%w: the dead-letter queue's name must have 1 to %d bytes, not %d", fs.ErrInvalid, object.MaxName, len(dead.Name))
	case dead.Name == name:
		return fmt.Errorf("%w: it cannot be its own dead-letter queue", fs.ErrInvalid)
	}
	return nil
}

// bounds returns the bounds that the options set. Zero leaves a bound as it is, and a lookup changes nothing.
func (o *Options) bounds() (b Bounds) {
	if o.Limit != 0 && !o.MustExist {
		b.Limit = new(int64(o.Limit))
	}
	if o.MaxBytes != 0 && !o.MustExist {
		b.MaxBytes = new(o.MaxBytes)
	}
	return b
}

// Queue is an open queue of byte strings. It trusts that they are encodings of its
// type; Typed and Raw see to that.
type Queue struct {
	handle object.Handle[call]
	view
	returns                      returnList
	consumersWait, producersWait atomic.Pointer[isync.WaitQueue] // made when first needed
	arrived, departed            *isync.EventCount               // the root's, whose addresses are taken while the segment is mapped
	ackDeadline                  time.Duration                   // zero for none
	clock                        *shm.CoarseClock                // for the ages of deliveries
	backoff                      func(failures int) time.Duration
	isRestoring                  bool // the handle ignores the queue's bounds
	isMoveTarget                 bool // MoveTo pushes through the handle, and may take the memory that producers leave

	deadLetters *Queue // nil for none
	maxFailures int
	trials      *trials

	moveShortage, leaseShortage atomic.Pointer[shortage] // the latest
	overtakings                 atomic.Uint64            // how many delayed messages in a row have gone ahead of the log's turn
	hasPassedOn                 atomic.Bool              // a stage has pushed past its share, and memory may still be short

	lenSearch atomic.Pointer[holeSearch] // as far as some Len has come

	owned   ownedSet
	lookout lookout

	isInMemory bool // the segment comes from InMemory, so the clock may be fake
}

// open finds or makes a queue. With nil types the queue must exist, and may have any type.
func (q *Queue) open(a *object.Attachment, name string, types []*layout.Type, o Options) error {
	if err := o.valid(name); err != nil {
		return a.Wrap(Kind, name, err)
	}
	q.ackDeadline, q.backoff, q.clock = o.AckDeadline, o.Backoff, &a.Clock
	q.owned.queue, q.lookout.queue = q, q
	q.isInMemory = a.Segment.Pace != nil
	if q.backoff == nil {
		q.backoff = DefaultBackoff
	}
	if o.DeadLetter != nil {
		q.maxFailures, q.trials = o.DeadLetter.Attempts, object.Shared[trials](a)
		if err := requireNoOtherType(a, o.DeadLetter.Name, types); err != nil {
			return err
		}
	}
	spec := object.Spec{Name: name, Kind: Kind, Types: types, MustExist: o.MustExist, BodySize: shm.SizeOf[root]()}
	bounds := o.bounds()
	if !o.MustExist {
		spec.Init = func(e object.Entry) error {
			viewOf(e).initRoot(bounds)
			return nil
		}
	}
	if o.AutoRemove {
		spec.Ephemeral = kind{}
	}
	err := q.handle.Open(a, spec, q.bind)
	if err != nil {
		return err
	}
	if o.DeadLetter != nil {
		dead := new(Queue)
		err = dead.open(a, o.DeadLetter.Name, []*layout.Type{q.typ}, Options{})
		if err == nil {
			q.deadLetters = dead
		}
	}
	if err == nil && bounds != (Bounds{}) {
		err = q.Wrap(q.do(func(*call) error {
			q.setBounds(bounds)
			return nil
		}))
	}
	if err != nil {
		_ = q.Close() // Close fails only if the segment has been closed
	}
	return err
}

// requireNoOtherType keeps a queue from being made whose dead-letter queue could not be opened.
func requireNoOtherType(a *object.Attachment, name string, types []*layout.Type) error {
	err := a.Directory.Use(object.Spec{Name: name, Kind: Kind, Types: types, MustExist: true}, func(object.Entry) error { return nil })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return a.Wrap(Kind, name, err)
}

func (q *Queue) bind(e object.Entry) object.Hooks[call] {
	q.viewEntry(e, q.handle.Domain)
	q.arrived, q.departed = &q.root.arrivals, &q.root.departures
	return object.Hooks[call]{
		Hooks:    q.hooks(),
		InitCall: func(c *object.Call[call]) { c.Local.init(q, c.Guard, c.Lending) },
		Idle:     func(c *object.Call[call]) { c.Local.idle() },
		Shrink: func(c *object.Call[call]) (more bool) {
			c.Local.quietly(c.Local.shrink)
			return false
		},
		Recover: func() { q.leases.Recover(func() { q.root.revision.Add(1) }) },
		Closing: q.owned.noteClosing,
		Close:   q.owned.disownAll,
	}
}

func (q *Queue) arrivals() *isync.WaitQueue   { return q.waitQueue(&q.consumersWait, q.arrived) }
func (q *Queue) departures() *isync.WaitQueue { return q.waitQueue(&q.producersWait, q.departed) }

func (q *Queue) waitQueue(made *atomic.Pointer[isync.WaitQueue], count *isync.EventCount) *isync.WaitQueue {
	if made.Load() == nil {
		waiters := q.handle.NewWaitQueue(count)
		waiters.Polls = count == q.departed // nobody notifies when other objects free memory, or a hold-off lapses
		made.CompareAndSwap(nil, waiters)
	}
	return made.Load()
}

// do runs f with a per-call context, and turns damage into an error. It adds no names to errors.
func (q *Queue) do(f func(*call) error) error {
	lent, err := q.handle.Calls.Acquire()
	if err != nil {
		return err
	}
	return run(lent, f)
}

// nothing is the argument of do in a call that only checks that the handle is open.
func nothing(*call) error { return nil }

// mayHaveRetry reports whether a consumer must look for a returned or a due message before it takes from the log.
func (q *Queue) mayHaveRetry() bool {
	return q.root.leases.Announced.Load() != q.returns.quietAt.Load()
}

// hasOnlyLog reports whether an empty log means that there is nothing to take, whatever the time.
func (q *Queue) hasOnlyLog() bool {
	return !q.mayHaveRetry() && q.root.delayed.Earliest.Load() == delayed.Never && q.returns.nextDue.Load() == 0
}

func (q *Queue) isDeadLetter(h lease.History) bool {
	return q.deadLetters != nil && h.Get(lease.Failures) >= q.maxFailures
}

// historyWhenTaken counts a delivery, unless the message is to be popped or moved.
func (q *Queue) historyWhenTaken(mode Mode, h lease.History) lease.History {
	if mode&Lease == 0 || q.isDeadLetter(h) {
		return h
	}
	return h.Delivered()
}

func (q *Queue) log() *segment.Log { return q.handle.Attachment().Segment.Log }

// Type returns the recorded type of the messages.
func (q *Queue) Type() *layout.Type { return q.typ }

// Wrap adds the names of the segment and the queue to an error, unless callers compare it with ==.
func (q *Queue) Wrap(err error) error { return q.handle.Wrap(err) }

// Len returns the number of messages, unacknowledged and delayed ones included.
func (q *Queue) Len() (n int, err error) {
	err = q.do(func(c *call) error {
		var search *holeSearch
		n, search = q.meter(c.guard).countFrom(q.lenSearch.Load())
		q.lenSearch.Store(search)
		return nil
	})
	return n, q.Wrap(err)
}

// Close closes this handle, and gives back its deliveries.
func (q *Queue) Close() error {
	if lent := q.handle.Calls.TryAcquire(); lent != nil { // there may be no other handle to free the last chunk later
		c := &lent.State.Local
		c.quietly(c.shrink)
		lent.Release()
	}
	err := q.handle.Close()
	if q.deadLetters != nil {
		_ = q.deadLetters.Close() // this fails only if q had been closed too
	}
	return err
}
