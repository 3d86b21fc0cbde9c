package skiplist

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/keyed"
)

// Kind describes skip lists to the tools. Its Open returns a *keyed.Raw.
var Kind object.Kind = kind{}

type kind struct{}

func (kind) ID() uint32           { return 6 }
func (kind) Version() uint32      { return 1 }
func (kind) Name() string         { return "skiplist" }
func (kind) Roles() []object.Role { return keyed.Roles() }

func (kind) Open(a *object.Attachment, name string, opts object.Options) (object.Container, error) {
	return keyed.AsRaw(open(a, name, opts))
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	indexOf(e).audit(a, reader)
	return true
}

func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	return indexOf(e).view.Count(reader)
}

func (kind) Estimate(e object.Entry, _ *offptr.Guard) object.Counts { return keyed.Estimate(e) }

func (kind) Mover(e object.Entry) object.Mover { return &indexOf(e).Table }

// Hooks implements object.Adoptable.
func (kind) Hooks(e object.Entry) offptr.Hooks { return indexOf(e).view.Hooks }

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	indexOf(e).view.Dump(reader, out)
}
