package queue

import (
	"time"

	iqueue "github.com/casement/casement/internal/structures/queue"
	itxn "github.com/casement/casement/internal/txn"
	"github.com/casement/casement/txn"
)

// TxQueue is a queue as a transaction sees it. Consumers get the pushed messages only when
// the transaction commits.
type TxQueue[T any] struct {
	typed *iqueue.Typed[T]
	tx    *txn.Tx
}

// In returns the queue's calls in a transaction. They fail with fs.ErrInvalid if the queue was opened
// through another Segment, or the transaction's function has returned.
func (q *Queue[T]) In(tx *txn.Tx) TxQueue[T] { return TxQueue[T]{q.typed, tx} }

// Push adds a message. A transaction's messages follow each other, with no other message
// between them. Push does not wait: txn.Do waits, if the queue has no room for them all,
// and it is Do that gives ErrSendClosed.
func (q TxQueue[T]) Push(v T) error { return q.typed.PushValueIn(itxn.Of(q.tx), &v, 0) }

// PushAfter is Push with a delay, as for [Queue.PushAfter].
func (q TxQueue[T]) PushAfter(v T, delay time.Duration) error {
	return q.typed.PushValueIn(itxn.Of(q.tx), &v, delay)
}

// AckIn acks the delivery if the transaction commits, and otherwise leaves it unsettled. If its deadline passes
// first, txn.Do gives ErrExpired. If it has been settled, or is acked twice, Do gives fs.ErrInvalid.
func (d *Delivery[T]) AckIn(tx *txn.Tx) error { return d.lease.AckIn(itxn.Of(tx)) }
