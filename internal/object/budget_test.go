//go:build !sim

package object

import (
	"testing"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
)

func TestCompactionsOfOneCallShareABudget(t *testing.T) {
	var spent offptr.Spending
	if first := budgetOfCall(workPerAllocation, &spent); first != workPerAllocation {
		t.Errorf("the first compaction gets %d of %d", first, workPerAllocation)
	}
	for mayCompactAgain(&spent) {
		budget := budgetOfCall(workPerAllocation, &spent)
		if budget <= 0 {
			t.Fatalf("compaction %d gets nothing", spent.Compactions)
		}
		spent.Work += int64(budget)
	}
	if work(spent.Work) > workPerAllocation*3/2 {
		t.Errorf("a call has spent %d, where one allocation may spend %d", spent.Work, workPerAllocation)
	}
	spent.Linked = 1000 * heap.PageSize
	if !mayCompactAgain(&spent) || budgetOfCall(workPerAllocation, &spent) != workPerAllocation {
		t.Error("a large commit has earned nothing")
	}
}
