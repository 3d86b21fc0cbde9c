package semaphore

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
)

// Kind describes semaphores to the tools. Their length is the number of permits that are held.
var Kind object.Kind = kind{}

type kind struct{}

func (kind) ID() uint32                      { return 9 }
func (kind) Version() uint32                 { return 1 }
func (kind) Name() string                    { return "semaphore" }
func (kind) Roles() []object.Role            { return []object.Role{object.Element} }
func (kind) Mover(object.Entry) object.Mover { return nil }

func (kind) Open(a *object.Attachment, name string, _ object.Options) (object.Container, error) {
	return nil, a.Wrap(Kind, name, fmt.Errorf("%w: it has no contents, and only a holder can release a permit", errors.ErrUnsupported))
}

// permitType is the recorded type. A permit carries nothing, but the tools take an object with no
// type for an object of a later release.
var permitType, _ = layout.Flat[struct{}]()

func (kind) Count(e object.Entry, _ *offptr.Guard) object.Counts {
	r := rowOf(e)
	l := r.loadLimit()
	counts := object.Counts{Limit: l.permits(), PermitsBy: map[peer.ID]int{}}
	for id := range r.holders(l) {
		counts.Len++
		counts.PermitsBy[id]++
	}
	return counts
}

func (k kind) Estimate(e object.Entry, reader *offptr.Guard) object.Counts { return k.Count(e, reader) }

// Dump writes a line for each permit that is held.
func (kind) Dump(e object.Entry, _ *offptr.Guard, out *object.JSONLines) {
	peers := map[peer.ID]peer.Info{}
	for _, info := range e.Env().Peers.List() {
		peers[info.ID] = info
	}
	r := rowOf(e)
	for id := range r.holders(r.loadLimit()) {
		info, isListed := peers[id]
		if !isListed {
			continue
		}
		out.Number("pid", uint64(info.PID))
		out.Text("program", info.Program)
		if !out.Value(permitType, nil) {
			return
		}
	}
}

func (kind) Audit(a *object.Audit, e object.Entry, _ *offptr.Guard) (complete bool) {
	r := rowOf(e)
	e.Types(Kind) // this verifies the types
	r.loadLimit() // this verifies the limit
	for block, slots := range r.tables() {
		if block != 0 {
			a.NoteLinked(block.Block(), tableSize(len(slots)))
		}
	}
	return true
}
