package cache

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
)

// Kind describes caches to the tools. Its Open returns a *Raw, and takes maxBytes as the limit.
var Kind object.Kind = kind{}

type kind struct{}

var (
	_ offptr.ElementCounter = kind{}
	_ object.Evicter        = (*view)(nil)
)

func (kind) ID() uint32           { return 7 }
func (kind) Version() uint32      { return 1 }
func (kind) Name() string         { return "cache" }
func (kind) Roles() []object.Role { return keyed.Roles() }

func (kind) Open(a *object.Attachment, name string, opts object.Options) (object.Container, error) {
	h, err := open(a, name, opts)
	if err != nil {
		return nil, err
	}
	return &Raw{h}, nil
}

// Elements counts entries, and not claims. A dead entry that a full segment has left in its leaf
// counts until the leaf is copied.
func (kind) Elements(env *offptr.Env, block offptr.Ptr[offptr.Block]) int64 {
	small, value, isLarge := leaves.Contents(env, block)
	if isLarge && itemIn(value).isEntry() {
		return 1
	}
	return int64(small)
}

func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	v := viewOf(e)
	return v.countsWith(v.countCurrent(v.callOn(reader)))
}

func (kind) Estimate(e object.Entry, _ *offptr.Guard) object.Counts {
	v := viewOf(e)
	size, _ := v.sum()
	return v.countsWith(int(size.Elements))
}

func (kind) Mover(e object.Entry) object.Mover { return new(viewOf(e)) }

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	v := viewOf(e)
	v.walkCurrent(v.callOn(reader), keyed.Key{}, func(k keyed.Key, it item) bool {
		out.Field("key", func(b []byte) ([]byte, error) { return v.AppendKeyJSON(b, k) })
		out.Time("expires", it.expiry.Load().instant())
		return out.Value(v.ValueType, it.payload)
	})
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	v := viewOf(e)
	v.maxBytes() // this verifies the bound
	v.index.Audit(a, reader, func(value []byte) {
		if it := itemIn(value); it.isClaim() {
			it.claim() // this verifies the claim
		}
	})
	v.auditHistory(a)
	return true
}

// linked is offptr.Hooks.Linked.
func (v *view) linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], isNew bool) bool {
	if leaves.KindOf(v.domain.Mem, block) == leaves.HistoryBlock {
		return v.root.history.Has(reader, block)
	}
	return v.index.Linked(reader, block, isNew)
}
