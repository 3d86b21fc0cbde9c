package topic

// The calls that only the C library makes.

import (
	"context"

	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Mark is how far a subscription has read.
type Mark struct {
	wanted uint64
	place  place
}

// Mark returns how far s has read.
func (s *Subscription) Mark() Mark { return Mark{s.wanted, s.place} }

// AwaitMessage returns when there is a message after the mark. It takes no message, and may run
// concurrently with a subscription's calls.
func (t *Topic) AwaitMessage(ctx context.Context, after Mark) error {
	reader := t.newSubscription(after.wanted)
	defer reader.endLife()
	reader.place = after.place
	m, err := reader.nextSlow(ctx, true)
	if err == nil {
		m.Done()
	}
	return err
}

// PublishFilled publishes a message in a block of its own, unless fill returns false. fill must
// write the whole message. The topic's type must be one for which any bytes are a valid encoding.
func (t *Topic) PublishFilled(size int, fill func(room []byte) bool) error {
	return t.Wrap(t.publishSlow(shm.Size(size), func(c *call) error {
		return c.AppendSolo(shm.Size(size), func(room []byte) bool { return isync.Outside(c.lending, fill, room) })
	}))
}

// ArmArrivals precedes a Next. If that Next finds no message, the caller may sleep on the futex
// word for as long as it has this value.
func (t *Topic) ArmArrivals() (word *uint32, value uint32, err error) {
	err = t.do(func(*call) error {
		word, value = t.root.arrivals.Arm()
		return nil
	})
	return word, value, err
}
