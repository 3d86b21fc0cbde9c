package queue

import (
	"math"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/lease"
)

// Kind describes queues to the tools. Its Open returns a *Raw.
var Kind object.Kind = kind{}

type kind struct{}

var roles = []object.Role{object.Element}

func (kind) ID() uint32           { return 3 }
func (kind) Version() uint32      { return 1 }
func (kind) Name() string         { return "queue" }
func (kind) Roles() []object.Role { return roles }

func (kind) Open(a *object.Attachment, name string, opts object.Options) (object.Container, error) {
	r, err := OpenRaw(a, name, opts)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Hooks implements object.Adoptable.
func (kind) Hooks(e object.Entry) offptr.Hooks { return viewOf(e).hooks() }

// Creator and WindUp implement object.Ephemeral.
func (kind) Creator(e object.Entry) *shm.Word[peer.ID] {
	return &object.BodyOf[root](e).Deref(e.Env().Mem).creator
}

func (kind) WindUp(e object.Entry, reader *offptr.Guard) {
	v := viewOf(e)
	appender := v.NewAppender(reader, nil)
	v.closeSend(reader, &appender)
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	v := viewOf(e)
	v.Audit(a, func(visit chunklog.Visitor) { v.walk(reader, visit) })
	v.leases.Audit(a)
	v.delayed.Audit(a, reader, func(value []byte) { lease.OpenEnvelope(value, &v.Log) })
	return true
}

func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	return viewOf(e).meter(reader).report(math.MaxInt)
}

func (kind) Estimate(e object.Entry, reader *offptr.Guard) object.Counts {
	const effort = 256*shm.Normal + 4*shm.Tiny
	return viewOf(e).meter(reader).report(effort)
}

func (kind) Mover(e object.Entry) object.Mover { return viewOf(e).delayed.Mover() }
