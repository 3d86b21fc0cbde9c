package topic

import (
	"fmt"
	"io/fs"
	"sync"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// Topic is an open topic of byte strings. It trusts that they are encodings of its type; Typed and
// Raw make sure that they are.
type Topic struct {
	handle object.Handle[call]
	view
	arrivals *isync.WaitQueue

	mu    sync.Mutex
	named map[*Subscription]struct{} // its subscriptions that own a position
}

// call is the topic's part of a per-call context. Its guard keeps two chunks protected between calls.
type call struct {
	*Topic
	guard   *offptr.Guard
	lending *isync.Lending

	chunklog.Appender
	appendLog  chunklog.Log // the appender's copy of the log, whose chunk sizes suit the retention
	droppedFor uint64       // the serial number of the last chunk, at the latest dropUnretained

	reading       chunklog.OpenChunk // in readSlot
	readingSerial uint64

	part part
}

// lentCall is a per-call context that the caller has, and must release.
type lentCall = isync.Call[object.Call[call]]

// Options are what the public package's options set.
type Options struct {
	Retention *int64 // nil for the default
	MustExist bool
	Codec     codec.Codec
}

const defaultRetention = 16 << 20

// findOrMake opens a topic. With nil types the topic must exist, and may have any type.
func (t *Topic) findOrMake(a *object.Attachment, name string, types []*layout.Type, o Options) error {
	retention := min(defaultRetention, int64(a.Segment.Mem.Size()/8))
	if o.Retention != nil {
		retention = *o.Retention
	}
	if retention < 0 {
		return a.Wrap(Kind, name, fmt.Errorf("%w: retention %d is negative", fs.ErrInvalid, retention))
	}
	spec := object.Spec{
		Name: name, Kind: Kind, Types: types, MustExist: o.MustExist, BodySize: shm.SizeOf[root](),
		Init: func(e object.Entry) error {
			v := viewOf(e)
			v.root.retention.StoreRelease(shm.Size(retention))
			v.Init()
			return nil
		},
	}
	if err := t.handle.Open(a, spec, t.bind); err != nil {
		return err
	}
	if mayCreate := types != nil && !o.MustExist; !mayCreate || o.Retention == nil || retention == 0 {
		return nil
	}
	err := t.SetRetention(shm.Size(retention))
	if err != nil {
		_ = t.Close()
	}
	return err
}

func (t *Topic) bind(e object.Entry) object.Hooks[call] {
	t.view = viewOf(e)
	t.arrivals = t.handle.NewWaitQueue(&t.root.arrivals)
	t.named = map[*Subscription]struct{}{}
	return object.Hooks[call]{
		Hooks:    t.hooks(),
		InitCall: t.initCall,
		Idle:     func(c *object.Call[call]) { c.Local.forgetChunks() },
		Close:    t.endNamed,
	}
}

func (t *Topic) initCall(c *object.Call[call]) {
	c.Local = call{Topic: t, guard: c.Guard, lending: c.Lending}
	c.Local.followRetention()
	c.Local.Appender = c.Local.appendLog.NewAppender(c.Guard, &c.Local)
}

func (c *call) forgetReading() {
	c.reading = chunklog.OpenChunk{}
	c.guard.ClearHazard(readSlot)
}

func (c *call) forgetChunks() {
	c.ForgetTail()
	c.forgetReading()
}

// try runs a slow path, and turns damage into an error.
func (c *call) try(f func() error) (err error) {
	c.guard.RenewBudget()
	damage := fault.Try(func() { err = f() })
	if damage == nil {
		return err
	}
	c.forgetChunks()
	_ = fault.Try(c.guard.Finish)
	return damage
}

// do runs f with a context that has no chunk open, before or after. It adds names to errors.
func (t *Topic) do(f func(*call) error) error {
	return t.handle.Do(func(c *object.Call[call]) error {
		c.Local.forgetChunks()
		defer c.Local.forgetChunks()
		return t.Wrap(f(&c.Local))
	})
}

// Type returns the recorded type of the messages.
func (t *Topic) Type() *layout.Type { return t.typ }

// Wrap adds the names of the segment and the topic to an error, unless callers compare it with ==.
func (t *Topic) Wrap(err error) error { return t.handle.Wrap(err) }

// Len returns the number of messages that are kept.
func (t *Topic) Len() (n int, err error) {
	err = t.do(func(c *call) error {
		oldest, end, _ := t.kept(c.guard)
		n = int(end - oldest)
		return nil
	})
	return n, err
}

// Close closes this handle and its subscriptions. It frees their names at once, whereas the
// handle's own hook waits for the calls in flight.
func (t *Topic) Close() error {
	err := t.handle.Close()
	t.endNamed()
	return err
}
