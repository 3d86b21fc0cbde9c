package txn

// Do in separate steps, for the C library, whose caller runs the function and the loop around it.

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/casement/casement/internal/object"
)

// ErrRunAgain says that a run has come to nothing, and that the next may begin.
var ErrRunAgain = errConflict

// Begin begins a transaction, and its first run. End must follow.
func Begin(a *object.Attachment) *Tx { return newTx(context.Background(), a) }

// Commit ends a run. Another run may follow ErrRunAgain, or a Wait that the caller has called.
// All other results are final.
func (tx *Tx) Commit() error {
	err := tx.failure
	if err == nil && !tx.isDoomed {
		err = tx.commit()
	}
	if tx.isDoomed {
		err = errConflict
	}
	if wait, mustWait := errors.AsType[Wait](err); mustWait {
		tx.release()
		tx.retriedAt = time.Time{}
		return wait
	}
	if err == nil {
		return nil
	}
	return cmp.Or(tx.prepareToRunAgain(err), ErrRunAgain)
}

// End follows the last run.
func (tx *Tx) End(isCommitted bool) { tx.finish(isCommitted) }
