package window_test

import (
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/window"
)

func TestScaledAccumulateAllocatesNothingForEachRun(t *testing.T) {
	const runs = 5000
	ctx := t.Context()
	g := must(window.Join(ctx))
	defer g.Close()
	w, column := must(window.Allocate(ctx, g, 16*runs)), make([]float64, runs)
	allocations := testing.AllocsPerRun(1, func() {
		env.OK(t, window.AccumulateStrided(ctx, w, 0, 0, column, 2, window.Sum, 8, window.Stride{Count: runs, Local: 8, Remote: 16}))
	})
	if allocations > runs/10 {
		t.Errorf("%v allocations for %d runs", allocations, runs)
	}
}
