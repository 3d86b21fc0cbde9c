package topic

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/structures/chunklog"
)

// Kind describes topics to the tools. Its Open returns a *Raw, and takes a retention as the limit.
// A limit of zero sets no retention.
var Kind object.Kind = kind{}

type kind struct{}

var _ object.Adoptable = kind{}

func (kind) ID() uint32                      { return 8 }
func (kind) Version() uint32                 { return 1 }
func (kind) Name() string                    { return "topic" }
func (kind) Roles() []object.Role            { return []object.Role{object.Element} }
func (kind) Mover(object.Entry) object.Mover { return nil }

func (kind) Hooks(e object.Entry) offptr.Hooks { return new(viewOf(e)).hooks() }

// Raw is a topic for callers without its Go type.
type Raw struct{ Topic }

func (kind) Open(a *object.Attachment, name string, opts object.Options) (object.Container, error) {
	r, o := new(Raw), Options{MustExist: opts.MustExist}
	if opts.Limit != 0 {
		o.Retention = new(int64(opts.Limit))
	}
	if err := r.findOrMake(a, name, opts.Types, o); err != nil {
		return nil, err
	}
	return r, nil
}

// HasSpareContext reports whether another call could begin now.
func (r *Raw) HasSpareContext() bool { return r.handle.Calls.HasSpare() }

// Publish refuses bytes that are not a message of the recorded type, since such bytes would look
// like damage to a subscriber.
func (r *Raw) Publish(message []byte) error {
	if err := r.typ.Verify(message); err != nil {
		return r.Wrap(err)
	}
	return r.Topic.Publish(message)
}

// Count reads only the two ends of the log, and the positions.
func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	v := viewOf(e)
	oldest, end, isClosed := v.kept(reader)
	counts := object.Counts{Len: int(end - oldest), Added: int64(end), SendClosed: isClosed, MaxBytes: int64(v.root.retention.Load())}
	v.positions.Walk(reader, v.positions.Start, chain.Key{}, func(n chain.Node) bool {
		p := v.positionOf(n)
		if owner := p.owner.Load(); owner != forgotten {
			name, lag := string(v.positions.Key(n).Bytes), int64(end-min(offptr.Read(reader, &p.next), end))
			counts.Subscribers = append(counts.Subscribers, object.Subscriber{Name: name, Lag: lag, Owner: owner})
		}
		return true
	}, nil)
	return counts
}

func (k kind) Estimate(e object.Entry, reader *offptr.Guard) object.Counts { return k.Count(e, reader) }

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	v := viewOf(e)
	oldest, end, _ := v.kept(reader) // without an end, a quick publisher would keep the dump going for ever
	var number uint64
	v.walk(reader, func(o *chunklog.OpenChunk, c chunklog.Cursor, h chunklog.Header) bool {
		if c == 0 {
			number = o.MessagesBefore.Load()
		}
		if number >= end || h.Phase() != chunklog.Published {
			return number < end
		}
		number++
		return number <= oldest || out.Value(v.typ, v.Messages(o, c, h, 1).All())
	})
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	v := viewOf(e)
	v.Audit(a, func(visit chunklog.Visitor) { v.walk(reader, checkingTotals(reader, visit)) })
	furthest := v.auditPositions(a, reader)
	if end, _ := v.end(reader, skipReserved); furthest > end {
		fault.Corrupt("it has a position at message %d, and only %d have been published", furthest, end)
	}
	return true
}

// checkingTotals adds to a visitor the check that each chunk's totals follow from its predecessor's
// totals.
func checkingTotals(reader *offptr.Guard, visit chunklog.Visitor) chunklog.Visitor {
	var expected totals
	var expectedIn uint64 // a serial number; the first chunk has number zero, and totals of zero
	return func(o *chunklog.OpenChunk, c chunklog.Cursor, h chunklog.Header) bool {
		if c == 0 && o.Serial.Load() == expectedIn && totalsBefore(o) != expected {
			fault.Corrupt("the chunk at %#x has the wrong totals", o.At)
		}
		if h == chunklog.SealHeader && o.Successor(reader).IsChunk() { // so each of its records is published or cancelled
			expected, expectedIn = totalsThrough(reader, o, skipReserved), o.Serial.Load()+1
		}
		return visit(o, c, h)
	}
}

// auditPositions accounts for the nodes of the named positions, and returns the highest message
// number that the topic has stored.
func (v *view) auditPositions(a *object.Audit, reader *offptr.Guard) (furthest uint64) {
	furthest = v.root.cleared.Load()
	noteLinked := func(n chain.Node) { a.NoteLinked(n.At.Block(), v.positions.Size(n)) }
	v.positions.Walk(reader, v.positions.Start, chain.Key{}, func(n chain.Node) bool {
		noteLinked(n)
		if k := v.positions.Key(n); k.Order != keyOf(k.Bytes).Order {
			fault.Corrupt("the name at %#x does not match its hash", n.At)
		}
		furthest = max(furthest, offptr.Read(reader, &v.positionOf(n).next))
		return true
	}, noteLinked)
	return furthest
}
