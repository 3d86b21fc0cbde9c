package topic

import (
	"context"

	itopic "github.com/casement/casement/internal/structures/topic"
)

// Start says with which message a subscription begins.
type Start int

// The starts.
const (
	Upcoming Start = iota // only what is yet to come
	Latest                // the last message, and on
	Oldest                // all that is kept
)

// Subscription reads a topic's messages in order. It serves one goroutine at a time,
// though another may call Close.
type Subscription[T any] struct {
	typed *itopic.Typed[T]
	inner *itopic.Subscription
}

// Subscribe returns a subscription that lasts until it or the handle is closed. It takes
// nothing in the segment, and does not wait.
func (t *Topic[T]) Subscribe(from Start) (*Subscription[T], error) {
	return t.subscription(t.typed.Untyped.Subscribe(itopic.Start(from)))
}

// Resume is Subscribe with a position that is kept under a name, of 1 to 255 bytes, and
// outlives its process. from applies only when the name is new. Resume fails with
// segment.ErrBusy while another subscription has the name.
//
// A message is done at Commit, or at the start of the next call of Next or TryNext, unless
// that call's context has ended. So after a death or a Close, Resume repeats at most one
// message, and counts what was missed since the last message that was done. A position
// keeps no message from being dropped.
func (t *Topic[T]) Resume(name string, from Start) (*Subscription[T], error) {
	return t.subscription(t.typed.Untyped.Resume(name, itopic.Start(from)))
}

func (t *Topic[T]) subscription(inner *itopic.Subscription, err error) (*Subscription[T], error) {
	if err != nil {
		return nil, err
	}
	return &Subscription[T]{t.typed, inner}, nil
}

// Forget deletes a named position. It fails with segment.ErrBusy while a subscription
// has the name, and with fs.ErrNotExist if there is none.
func (t *Topic[T]) Forget(name string) error { return t.typed.Untyped.Forget(name) }

// Next waits for the next message. missed is exactly the number of messages between the
// previous message and v that were dropped unread. Next returns io.EOF when the topic is
// closed for sending and all that is kept has been read.
//
// If ctx has ended it fails at once, and changes nothing. Otherwise it first marks the
// message in hand done. That message stays done even if ctx then ends during the wait.
//
// A message that cannot be decoded gives a *codec.DecodeError with its bytes, along with missed,
// and the next call goes on with the message after it.
func (s *Subscription[T]) Next(ctx context.Context) (v T, missed int, err error) {
	missed, err = s.typed.NextValue(ctx, s.inner, true, &v)
	return v, missed, err
}

// TryNext is Next without waiting: it fails with ErrEmpty.
func (s *Subscription[T]) TryNext() (v T, missed int, err error) {
	missed, err = s.typed.NextValue(context.Background(), s.inner, false, &v)
	return v, missed, err
}

// Commit marks the message in hand done, so that no later Resume repeats it. It does not wait. It does
// nothing if there is no such message, or if the subscription has no name.
func (s *Subscription[T]) Commit() error { return s.inner.Commit() }

// Close ends the subscription, and frees its name for another subscription. A Next that is
// waiting returns segment.ErrClosed.
func (s *Subscription[T]) Close() error { return s.inner.Close() }
