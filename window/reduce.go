package window

import (
	"context"

	"github.com/casement/casement/window/internal/collective"
	"github.com/casement/casement/window/internal/rma"
)

// AllReduce combines each element of values with the same element of every other rank's
// values, by op, and stores the result there. All ranks get the same bits, and get them
// again from the same values on the same nodes. Only a NaN's bits may differ, between nodes
// with different processors.
//
// It is collective, and includes a barrier. The ranks must give the same type, length and
// op. If ctx ends, values are unchanged; after [ErrRankDied] they may be partly combined.
func AllReduce[T int64 | float64](ctx context.Context, g *Group, values []T, op Op) error {
	how, words := reductionOf[T](op), bytesOf(values)
	call := g.call(collective.AllReduce, collective.ReductionBits(how), int64(len(values)))
	invalid := how.Check()
	if invalid != nil { // the others must still hear of this call
		words = nil
	}
	err := g.inPlace(ctx, call, words, words, (*collective.Team).AllReduce)
	if err == nil {
		err = invalid
	}
	return wrap("AllReduce", err)
}

func reductionOf[T int64 | float64](op Op) rma.Reduction {
	_, float := any(T(0)).(float64)
	return rma.Reduction{Op: rma.Op(op), Float: float}
}
