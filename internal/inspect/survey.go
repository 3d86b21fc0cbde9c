package inspect

import (
	"fmt"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/fifo"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/table"
)

// Survey is what segment.Stats is made from. That package documents the fields.
type Survey struct {
	Size, Committed, Used, Loose int64
	Objects                      []*Object
	Peers                        []*Peer

	peers   map[peer.ID]*Peer
	byGuard map[shm.Offset]*Object
}

// Object converts to segment.ObjectStats.
type Object struct {
	Name, Kind, Key, Type string
	Len, Unacked, Limit   int
	Bytes                 int64
}

// Peer converts to segment.PeerStats.
type Peer struct {
	PID     int
	Program string
	Self    bool
	Open    []string
	Unacked int
	Bytes   int64
}

// Take surveys a segment and its objects.
func Take(s *core.Segment) (*Survey, error) { return take(s, true) }

// Glance is Take without the objects, which is quicker and works despite damage in them.
func Glance(s *core.Segment) (*Survey, error) { return take(s, false) }

func take(s *core.Segment, objects bool) (*Survey, error) {
	v := &Survey{Size: int64(s.Mem().Size()), peers: map[peer.ID]*Peer{}, byGuard: map[shm.Offset]*Object{}}
	return v, s.Do(func() (err error) {
		env := s.Env()
		if v.Committed, err = s.Committed(); err != nil {
			return err
		}
		pages := env.Heap.Holders()
		for _, p := range env.Peers.List() {
			v.peers[p.ID] = &Peer{p.PID, p.Program, p.ID == s.Self(), []string{}, 0, int64(pages[p.ID]) * heap.PageSize}
			v.Peers = append(v.Peers, v.peers[p.ID])
		}
		if objects {
			if err := s.Each(func(e names.Entry, eye *hazard.Guard) {
				if err := fault.Try(func() { v.add(e, eye) }); err != nil {
					panic(fault.Damage(fmt.Sprintf("%s %q: %s", e.Kind(), e.Name(), string(err.(fault.Damage))))) //nolint:errorlint // Try returns no other
				}
			}); err != nil {
				return err
			}
		}
		for b := range env.Heap.Blocks(0, heap.AllPages) {
			v.count(b)
		}
		return nil
	})
}

func (v *Survey) count(b heap.Block) {
	v.Used += int64(b.Size)
	if b.State == heap.User {
		v.Loose += int64(b.Size)
	} else if o := v.byGuard[b.State.Guard()]; o != nil {
		if o.Bytes += int64(b.Size); o.Kind == names.Domain.String() && b.State.Kind() == heap.Live {
			o.Len++
		}
	}
}

func (v *Survey) add(e names.Entry, eye *hazard.Guard) {
	d := e.Domain()
	_, size := d.Heap.Lookup(e.At)
	o := &Object{Name: e.Name(), Kind: e.Kind().String(), Bytes: int64(size)}
	v.Objects = append(v.Objects, o)
	openers := map[*Peer]bool{nil: true}
	for at, guard := range d.Shared.Records(d.Mem) {
		_, size := d.Heap.Lookup(at)
		v.byGuard[at], o.Bytes = o, o.Bytes+int64(size)
		if p := v.peers[guard.Owner()]; !openers[p] {
			openers[p], p.Open = true, append(p.Open, o.Name)
		}
	}
	switch e.Kind() {
	case names.Queue:
		q := fifo.ViewOf(e)
		o.Type, o.Limit = core.Types(e)[0].String(), q.Limit()
		o.Len, o.Unacked = q.Len(eye)
		for id, n := range q.Holders() {
			if p := v.peers[id]; p != nil {
				p.Unacked += n
			}
		}
	case names.List, names.Map:
		var t table.View
		t.Bind(e)
		types := core.Types(e)
		o.Key, o.Type, o.Len = types[0].String(), types[1].String(), t.Len(eye)
	case names.Value:
		o.Type, o.Len = core.Types(e)[0].String(), 1
	case names.Domain:
		o.Type = core.Types(e)[0].String()
	}
}
