package cache

import (
	"math"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
)

// Kind describes caches to the tools. Its Open returns a *Raw, and takes maxBytes as the limit.
var Kind object.Kind = kind{}

type kind struct{}

var _ offptr.Tallier = kind{}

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

func maxBytesOf(r *root) int64 {
	maxBytes := r.maxBytes.Load()
	if maxBytes < leastMaxBytes || maxBytes > math.MaxInt64 {
		fault.Corrupt("its bound is %d bytes", maxBytes)
	}
	return int64(maxBytes)
}

// IsElement is true of entries, and not of claims and pages.
func (kind) IsElement(env *offptr.Env, block offptr.Ptr[offptr.Block]) bool {
	if hashmap.IsPage(env.Mem, block) {
		return false
	}
	c := chain.Chain{Mem: env.Mem, Heap: env.Heap}
	return nodeOf(&c, c.Node(offptr.Ptr[chain.Header](block))).isEntry()
}

func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	v := viewOf(e)
	return object.Counts{Len: v.countCurrent(reader), Limit: int(v.maxBytes)}
}

func (kind) Estimate(e object.Entry, _ *offptr.Guard) object.Counts {
	v := viewOf(e)
	size, _ := v.sum()
	return object.Counts{Len: int(size.Elements), Limit: int(v.maxBytes)}
}

func (kind) Mover(e object.Entry) object.Mover { return viewOf(e).index.Mover() }

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	v := viewOf(e)
	v.walkCurrent(reader, keyed.Key{}, func(k keyed.Key, n node) bool {
		out.Field("key", func(b []byte) ([]byte, error) { return v.AppendKeyJSON(b, k) })
		out.Field("expires", n.expiry.Load().appendJSON)
		return out.Value(v.ValueType, n.payload)
	})
}

func (e expiry) appendJSON(b []byte) ([]byte, error) {
	if e == never {
		return append(b, "null"...), nil
	}
	return time.Unix(0, int64(e.instant())).UTC().AppendFormat(b, `"`+time.RFC3339Nano+`"`), nil
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	v := viewOf(e)
	v.index.Audit(a, reader, func(block chain.Node) {
		if n := nodeOf(&v.Chain, block); n.isClaim() {
			v.claimantIsGone(n) // which verifies the claim
		}
	})
	v.root.history.Audit(v.Chain.Mem, a)
	return true
}
