//go:build sim

package heap_test

import (
	"testing"

	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestSimShareIsCheckedWithoutCountingEveryPage(t *testing.T) {
	const groups = 128
	c := clientOf(newSegment(t, groups*64*heap.PageSize))
	check := func(state string, want bool) {
		c.HasSomeToSpare() // which corrects the summaries
		steps := 0
		shm.Hook = func(shm.Op, *uint64) { steps++ }
		got := c.HasSomeToSpare()
		shm.Hook = nil
		env.Equal(t, "HasSomeToSpare in a heap that is "+state, got, want)
		if steps > groups/2 {
			t.Errorf("in a heap that is %s, the check has taken %d steps", state, steps)
		}
	}
	blocks := c.fill(t, 2*heap.PageSize)
	check("full", false)
	c.free(t, blocks...)
	check("drained", true)
}
