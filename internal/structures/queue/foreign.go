package queue

// This file has the calls that only the C library makes. C programs wait in event loops of their own, so they need waits
// that take nothing: a try follows each wait, and may find that another process has been quicker.

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// AwaitMessage returns when a Take may find a message, or io.EOF. It passes its wake-up on, since its caller may never try.
func (r *Raw) AwaitMessage(ctx context.Context) error {
	const noTimer = 365 * 24 * time.Hour // as when nothing is delayed
	waiter := isync.Waiter{Queue: r.arrivals(), Spun: true}
	defer waiter.Done()
	waiter.SkipSpin()
	for {
		var left time.Duration
		err := r.do(func(c *call) error {
			waiter.Arm()
			left = c.consumer.untilMessage()
			if left <= 0 && waiter.AboutToPark() {
				r.root.arrivals.NotifyOne()
			}
			return nil
		})
		if err != nil || left <= 0 {
			return r.Wrap(err)
		}
		waiter.Limit = 0
		if left < noTimer && waiter.AboutToPark() {
			waiter.Limit = left
		}
		if err := waiter.Wait(ctx, 1); err != nil {
			return r.Wrap(err)
		}
	}
}

// ArmArrivals precedes a Take, after which the caller may sleep on the futex while the futex has the value, for at most the
// time until a message is due. If the caller then leaves with anything but fault.ErrEmpty, it must call PassOn.
func (r *Raw) ArmArrivals() (word *uint32, value uint32, due time.Duration, err error) {
	err = r.do(func(c *call) error {
		word, value = r.root.arrivals.Arm()
		due = c.consumer.untilMessage()
		return nil
	})
	return word, value, due, r.Wrap(err)
}

// PassOn wakes another consumer, if there is anything for it.
func (r *Raw) PassOn() {
	_ = r.do(func(c *call) error { // after an error, the other consumers look again within a tick
		if c.consumer.untilMessage() <= 0 {
			r.root.arrivals.NotifyOne()
		}
		return nil
	})
}

// untilMessage returns how long it will be until a message is due, unless another message is pushed meanwhile.
func (c *consumer) untilMessage() time.Duration {
	_, h := c.seekFront()
	if h.Phase() == chunklog.Published || errors.Is(c.whyNoMessage(0, h, nil), io.EOF) {
		return 0
	}
	announced, earliest := c.root.leases.Announced.Load(), offptr.Read(c.guard, &c.root.delayed.Earliest)
	c.returns.mu.Lock()
	defer c.returns.mu.Unlock()
	c.returns.update(c.Queue, announced)
	return min(earliest, c.returns.waiting.first().Due, c.returns.suspects.first().Due).Sub(shm.Now())
}

// AwaitRoom waits as a push of size bytes would, and fails as the push would, but pushes nothing. Once there is room it
// calls found. Until found returns, shorter messages that it has been holding off leave the room alone.
func (r *Raw) AwaitRoom(ctx context.Context, size int, isDelayed bool, found func()) error {
	n := need{messages: 1, bytes: shm.Size(size)}
	if isDelayed {
		n.mapBytes = n.bytes
	}
	block := shm.Align(chunklog.ChunkHeaderSize+chunklog.SoloRecordsSize+n.bytes, shm.CacheLine)
	return r.produce(ctx, &pushWait{mayWait: true, size: n.bytes}, func(c *call) error {
		if err := c.producer.admit(n); err != nil {
			return err
		}
		if _, _, err := c.producer.AllocChunk(n.bytes, block, block); err != nil {
			return err
		}
		c.guard.Discard()
		found()
		return nil
	})
}

// PushFilled pushes a message in a block of its own, unless fill, which must write all of it, returns false.
// Any bytes must be a message of the queue's type.
func (r *Raw) PushFilled(ctx context.Context, wait bool, size int, fill func(room []byte) bool) error {
	w := pushWait{mayWait: wait, size: shm.Size(size)}
	return r.produce(ctx, &w, func(c *call) error {
		if err := c.producer.admit(need{messages: 1}); err != nil {
			return err
		}
		return c.producer.pushSolo(&w, fill)
	})
}
