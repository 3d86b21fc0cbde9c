package collective

import (
	"context"
	"slices"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/rma"
)

const manyPieces = (2*pipelineDepth+1)*pieceSize + rma.WordSize

var longSum = Call{Kind: AllReduce, B: manyPieces / rma.WordSize}

// multiples returns the numbers 0, factor, 2 × factor and so on.
func multiples(factor int) []byte {
	values := make([]byte, manyPieces)
	numbers := rma.Numbers[int64](values)
	for i := range numbers {
		numbers[i] = int64(i * factor)
	}
	return values
}

func (r rank) reduce(call Call, values []byte) error {
	return r.RunInPlace(context.Background(), call, nil, values, (*Team).AllReduce)
}

// Ranks 0 and 1 agree, and so have combined a piece before they hear of rank 3.
func TestLateMismatchChangesNoPieceAndTheStepsStayInLine(t *testing.T) {
	ranks := nodesOfOne(t, 5)
	together(t, ranks, message.ErrMismatch, func(me int, r rank) error {
		if me == 3 {
			return r.Synchronize(env.Context(t), barrier)
		}
		values := multiples(1)
		err := r.reduce(longSum, values)
		env.Require(slices.Equal(values, multiples(1)), "the values of rank %d have changed", me)
		return err
	})
	together(t, ranks, nil, func(me int, r rank) error {
		values := multiples(me)
		err := r.reduce(longSum, values)
		env.Require(slices.Equal(values, multiples(0+1+2+3+4)), "rank %d has a wrong sum", me)
		return err
	})
}

// Rank 1 is played by hand: it makes the first step, and the second only after rank 0 has left.
func TestPiecesUnderWayLetGoOfTheValuesOnClose(t *testing.T) {
	ranks, ctx, values := nodesOfOne(t, 2), env.Context(t), multiples(1)
	x, partner := ranks[0].exchange, ranks[1].exchange
	closed := env.Go(func() error { return ranks[0].reduce(longSum, values) })
	env.Must(partner.run(ctx, longSum, multiples(1)[:pieceSize]))
	stepsUnderWay := func() int {
		x.mu.Lock()
		defer x.mu.Unlock()
		return len(x.steps)
	}
	env.Eventually(t, "the pipeline is full", func() bool { return stepsUnderWay() == pipelineDepth })
	ranks[0].close()
	env.Equal(t, "the call has failed", closed() != nil, true)
	before := slices.Clone(values)
	for range pipelineDepth {
		env.Must(partner.run(ctx, longSum, multiples(1)[:pieceSize]))
	}
	env.Eventually(t, "rank 0 has made those steps", func() bool { return stepsUnderWay() == 0 })
	env.Equal(t, "the values are as the call left them", slices.Equal(values, before), true)
	_, err := partner.run(ctx, longSum, multiples(1)[:pieceSize])
	env.Is(t, err, message.ErrRankDied)
}
