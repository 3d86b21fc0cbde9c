package topic

import (
	itopic "github.com/casement/casement/internal/structures/topic"
	itxn "github.com/casement/casement/internal/txn"
	"github.com/casement/casement/txn"
)

// TxTopic is a topic in a transaction. Subscribers see the published messages only when the
// transaction commits.
type TxTopic[T any] struct {
	typed *itopic.Typed[T]
	tx    *txn.Tx
}

// In returns the topic's calls in a transaction. They fail with fs.ErrInvalid if the topic was opened
// through another Segment, or the transaction's function has returned.
func (t *Topic[T]) In(tx *txn.Tx) TxTopic[T] { return TxTopic[T]{t.typed, tx} }

// Publish adds a message. The messages of one transaction follow each other, with no other
// message between them. After CloseSend, Do gives ErrSendClosed. In a full segment Do drops
// old messages for room, as Topic.Publish does, and they stay dropped even if the
// transaction then fails.
func (t TxTopic[T]) Publish(v T) error { return t.typed.PublishValueIn(itxn.Of(t.tx), &v) }

// CommitIn marks the message in hand done in the same step as the transaction's other changes, which
// therefore happen exactly once for each message. If Do then fails, the message stays in hand, and Next
// gives it again, unless Commit or another transaction marks it done first. So call CommitIn
// before anything in the function that can fail.
//
// It makes the transaction fail with fs.ErrInvalid if the subscription has no name, or has
// no unfinished message in hand. It makes the transaction fail with segment.ErrClosed if
// the subscription is closed before the commit.
func (s *Subscription[T]) CommitIn(tx *txn.Tx) error { return s.inner.CommitIn(itxn.Of(tx)) }
