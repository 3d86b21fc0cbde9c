package hashmap

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/keyed"
)

// Kind describes maps to the tools. Its Open returns a *keyed.Raw.
var Kind object.Kind = kind{}

type kind struct{}

func (kind) ID() uint32           { return 5 }
func (kind) Version() uint32      { return 1 }
func (kind) Name() string         { return "map" }
func (kind) Roles() []object.Role { return keyed.Roles() }

func (kind) Open(a *object.Attachment, name string, opts object.Options) (object.Container, error) {
	return keyed.AsRaw(open(a, name, opts))
}

func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	return indexOf(e).View.Count(reader)
}

func (kind) Estimate(e object.Entry, _ *offptr.Guard) object.Counts { return keyed.Estimate(e) }

func (kind) Mover(e object.Entry) object.Mover { return &indexOf(e).Table }

// Hooks implements object.Adoptable.
func (kind) Hooks(e object.Entry) offptr.Hooks { return indexOf(e).View.Hooks }

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	indexOf(e).View.Dump(reader, out)
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	indexOf(e).Audit(a, reader, func([]byte) {})
	return true
}
