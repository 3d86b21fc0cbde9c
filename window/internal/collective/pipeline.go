package collective

// A reduction between nodes takes a step for each piece of its values, with several steps under way
// at once. So a piece stays in the processor's cache between its copies, one piece is combined
// while others travel, and MPI sends each piece without first asking the receiver.
//
// The first step is made alone, and on a copy. It shows whether all the leaders make the same call:
// if not, no leader has changed its values, and no leader makes another step.

import (
	"cmp"
	"context"
	"slices"
)

const (
	// pieceSize leaves room for the heads within 64 KiB, Open MPI's eager limit over TCP.
	pieceSize = 63 << 10
	// pipelineDepth is how many pieces a leader has under way.
	pipelineDepth = 4
)

// reduce combines values with the other leaders', in place.
func (x *exchange) reduce(life context.Context, call Call, values []byte) error {
	x.firstPiece = append(x.firstPiece[:0], pieceAt(values, 0, pieceSize)...)
	first, err := x.run(life, call, x.firstPiece)
	if err != nil {
		return err
	}
	rest := values[copy(values, first):]
	underWay := make([]*step, 0, pipelineDepth)
	for len(rest) > 0 || len(underWay) > 0 {
		if len(rest) > 0 && len(underWay) < pipelineDepth {
			piece := pieceAt(rest, 0, pieceSize)
			underWay = append(underWay, x.begin(share{call: call, data: piece}))
			rest = rest[len(piece):]
			continue
		}
		if err := x.await(life, underWay); err != nil {
			return err
		}
		// The loop goes on after a failed step, so that all the leaders make the same number of
		// steps.
		err = cmp.Or(err, x.end(underWay[0]).err)
		underWay = slices.Delete(underWay, 0, 1)
	}
	return err
}
