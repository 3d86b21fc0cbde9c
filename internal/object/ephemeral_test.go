//go:build !sim

package object_test

import (
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

// ephemeralKind is a cell whose link is followed by its creator.
type ephemeralKind struct{ cellKind }

func (ephemeralKind) Creator(e object.Entry) *shm.Word[peer.ID] {
	return &object.BodyOf[[2]shm.Word[peer.ID]](e).Deref(e.Env().Mem)[1]
}

func (ephemeralKind) WindUp(object.Entry, *offptr.Guard) {}

// While it recovers the dead, an opener holds their guards. That fails a patrol, and nothing would repeat it.
func TestOpenerThatFailsAsksForAPatrol(t *testing.T) {
	kind := ephemeralKind{cellV1}
	a := keep(t, env.Must(segment.Anonymous(env.MiB, segment.Config{})), object.Kinds{kind})
	spec := object.Spec{Name: "cell", Kind: kind, Ephemeral: kind, Types: typesOf[int64](), BodySize: 2 * shm.WordSize}
	env.Must(tryOpen(a, spec, hooks{}))
	opener := attach(t, a, kind)

	h := a.Segment.Heap
	for size := shm.Size(heap.ReserveSize); size > 0; size -= 16 {
		for env.Err(h.Alloc(nil, heap.Request{Size: size, State: heap.LooseState})) == nil {
		}
	}
	for env.Err(h.AllocReserve(heap.Request{Size: heap.ReserveSize, State: heap.LooseState})) == nil {
	}
	asked := shm.At[shm.Counter](a.Segment.Mem, segment.PatrolsAt)
	before := asked.Load()
	var err error
	for err == nil { // until the slabs that the attachments own are full too
		_, err = tryOpen(opener, spec, hooks{})
	}
	env.Is(t, err, fault.ErrNoSpace)
	env.Equal(t, "requests for a patrol", asked.Load()-before, 1)
}
