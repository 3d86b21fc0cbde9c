//go:build !sim

package object_test

import (
	"errors"
	"testing"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

type block = offptr.Ptr[offptr.Block]

// cellKind is the least structure: a body of one link, to one block.
type cellKind struct{ id, version uint32 }

var (
	cellV1    = cellKind{100, 1}
	cellV3    = cellKind{100, 3}
	otherKind = cellKind{101, 1}
)

const cellSize = 64

func linkOf(e object.Entry) *offptr.Link[offptr.Block] {
	return object.BodyOf[offptr.Link[offptr.Block]](e).Deref(e.Env().Mem)
}

func (k cellKind) ID() uint32         { return k.id }
func (k cellKind) Version() uint32    { return k.version }
func (cellKind) Name() string         { return "cell" }
func (cellKind) Roles() []object.Role { return []object.Role{object.Value} }

func (cellKind) Open(*object.Attachment, string, object.Options) (object.Container, error) {
	return nil, errors.ErrUnsupported
}

func (cellKind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	if b := offptr.Protect(reader, 0, linkOf(e)); b != 0 {
		a.NoteLinked(b, cellSize)
	}
	return true
}

func (cellKind) Count(object.Entry, *offptr.Guard) object.Counts     { return object.Counts{} }
func (cellKind) Estimate(object.Entry, *offptr.Guard) object.Counts  { return object.Counts{} }
func (cellKind) Mover(object.Entry) object.Mover                     { return nil }
func (cellKind) Dump(object.Entry, *offptr.Guard, *object.JSONLines) {}

func typesOf[T any]() []*layout.Type { return []*layout.Type{env.Must(layout.Flat[T]())} }

func cellSpec(kind cellKind, name string) object.Spec {
	return object.Spec{Name: name, Kind: kind, Types: typesOf[int64](), BodySize: shm.WordSize}
}

// cell is an open object of a cellKind.
type cell struct {
	object.Handle[struct{}]
	link *offptr.Link[offptr.Block]
}

type (
	call  = object.Call[struct{}]
	hooks = object.Hooks[struct{}]
)

func tryOpen(a *object.Attachment, spec object.Spec, h hooks) (*cell, error) {
	c := new(cell)
	h.Linked = func(_ *offptr.Guard, b block, _ bool) bool { return c.link.Load() == b }
	return c, c.Open(a, spec, func(e object.Entry) hooks {
		c.link = linkOf(e)
		return h
	})
}

func open(a *object.Attachment, name string) *cell {
	return env.Must(tryOpen(a, cellSpec(cellV1, name), hooks{}))
}

// fill links a new block into an empty cell.
func (c *cell) fill() (b block) {
	env.Check(c.Do(func(call *call) error {
		b = env.Must(offptr.Alloc[offptr.Block](call.Guard, cellSize, offptr.Reclaim))
		call.Guard.Link(func() bool { return c.link.CompareAndSwap(0, b) })
		return nil
	}))
	return b
}

// empty retires the cell's block.
func (c *cell) empty() {
	env.Check(c.Do(func(call *call) error {
		b := offptr.Protect(call.Guard, 0, c.link)
		call.Guard.Unlink(b, func() bool { return c.link.CompareAndSwap(b, 0) })
		return nil
	}))
}

func keep(t *testing.T, s *segment.Segment, kinds object.Kinds) *object.Attachment {
	a := object.Attach(s, kinds)
	t.Cleanup(func() { _ = a.Close() })
	return a
}

// newAttachment makes a segment, as a release that knows only cellV1.
func newAttachment(t *testing.T) *object.Attachment {
	return keep(t, env.Must(segment.Anonymous(env.MiB, segment.Config{})), object.Kinds{cellV1})
}

// attach attaches again, as a release that knows these kinds.
func attach(t *testing.T, a *object.Attachment, kinds ...object.Kind) *object.Attachment {
	f := env.Must(a.Segment.File())
	defer f.Close()
	return keep(t, env.Must(segment.FromFile(f, segment.Config{})), kinds)
}

// abandon has a peer open a cell and allocate a block, and go as if it had died: with its guard taken.
func abandon(t *testing.T, a *object.Attachment, name string) block {
	dead := attach(t, a, cellV1)
	c := open(dead, name)
	env.OK(t, c.Close()) // which leaves a guard to take
	b := env.Must(offptr.Alloc[offptr.Block](c.Domain.Take(), cellSize, offptr.Try))
	env.OK(t, dead.Close())
	return b
}

func inUse(a *object.Attachment, b block) bool {
	state, _ := a.Segment.Heap.Lookup(b.Offset())
	return state != heap.Free
}

func blocksInUse(a *object.Attachment) (n int) {
	for range a.Segment.Heap.AllBlocks() {
		n++
	}
	return n
}
