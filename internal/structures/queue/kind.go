package queue

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/structures/chunklog"
)

// Kind describes queues to the tools. Its Open returns a *Raw.
var Kind object.Kind = kind{}

type kind struct{}

func (kind) ID() uint32           { return 3 }
func (kind) Version() uint32      { return 1 }
func (kind) Name() string         { return "queue" }
func (kind) Roles() []object.Role { return []object.Role{object.Element} }

func (kind) Open(a *object.Attachment, name string, opts object.Options) (object.Container, error) {
	r, err := OpenRaw(a, name, opts)
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	v := viewOf(e)
	v.Audit(a, func(visit chunklog.Visitor) { v.walk(reader, visit) })
	v.auditLeases(a)
	return true
}

func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	v := viewOf(e)
	return v.report(v.count(reader))
}

func (kind) Estimate(e object.Entry, reader *offptr.Guard) object.Counts {
	v := viewOf(e)
	return v.report(v.estimate(reader))
}

func (v *view) report(s sample) object.Counts {
	counts := object.Counts{
		Len: s.length, Unacked: s.unacked, Limit: v.recordedLimit(),
		Added: int64(s.end), SendClosed: s.isClosed,
	}
	if s.unacked == object.Unknown {
		return counts
	}
	counts.UnackedBy = map[peer.ID]int{}
	for _, l := range v.leases {
		if l.state.Load().phase() == held {
			counts.UnackedBy[l.owner.Load()]++
		}
	}
	return counts
}

func (kind) Mover(object.Entry) object.Mover { return nil }

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	v := viewOf(e)
	left := v.count(reader).length // or a producer who is quicker than we are would keep us for ever
	if left == 0 {
		return
	}
	v.each(reader, func(message []byte, attempts int) bool {
		left--
		out.Number("attempts", uint64(attempts))
		return out.Value(v.typ, message) && left > 0
	})
}
