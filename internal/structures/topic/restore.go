package topic

// How a topic is made from the contents of another topic, in a segment that nobody else can see
// yet.

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

// OpenToRestore makes a topic whose first message will have the number first.
func OpenToRestore(a *object.Attachment, name string, t *layout.Type, retention int64, first uint64) (*Raw, error) {
	r := new(Raw)
	if err := r.findOrMake(a, name, []*layout.Type{t}, Options{Retention: &retention}); err != nil {
		return nil, err
	}
	head := r.root.Head.Load().Deref(a.Segment.Mem)
	head.MessagesBefore.Store(first)
	head.Serial.Store(1) // Check expects no messages before a chunk with the serial number zero
	return r, nil
}

// Restore is Publish that drops no message, neither for room nor for the retention.
func (r *Raw) Restore(message []byte) error {
	if err := r.typ.Verify(message); err != nil {
		return r.Wrap(err)
	}
	lent, err := r.handle.Calls.Acquire()
	if err != nil {
		return r.Wrap(err)
	}
	defer lent.Release()
	c := &lent.State.Local
	return r.Wrap(c.try(func() error {
		_, err := c.AppendSome(message, shm.Size(len(message)), 1)
		return err
	}))
}

// RestorePosition adds a named position that has no owner. next is the number of its first message
// that is not done.
func (r *Raw) RestorePosition(name string, next uint64) error {
	return r.withName(name, func(c *call, k chain.Key) error {
		n, err := c.takeOrAdd(k, next)
		if err == nil {
			c.positionOf(n).owner.Store(0)
		}
		return err
	})
}
