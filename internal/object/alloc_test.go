//go:build !sim

package object_test

import (
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestAfterAShortageTheLastSlabIsLeftToOthers(t *testing.T) {
	a := keep(t, env.Must(segment.Anonymous(16*env.MiB, segment.Config{})), object.Kinds{cellV1})
	other := attach(t, a, cellV1)
	r := heap.Request{Size: 1000, State: heap.LooseState}
	var blocks []shm.Offset
	block, err := a.Allocator.NewLoose(r.Size)
	for ; err == nil; block, err = a.Allocator.NewLoose(r.Size) {
		blocks = append(blocks, block)
	}
	env.Is(t, err, fault.ErrNoSpace)
	env.OK(t, a.Allocator.FreeLoose(blocks[len(blocks)/2]))
	env.OK(t, a.Allocator.FreeLoose(env.Must(a.Env().Alloc(r, offptr.Try, nil))))
	env.OK(t, env.Err(other.Env().Alloc(r, offptr.Try, nil)))
}
