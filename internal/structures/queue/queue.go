package queue

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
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
	dead := o.DeadLetter
	switch {
	case o.Limit < 0:
		return fmt.Errorf("%w: limit %d is negative", fs.ErrInvalid, o.Limit)
	case o.MaxBytes < 0:
		return fmt.Errorf("%w: the bound of %d bytes is negative", fs.ErrInvalid, o.MaxBytes)
	case o.AckDeadline < 0:
		return fmt.Errorf("%w: the ack deadline %v is negative", fs.ErrInvalid, o.AckDeadline)
	case dead == nil:
		return nil
	case dead.Attempts < 1 || dead.Attempts > maxFailures:
		return fmt.Errorf("%w: a dead letter needs 1 to %d attempts, not %d", fs.ErrInvalid, maxFailures, dead.Attempts)
	case dead.Name == "" || len(dead.Name) > object.MaxName:
		return fmt.Errorf("%w: the dead-letter queue's name must have 1 to %d bytes, not %d", fs.ErrInvalid, object.MaxName, len(dead.Name))
	case dead.Name == name:
		return fmt.Errorf("%w: it cannot be its own dead-letter queue", fs.ErrInvalid)
	}
	return nil
}

// Queue is an open queue of byte strings. It trusts that they are encodings of its
// type; Typed and Raw see to that.
type Queue struct {
	handle object.Handle[call]
	view
	returns                      returnList
	consumersWait, producersWait atomic.Pointer[isync.WaitQueue] // made when first needed
	arrived, departed            *isync.EventCount               // taken while they are mapped
	ackDeadline                  time.Duration                   // zero for none
	backoff                      func(failures int) time.Duration
	isRestoring                  bool // it keeps to no bound

	deadLetters *Queue // nil for none
	attempts    int
	trials      *trials                 // nil unless it has a dead-letter queue
	refused     atomic.Pointer[refusal] // the latest move that has found no memory

	owned holdings
	relay relay

	isClosedByPanic atomic.Bool
	finishing       sync.Mutex // keeps finish away from a timer that has no per-call context, and guards isFinished
	isFinished      bool
}

// call is the queue's part of a per-call context.
type call struct {
	producer producer
	consumer consumer
	change   *change           // made when first needed
	emptyAt  chunklog.Sequence // the front of the log when maintenance last found it empty
}

// lentCall is a per-call context that the caller has, and must release.
type lentCall = isync.Call[object.Call[call]]

// findOrMake opens a queue. With nil types it must exist, and may have any type.
func (q *Queue) findOrMake(a *object.Attachment, name string, types []*layout.Type, o Options) error {
	if err := o.valid(name); err != nil {
		return a.Wrap(Kind, name, err)
	}
	q.ackDeadline, q.backoff = o.AckDeadline, o.Backoff
	if q.backoff == nil {
		q.backoff = defaultBackoff
	}
	if o.DeadLetter != nil {
		q.attempts, q.trials = o.DeadLetter.Attempts, object.Shared[trials](a)
		if err := requireNoOtherType(a, o.DeadLetter.Name, types); err != nil {
			return err
		}
	}
	spec := object.Spec{Name: name, Kind: Kind, Types: types, MustExist: o.MustExist, BodySize: shm.SizeOf[root]()}
	if limit, maxBytes := o.Limit, o.MaxBytes; !o.MustExist {
		spec.Init = func(e object.Entry) error {
			viewOf(e).initRoot(limit, maxBytes)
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
		if err = dead.findOrMake(a, o.DeadLetter.Name, []*layout.Type{q.typ}, Options{}); err == nil {
			q.deadLetters = dead
		}
	}
	if err == nil && !o.MustExist && (o.Limit != 0 || o.MaxBytes != 0) {
		err = q.setBounds(o.Limit, o.MaxBytes)
	}
	if err != nil {
		_ = q.Close() // it fails only if the segment has been closed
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
		InitCall: q.initCall,
		Idle:     func(c *object.Call[call]) { c.Local.idle() },
		Shrink: func(c *object.Call[call]) (more bool) {
			c.Local.tryShrink()
			return false
		},
		Recover: q.recoverLeases,
		Closing: q.noteClosing,
		Close:   q.finish,
	}
}

func (q *Queue) arrivals() *isync.WaitQueue   { return q.waitQueue(&q.consumersWait, q.arrived) }
func (q *Queue) departures() *isync.WaitQueue { return q.waitQueue(&q.producersWait, q.departed) }

func (q *Queue) waitQueue(made *atomic.Pointer[isync.WaitQueue], count *isync.EventCount) *isync.WaitQueue {
	if made.Load() == nil {
		made.CompareAndSwap(nil, q.handle.NewWaitQueue(count))
	}
	return made.Load()
}

// finish runs when the last call has left a closed handle.
func (q *Queue) finish() {
	q.finishing.Lock()
	defer q.finishing.Unlock()
	q.isFinished = true
	q.disownAll()
}

func (q *Queue) initCall(c *object.Call[call]) {
	c.Local = call{
		consumer: consumer{Queue: q, guard: c.Guard, call: &c.Local},
		producer: producer{Queue: q, guard: c.Guard, consumer: &c.Local.consumer},
	}
	c.Local.producer.Appender = q.NewAppender(c.Guard, &c.Local.producer)
}

// idle gives up what an idle context holds.
func (c *call) idle() {
	c.shrinkIfQuiet()
	c.leaveLog()
	c.consumer.disownSpares()
}

// leaveLog lets go of both chunks. That must precede each use of the map, which needs all the hazard slots.
func (c *call) leaveLog() {
	c.producer.ForgetTail()
	c.consumer.forgetHead()
}

// do runs f with a per-call context, and turns damage into an error. It adds no names to errors.
func (q *Queue) do(f func(*call) error) error {
	lent, err := q.handle.Calls.Acquire()
	if err != nil {
		return err
	}
	return run(lent, f)
}

// run is do with a context that the caller hands over.
func run(lent *lentCall, f func(*call) error) error {
	defer lent.Release()
	c := &lent.State.Local
	return c.try(func() error {
		err := f(c)
		c.leaveLargeChunks()
		return err
	})
}

// doInBackground is do for the library's own goroutines, which must not keep a closed handle from finishing.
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
			c.producer.Tail, c.consumer.head, c.change = chunklog.OpenChunk{}, chunklog.OpenChunk{}, nil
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

// Len returns the number of messages, unacknowledged and delayed ones included.
func (q *Queue) Len() (n int, err error) {
	err = q.do(func(c *call) error {
		n = q.count(c.consumer.guard, math.MaxInt).length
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
	if q.deadLetters != nil {
		_ = q.deadLetters.Close() // it has been closed already only if q has
	}
	return err
}
