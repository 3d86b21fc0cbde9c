//go:build !sim

package domain_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/domain"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

// state is that of a structure whose nodes each hang from a root.
type state struct {
	guard    *offptr.Guard
	roots    []shm.Word[shm.Offset]
	readOnly bool
}

type rooted struct {
	object.Handle[state]
	mem shm.Memory
}

func open(a *object.Attachment) *rooted {
	r := &rooted{mem: a.Segment.Mem}
	env.Check(domain.Open(&r.Handle, a, "d", domain.Structure[state]{
		Node: env.Must(layout.Flat[uint64]()),
		NewState: func(g *offptr.Guard, roots shm.Offset, readOnly bool) state {
			return state{g, shm.Array[shm.Word[shm.Offset]](r.mem, roots, domain.Roots), readOnly}
		},
		Reachable: func(s *state, node shm.Offset) bool {
			env.Require(s.readOnly, "Reachable was given a state that may write")
			for i := range s.roots {
				if s.roots[i].Load() == node {
					return true
				}
			}
			return false
		},
	}))
	return r
}

func (r *rooted) do(f func(*state)) {
	env.Check(r.Do(func(c *object.Call[state]) error {
		env.Require(!c.Local.readOnly, "a call was given a read-only state")
		f(&c.Local)
		return nil
	}))
}

func (r *rooted) newNode(s *state) shm.Offset {
	return env.Must(domain.NewNode(s.guard, r.mem, shm.WordSize))
}

func (r *rooted) add(root int, v uint64) (node shm.Offset) {
	r.do(func(s *state) {
		node = r.newNode(s)
		*shm.At[uint64](r.mem, node) = v
		s.guard.Link(func() bool { return s.roots[root].CompareAndSwap(0, node) })
	})
	return node
}

func TestNodeFollowsItsBlocksFirstWord(t *testing.T) {
	env.Equal(t, "node", domain.NodeOf(64), 72)
	env.Equal(t, "block", domain.BlockOf(72), 64)
	env.Equal(t, "the block of nil", domain.BlockOf(0), 0)
}

func TestGuardHasOneZeroedNewNodeAtATime(t *testing.T) {
	r := open(object.Of(testseg.New(t, env.MiB)))
	for range 2000 { // enough for blocks to be reused
		r.do(func(s *state) {
			v := shm.At[uint64](r.mem, r.newNode(s))
			env.Equal(t, "a new node", *v, 0)
			*v = 7
			env.Equal(t, "a second is refused", env.Err(domain.NewNode(s.guard, r.mem, shm.WordSize)) != nil, true)
		})
	}
}

func TestOnlyAPeerThatHasItOpenCanFindALostNode(t *testing.T) {
	s := testseg.New(t, env.MiB)
	stranger, r := testseg.Attach(t, s), open(object.Of(s))
	for root := range domain.Roots {
		r.add(root, 7)
	}
	env.OK(t, errors.Join(s.Check(), stranger.Check()))
	r.do(func(s *state) { s.roots[domain.Roots-1].Store(0) })
	env.Is(t, s.Check(), fault.ErrCorrupt, `domain "d" has lost`)
	env.OK(t, stranger.Check())
}

func TestRetiredNodesAreNeitherCountedNorDumped(t *testing.T) {
	a := object.Of(testseg.New(t, env.MiB))
	r := open(a)
	kept, retired := r.add(0, 7), r.add(1, 8)
	r.do(func(s *state) {
		s.guard.SetHazard(0, domain.BlockOf(retired))
		s.guard.Unlink(domain.BlockOf(retired), func() bool { return s.roots[1].CompareAndSwap(retired, 0) })
		env.Equal(t, "length", env.Must(inspect.FullStats(a)).Objects[0].Len, 1)
		var dump strings.Builder
		env.OK(t, inspect.Dump(a, "d", &dump))
		env.Equal(t, "dump", dump.String(), fmt.Sprintf(`{"offset":%d,"value":7}`+"\n", kept))
	})
}
