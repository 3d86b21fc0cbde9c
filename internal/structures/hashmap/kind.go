package hashmap

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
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

func (kind) Mover(e object.Entry) object.Mover { return indexOf(e).Mover() }

// Mover is object.Kind's.
func (x *Index) Mover() object.Mover { return mover{x.View} }

// mover moves the nodes. Bucket pages must stay, since searches do not protect them.
type mover struct{ *keyed.View }

func (m mover) CanMove(b heap.Block) bool {
	return b.Size != pageSize || !IsPage(m.Chain.Mem, offptr.Ptr[offptr.Block](b.At))
}

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	indexOf(e).View.Dump(reader, out)
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	indexOf(e).Audit(a, reader, func(chain.Node) {})
	return true
}

// Audit claims the nodes and the pages, and shows verify each node that is not deleted.
func (x *Index) Audit(a *object.Audit, reader *offptr.Guard, verify func(chain.Node)) {
	x.View.AuditNodes(a, reader, func(n chain.Node) {
		if k := x.View.Chain.Key(n); k.Order != x.Order(k.Bytes) {
			fault.Corrupt("the key at %#x does not match its hash", n.At)
		}
		verify(n)
	})
	x.root.pages.Audit(x.mem, a)
}
