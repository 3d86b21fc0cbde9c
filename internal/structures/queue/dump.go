package queue

import (
	"fmt"
	"math"
	"strconv"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/lease"
)

// Dump writes a line for each message, with its state and its history.
func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	v := viewOf(e)
	left := v.meter(reader).count(math.MaxInt).length // or a producer who is quicker than we are would keep us for ever
	if left == 0 {
		return
	}
	d := dumper{out: out, now: shm.Now(), peers: e.Env().Peers, holders: map[peer.ID]peer.Info{}}
	v.each(reader, func(m lease.Sighting) bool {
		left--
		d.describe(m)
		return out.Value(v.typ, m.Message) && left > 0
	})
}

// dumper writes the fields that precede a message's value.
type dumper struct {
	out     *object.JSONLines
	now     shm.Instant
	peers   *peer.Registry
	holders map[peer.ID]peer.Info // zero for the dead
}

func (d *dumper) describe(m lease.Sighting) {
	holder, isHeld := d.holderOf(m)
	if !isHeld && m.History&lease.IsDelivered != 0 { // as recovery will record it
		m.History, m.Due = m.History.AfterDeath(), 0
	}
	d.out.Number("attempts", uint64(m.History.Get(lease.Attempts)))
	switch {
	case isHeld:
		d.describeHeld(holder, m.DeliveredAt)
	case m.Due > d.now:
		d.out.Text("state", "delayed")
		d.out.Time("due", m.Due)
	default:
		d.out.Text("state", "ready")
	}
	d.out.Number("failures", uint64(m.History.Get(lease.Failures)))
	if lastError := m.LastError(); lastError != "" {
		d.out.Text("last_error", lastError)
	}
}

// holderOf reports false for a holder that has died, whether or not anybody has recovered the queue.
func (d *dumper) holderOf(m lease.Sighting) (_ peer.Info, isHeld bool) {
	if m.Holder == 0 {
		return peer.Info{}, false
	}
	if _, isKnown := d.holders[m.Holder]; !isKnown { // the holder may have attached since the last listing
		d.holders[m.Holder] = peer.Info{}
		for _, info := range d.peers.List() {
			d.holders[info.ID] = info
		}
	}
	holder := d.holders[m.Holder]
	return holder, holder.ID != 0
}

func (d *dumper) describeHeld(holder peer.Info, deliveredAt shm.Instant) {
	d.out.Text("state", "held")
	d.out.Field("holder", func(b []byte) ([]byte, error) {
		b = fmt.Appendf(b, `{"pid":%d,"program":`, holder.PID)
		return append(object.AppendText(b, holder.Program), '}'), nil
	})
	if deliveredAt != 0 {
		age := max(d.now.Sub(deliveredAt), 0)
		d.out.Field("age", func(b []byte) ([]byte, error) { return strconv.AppendFloat(b, age.Seconds(), 'f', 1, 64), nil })
	}
}
