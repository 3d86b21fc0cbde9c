//go:build !sim

package object_test

import (
	"sync"
	"testing"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	env "github.com/casement/casement/internal/testing/testenv"
)

// movingKind is a cell that runs evacuate when it is asked to move.
type movingKind struct {
	cellKind
	evacuate func()
}

func (k *movingKind) Mover(object.Entry) object.Mover { return k }
func (*movingKind) CanMove(heap.Block) bool           { return true }

func (k *movingKind) Evacuate(*offptr.Guard, *heap.Evacuation, []offptr.Ptr[offptr.Block]) int {
	k.evacuate()
	return 0
}

// sparseCells opens two cells whose blocks lie in two slabs, so that a compaction asks the second to move.
func sparseCells(t *testing.T, evacuate func()) (a *object.Attachment, second *cell) {
	kinds := object.Kinds{&movingKind{cellV1, evacuate}}
	a = keep(t, env.Must(segment.Anonymous(env.MiB, segment.Config{})), kinds)
	open(a, "first").fill()
	second = open(a, "second")
	var between []block
	for range heap.PageSize / cellSize {
		between = append(between, block(env.Must(a.Allocator.NewLoose(cellSize))))
	}
	second.fill()
	for _, b := range between {
		env.OK(t, a.Allocator.FreeLoose(b.Offset()))
	}
	return a, second
}

func TestObjectClosedDuringItsCompactionCanBeRemoved(t *testing.T) {
	moving, resume := make(chan struct{}), make(chan struct{})
	a, c := sparseCells(t, sync.OnceFunc(func() {
		close(moving)
		<-resume
	}))
	other := attach(t, a, cellV1)
	trimmed := env.Go(a.Trim)
	<-moving
	removed := env.Go(func() error {
		env.Check(c.Close())
		return other.Remove(cellV1, "second")
	})
	env.AwaitCall(t, "noteClosed")
	close(resume)
	env.OK(t, removed())
	env.OK(t, trimmed())
}

// The calls that have the directory's guards may all be waiting for a compaction.
func TestCompactionNeedsNoGuardOfTheDirectory(t *testing.T) {
	evacuations := 0
	a, _ := sparseCells(t, func() { evacuations++ })
	var trimInside func(depth int) error
	trimInside = func(depth int) error {
		if depth == 0 {
			return a.Trim()
		}
		return a.Directory.Use(cellSpec(cellV1, "first"), func(object.Entry) error { return trimInside(depth - 1) })
	}
	env.OK(t, trimInside(segment.PoolGuards))
	env.Equal(t, "it has evacuated", evacuations > 0, true)
}
