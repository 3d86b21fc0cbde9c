package collective

import (
	"fmt"

	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/rma"
)

// Kind is a collective operation.
type Kind uint8

// The kinds of call. Their numbers are part of the format.
const (
	Barrier   Kind = iota + 1
	Broadcast      // A is the root, and B the length
	AllGather
	Allocate  // A holds the options
	Create    // likewise
	Fence     // A is the window
	Free      // likewise
	Outcome   // how Allocate or Create went
	summary   // a node's leader passes on what the other nodes said
	AllReduce // A holds the reduction, and B is the length
)

// Call is what all ranks must agree on.
type Call struct {
	Kind Kind
	Node bool // among the ranks of a node only
	A, B int64
}

const nodeOnly = 1 << 8

func (c Call) tag() node.Tag {
	tag := node.Tag{Kind: uint64(c.Kind), A: uint64(c.A), B: uint64(c.B)}
	if c.Node {
		tag.Kind |= nodeOnly
	}
	return tag
}

// ReductionBits returns A for an AllReduce.
func ReductionBits(r rma.Reduction) int64 {
	bits := int64(r.Op) << 1
	if r.Float {
		bits |= 1
	}
	return bits
}

func (c Call) reduction() rma.Reduction {
	return rma.Reduction{Op: rma.Op(c.A >> 1), Float: c.A&1 != 0}
}

func callOf(tag node.Tag) Call {
	return Call{Kind(tag.Kind), tag.Kind&nodeOnly != 0, int64(tag.A), int64(tag.B)}
}

func (c Call) String() (s string) {
	switch c.Kind {
	case Barrier:
		s = "Barrier"
	case Broadcast:
		s = fmt.Sprintf("Broadcast of %d bytes from rank %d", c.B, c.A)
	case AllGather:
		s = "AllGather"
	case AllReduce:
		s = fmt.Sprintf("AllReduce of %d numbers by %v", c.B, c.reduction())
	case Allocate:
		s = fmt.Sprintf("Allocate with options %#x", c.A)
	case Create:
		s = fmt.Sprintf("Create with options %#x", c.A)
	case Fence:
		s = fmt.Sprintf("Fence of window %d", c.A)
	case Free:
		s = fmt.Sprintf("Free of window %d", c.A)
	default:
		s = fmt.Sprintf("operation %d", c.Kind)
	}
	if c.Node {
		s += " on its node"
	}
	return s
}

func disagreement(rank int, call Call, otherRank int, other Call) error {
	return fmt.Errorf("%w: rank %d calls %v, but rank %d calls %v", message.ErrMismatch, rank, call, otherRank, other)
}
