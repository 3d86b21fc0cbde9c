//go:build !sim

package txn

import (
	"testing"

	"github.com/casement/casement/internal/fault"
)

// A C caller may abort a run that has found no per-call context, and never back off. The next
// transaction to use that Tx must still get its whole patience.
func TestAnAbortedRunLeavesNoShortageBehind(t *testing.T) {
	tx := Begin(nil)
	if !tx.mayRunAgainAfter(fault.ErrNoSpace) {
		t.Fatal("the first shortage is final")
	}
	tx.End(false)
	if !tx.shortSince.IsZero() {
		t.Error("the next transaction would count its patience from this transaction's shortage")
	}
}
