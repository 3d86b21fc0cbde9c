package topic

import (
	"context"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/structures/chunklog"
)

// Start says with which message a subscription begins.
type Start int

// The starts, which the public package documents.
const (
	Upcoming Start = iota
	Latest
	Oldest
)

// Subscription is one reader of a topic. Only Close may run concurrently with another of its calls.
type Subscription struct {
	topic  *Topic
	wanted uint64 // one more than the number of the last message that Next has returned
	place  place
	streak chunklog.Streak

	isClosed atomic.Bool
	life     context.Context // ends when the subscription is closed, and so wakes a waiting Next
	endLife  context.CancelFunc

	position   *namedPosition           // nil unless it has a name; without a name the fields below are unused
	node       offptr.Ptr[chain.Header] // in which the position lies
	mu         sync.Mutex               // keeps Close from giving up the position while the position is being stored or staged
	done       uint64                   // the position's number; it is below wanted while a message is in hand
	committer  *part                    // of the transaction that is to mark that message done, if there is one
	mustRepeat bool                     // such a transaction has failed
}

// place is where a subscription will read next. Nothing protects the chunk, so it is known by its
// serial number too. The zero value stands for no place yet.
type place struct {
	chunk  offptr.Ptr[chunklog.Chunk]
	serial uint64
	cursor chunklog.Cursor
	number uint64 // of the first message from the cursor on
	first  uint64 // the number of the chunk's first message
}

func startOf(o *chunklog.OpenChunk) place {
	first := o.MessagesBefore.Load()
	return place{chunk: o.At, serial: o.Serial.Load(), number: first, first: first}
}

func (t *Topic) newSubscription(wanted uint64) *Subscription {
	s := &Subscription{topic: t, wanted: wanted, done: wanted}
	s.life, s.endLife = context.WithCancel(context.Background())
	return s
}

// Subscribe returns a subscription that has no name.
func (t *Topic) Subscribe(from Start) (s *Subscription, err error) {
	err = t.do(func(c *call) error {
		number, err := c.numberAt(from)
		if err == nil {
			s = t.newSubscription(number)
		}
		return err
	})
	return s, err
}

func (c *call) numberAt(from Start) (uint64, error) {
	switch from {
	case Upcoming:
		end, _ := c.end(c.guard, cancelReserved)
		return end, nil
	case Latest:
		end, _ := c.end(c.guard, cancelReserved)
		return max(end-min(end, 1), c.oldest(c.guard)), nil
	case Oldest:
		return c.oldest(c.guard), nil
	}
	return 0, fmt.Errorf("%w: the start %d is not Upcoming, Latest or Oldest", fs.ErrInvalid, from)
}

// Close ends the subscription, and gives up its name.
func (s *Subscription) Close() error {
	return s.topic.do(func(*call) error {
		if !s.end() {
			return fault.ErrClosed
		}
		return nil
	})
}

// end closes s, and reports whether it was open.
func (s *Subscription) end() (wasOpen bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed.Swap(true) {
		return false
	}
	s.endLife()
	if s.position != nil {
		s.topic.disown(s)
	}
	return true
}

// Wrap is the topic's.
func (s *Subscription) Wrap(err error) error { return s.topic.Wrap(err) }
