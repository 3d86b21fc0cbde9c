package topic

import (
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// Publish appends a message, and wakes the subscribers.
func (t *Topic) Publish(message []byte) error {
	if lent := t.handle.Calls.TryAcquire(); lent != nil {
		c := &lent.State.Local
		r, published := c.TryReserve(shm.Size(len(message)), 1, chunklog.NoLimit)
		if published {
			shm.Copy(r.Payload().All(), message)
			published = c.Appender.Publish(r)
		}
		if published {
			t.root.arrivals.Notify()
			lent.Release()
			return nil
		}
		lent.Release()
	}
	size := shm.Size(len(message))
	return t.Wrap(t.publishSlow(size, func(c *call) error {
		_, err := c.AppendSome(message, size, 1)
		return err
	}))
}

func (t *Topic) publishSlow(size shm.Size, appendMessage func(*call) error) error {
	lent, err := t.handle.Calls.Acquire()
	if err != nil {
		return err
	}
	defer lent.Release()
	c := &lent.State.Local
	return c.try(func() error {
		if err := c.appendOrDrop(size, appendMessage); err != nil {
			return err
		}
		t.root.arrivals.Notify()
		c.dropIfExtended()
		return nil
	})
}

// appendOrDrop appends a message. While there is no room it drops old messages.
func (c *call) appendOrDrop(size shm.Size, appendMessage func(*call) error) error {
	c.followRetention()
	if err := chunklog.RequireFit(size, c.handle.Domain.Heap.Largest()); err != nil {
		return err
	}
	var s shortage
	for {
		err := appendMessage(c)
		if s.isFinal || !errors.Is(err, fault.ErrNoSpace) {
			return err
		}
		if err := c.dropForShortage(&s, size); err != nil {
			return err
		}
	}
}

// shortage is what a call that has found no room has done about it.
type shortage struct {
	wanted shm.Size // how many bytes the call last tried to drop
	// isFinal says that there was nothing to drop. Another publisher may have just dropped the last
	// chunk that could go, so one more attempt follows.
	isFinal bool
}

// dropForShortage drops old messages, to make room for new messages of this size. It drops twice as
// many bytes each time, since a failing allocation is slow.
func (c *call) dropForShortage(s *shortage, size shm.Size) error {
	h := c.handle.Domain.Heap
	if err := chunklog.RequireFit(size, h.HighCapacity()); err != nil { // dropping would be in vain
		return err
	}
	s.wanted = min(max(2*s.wanted, size+1), h.Largest())
	s.isFinal = c.dropForRoom(s.wanted) == 0
	return nil
}

// Admit implements chunklog.Policy. A topic has no limit.
func (*call) Admit(wanted int) (int, error) { return wanted, nil }

// AllocChunk implements chunklog.Policy. It leaves the low zone to subscribers' guards and positions.
func (c *call) AllocChunk(_, size, least shm.Size) (offptr.Ptr[chunklog.Chunk], shm.Size, error) {
	return chunklog.AllocUpTo[chunklog.Chunk](c.guard, heap.OnlyHigh, size, least, offptr.Reclaim)
}

// BeforeLink implements chunklog.Policy.
func (c *call) BeforeLink(sealed *chunklog.OpenChunk, next *chunklog.Chunk) {
	t := totalsThrough(c.guard, sealed, cancelReserved)
	next.MessagesBefore.StoreRelease(t.messages)
	next.BytesBefore.StoreRelease(t.bytes)
}

// CloseSend closes the topic for all publishers.
func (t *Topic) CloseSend() error {
	return t.do(func(c *call) error {
		c.CloseLog()
		t.root.arrivals.Notify()
		return nil
	})
}
