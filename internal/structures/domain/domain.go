// Package domain is a user's own structure: some root links, and nodes that guards look after. The
// algorithm is the user's, and the user also says whether a node is linked.
//
//	block: | offptr.Block | the user's node | padding to a word | its tail, to the end of the block |
package domain

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

const (
	// Roots is the number of links in a domain's body.
	Roots = 8
	// nodeAt is where in its block a node lies.
	nodeAt = shm.WordSize
)

// NodeOf returns the place of a block's node.
func NodeOf(block offptr.Ptr[offptr.Block]) shm.Offset { return block.Offset() + nodeAt }

// BlockOf returns a node's block, or nil for none.
func BlockOf(node shm.Offset) offptr.Ptr[offptr.Block] {
	if node == 0 {
		return 0
	}
	return offptr.Ptr[offptr.Block](node - nodeAt)
}

// Structure is what a user's structure says of itself. S is its per-call state.
type Structure[S any] struct {
	Node *layout.Type // pointer-free
	// NewState returns the state for a guard, which may be a read-only guard.
	NewState func(g *offptr.Guard, roots shm.Offset, readOnly bool) S
	// Reachable reports whether the structure leads to a node.
	Reachable func(state *S, node shm.Offset) bool
}

// Open finds or makes a domain, and opens it in h.
func Open[S any](h *object.Handle[S], a *object.Attachment, name string, s Structure[S]) error {
	const bodySize = Roots * shm.WordSize
	spec := object.Spec{Name: name, Kind: Kind, Types: []*layout.Type{s.Node}, BodySize: bodySize}
	return h.Open(a, spec, func(e object.Entry) (hooks object.Hooks[S]) {
		roots := e.Body(bodySize)
		hooks.InitCall = func(c *object.Call[S]) { c.Local = s.NewState(c.Guard, roots, false) }
		hooks.Linked = func(reader *offptr.Guard, block offptr.Ptr[offptr.Block], _ bool) bool {
			state := s.NewState(reader, roots, true)
			return s.Reachable(&state, NodeOf(block))
		}
		hooks.Audit = func(audit *object.Audit, reader *offptr.Guard) {
			auditNodes(audit, e, object.FlatSize(s.Node), func(block offptr.Ptr[offptr.Block]) bool {
				return hooks.Linked(reader, block, false)
			})
		}
		return hooks
	})
}

// auditNodes accounts for the live blocks that are linked. A second read-only guard protects each
// block, since linked may use every slot of the first guard.
func auditNodes(audit *object.Audit, e object.Entry, nodeSize shm.Size, linked func(offptr.Ptr[offptr.Block]) bool) {
	err := e.Env().ReadOnly.With(func(second *offptr.Guard) error {
		for block := range e.Domain().Live(second) {
			if linked(block) {
				audit.NoteLinked(block, nodeAt+nodeSize)
			}
		}
		return nil
	})
	if damage, ok := errors.AsType[fault.Damage](err); ok {
		panic(damage)
	}
	audit.Fail(err)
}

// TailAt returns how far into a node of this size its tail begins.
func TailAt(nodeSize shm.Size) shm.Size { return shm.Align(nodeSize, shm.WordSize) }

// Tail returns the rest of the block of a node that is new or protected.
func Tail(env *offptr.Env, node shm.Offset, nodeSize shm.Size) []byte {
	state, room := env.Heap.Lookup(BlockOf(node).Offset())
	before := nodeAt + TailAt(nodeSize)
	if state.Status() < heap.Live || room < before {
		fault.Corrupt("there is no node at %#x", node)
	}
	return env.Mem.Bytes(node.Plus(TailAt(nodeSize)), room-before)
}

// NewNode allocates a node, which g must link or discard. The size includes any tail. The whole
// block is zeroed, since Tail gives all of it.
func NewNode(g *offptr.Guard, mem shm.Memory, size shm.Size) (shm.Offset, error) {
	if g.Allocated() != 0 {
		return 0, errors.New("the guard's last new node has not been linked")
	}
	block, err := offptr.Alloc[offptr.Block](g, nodeAt+size, offptr.Reclaim)
	if err != nil {
		return 0, err
	}
	shm.Clear(mem.Bytes(block.Offset(), heap.RoundUp(nodeAt+size)))
	return NodeOf(block), nil
}

// Kind describes domains to the tools.
var Kind object.Kind = kind{}

type kind struct{}

func (kind) ID() uint32           { return 2 }
func (kind) Version() uint32      { return 1 }
func (kind) Name() string         { return "domain" }
func (kind) Roles() []object.Role { return []object.Role{object.Element} }

func (kind) Open(a *object.Attachment, name string, _ object.Options) (object.Container, error) {
	return nil, a.Wrap(Kind, name, fmt.Errorf("%w: only its own program knows how its nodes are linked", errors.ErrUnsupported))
}

// Audit leaves the nodes to the hook of a handle that has the domain open.
func (kind) Audit(*object.Audit, object.Entry, *offptr.Guard) (complete bool) { return false }

func (kind) Count(object.Entry, *offptr.Guard) object.Counts {
	return object.Counts{LenIsLiveBlocks: true}
}

func (kind) Estimate(object.Entry, *offptr.Guard) object.Counts {
	return object.Counts{Len: object.Unknown}
}

func (kind) Mover(object.Entry) object.Mover { return nil }

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	t := e.Types(Kind)[0]
	for block := range e.Domain().Live(reader) {
		out.Number("offset", uint64(NodeOf(block)))
		if !out.ValueAt(t, e.Env().Mem, NodeOf(block)) {
			return
		}
	}
}
