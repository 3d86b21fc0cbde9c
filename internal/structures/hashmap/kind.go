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
	return keyed.AsRaw(open(a, name, opts.Types))
}

func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	return indexOf(e).view.Count(reader)
}

func (kind) Estimate(e object.Entry, _ *offptr.Guard) object.Counts {
	keys, _ := indexOf(e).sumCounts()
	return object.Counts{Len: int(max(keys, 0))}
}

func (kind) Mover(e object.Entry) object.Mover { return mover{indexOf(e).view} }

// mover moves the nodes. Bucket pages must stay, since searches do not protect them.
type mover struct{ *keyed.View }

func (m mover) CanMove(b heap.Block) bool {
	return b.Size != pageSize || !offptr.Ptr[bucketPage](b.At).Deref(m.Chain.Mem).isPage()
}

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	indexOf(e).view.Dump(reader, out)
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	x := indexOf(e)
	x.view.AuditNodes(a, reader, func(n chain.Node) {
		if k := x.view.Chain.Key(n); k.Order != x.order(k.Bytes) {
			fault.Corrupt("the key at %#x does not match its hash", n.At)
		}
	})
	for i := range x.root.direct {
		x.auditPage(a, &x.root.direct[i], 0)
	}
	x.auditPage(a, &x.root.single, 1)
	x.auditPage(a, &x.root.double, 2)
	return true
}

// auditPage claims the page that link points to, if any, and this many levels below it.
func (x *index) auditPage(a *object.Audit, link *pageLink, levels int) {
	page := link.Load()
	if page == 0 {
		return
	}
	a.Claim(page.Block(), pageSize)
	if page.Deref(x.mem).link.Load() != x.placeOf(link) {
		fault.Corrupt("the bucket page at %#x is in the wrong place", page)
	}
	for i := uint64(0); levels > 0 && i < linksPerPage; i++ {
		below, _ := x.descend(link, i)
		x.auditPage(a, below, levels-1)
	}
}
