// Package txn makes several changes in one atomic step, whoever is killed or stopped meanwhile.
//
//	err = txn.Do(ctx, s, func(tx *txn.Tx) error {
//		n, _, err := stock.In(tx).Load("pears")
//		return errors.Join(err, stock.In(tx).Store("pears", n-1), orders.In(tx).Push("pears"))
//	})
//
// A transaction may span any maps, skip lists, queues and topics of one segment. [Do] runs
// it, and the containers' In methods give the calls that it can make. docs/transactions.md
// has recipes.
package txn

import (
	"context"
	"fmt"
	"io/fs"
	"unsafe"

	"github.com/casement/casement/internal/object"
	itxn "github.com/casement/casement/internal/txn"
	"github.com/casement/casement/segment"
)

// ErrTooLarge is the error of a transaction that has over 65,536 keys and messages, or over 256
// objects. Each key that a range visits counts. The error also matches fs.ErrInvalid.
var ErrTooLarge = errTooLarge()

// As in io/fs, this keeps an internal name out of the documentation.
func errTooLarge() error { return itxn.ErrTooLarge }

// Tx is a transaction. It is for one goroutine, until its function returns. Calls that use
// it later fail with fs.ErrInvalid.
type Tx struct{ ref }

type ref = itxn.Ref

// Do runs f, and then makes all of f's changes in one atomic step, or none of them. That step is
// atomic towards plain calls too. A death in Do leaves all of the changes or none. Whenever Do
// gives an error, nothing has changed. All handles must have been opened through s.
//
// f sees the segment as it was at one instant, with its own changes on top. If other calls
// make that view impossible to keep, the call inside f fails, and f is run again whatever
// it then returns, even if it panics. So f must have no other effects. Otherwise f's error
// or panic comes back as it is. Do fails even if f ignores an error which says that the
// transaction is too large, a handle is closed, a delivery is settled or the segment is
// damaged.
//
// If a queue has no room for a push, Do waits as Push would, holding nothing, and runs f
// again. The transaction's own acks count towards the queue's limit, and a transaction that
// acks may use the memory that producers leave free. Pushes that could never fit give
// segment.ErrNeverFits.
//
// Plain reads never wait for a transaction. A change of a key waits, for 10 ms at most,
// while a transaction is committing that key. It also waits for a transaction that has only
// read the key, if that transaction has read many keys or has had to run again several
// times.
func Do(ctx context.Context, s *segment.Segment, f func(*Tx) error) error {
	if f == nil {
		return object.Of(s).Segment.Wrap(fmt.Errorf("%w: the transaction's function is nil", fs.ErrInvalid))
	}
	return itxn.Do(ctx, object.Of(s), func(r *itxn.Ref) error { return f((*Tx)(unsafe.Pointer(r))) })
}
