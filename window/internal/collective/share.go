package collective

import (
	"cmp"
	"slices"

	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/rma"
)

// share is what some nodes bring to a step: their data, or why there is none.
type share struct {
	rank int // the lowest of their leaders
	call Call
	err  error
	data []byte
}

func (s share) write(w message.Writer) message.Writer {
	w = w.Int(int64(s.rank))
	for _, v := range s.call.tag() {
		w = w.Int(int64(v))
	}
	return w.Error(s.err).Bytes(s.data)
}

// readShare returns a share whose data is part of the message.
func readShare(r *message.Reader) share {
	rank, tag := int(r.Int()), node.Tag{uint64(r.Int()), uint64(r.Int()), uint64(r.Int())}
	failure, data := r.Failure(), r.Bytes()
	return share{rank, callOf(tag), cmp.Or(r.End(), failure), data}
}

// merge returns the same whichever of the two is s. It may overwrite the data of received.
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
		merged.data = received.data
		low.call.reduction().Combine(merged.data, low.data, high.data)
	}
	return merged
}
