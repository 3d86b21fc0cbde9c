package collective

import (
	"cmp"
	"slices"

	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/rma"
)

// share is what some nodes bring to a step: their data, or the error that says why there is no
// data.
type share struct {
	rank int // the lowest of their leaders
	call Call
	err  error
	data []byte
}

// writeHead writes all but the data, which must follow.
func (s share) writeHead(w message.Writer) message.Writer {
	tag := s.call.tag()
	w = w.Int(int64(s.rank)).Int(int64(tag.Kind)).Int(int64(tag.A)).Int(int64(tag.B))
	return w.Error(s.err).Int(int64(len(s.data)))
}

// readShare returns a share whose data is part of the message.
func readShare(r *message.Reader) share {
	rank, tag := int(r.Int()), node.Tag{Kind: uint64(r.Int()), A: uint64(r.Int()), B: uint64(r.Int())}
	failure, data := r.Failure(), r.Bytes()
	return share{rank, callOf(tag), cmp.Or(r.End(), failure), data}
}

// merge combines two shares, with the same result whichever of the two is s. A reduction overwrites
// the data of s.
func (s share) merge(received share) share {
	low, high := s, received
	if high.rank < low.rank {
		low, high = high, low
	}
	merged := share{rank: low.rank, call: low.call, err: cmp.Or(low.err, high.err)}
	switch {
	case merged.err != nil:
	case low.call != high.call:
		merged.err = disagreement(low.rank, low.call, high.rank, high.call)
	case low.call.Kind != AllReduce:
		merged.data = slices.Concat(low.data, high.data)
	case len(low.data) != len(high.data) || len(low.data)%rma.WordSize != 0:
		merged.err = message.ErrMalformed
	default:
		merged.data = s.data
		low.call.reduction().Combine(merged.data, low.data, high.data)
	}
	return merged
}

// accept returns result. The result of a reduction overwrites the data of s.
func (s share) accept(result share) share {
	if result.call.Kind == AllReduce {
		result.data = s.data[:copy(s.data, result.data)]
	}
	return result
}
