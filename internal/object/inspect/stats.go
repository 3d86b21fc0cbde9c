// Package inspect reads whole segments: every object of a known kind, whether or
// not it is open here, and without its Go types. It opens nothing and allocates
// nothing in the segment, so it disturbs no user.
package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
)

// Stats is what the command reports, and what the public Stats is made from. That type
// documents the fields that it shares. The lists are sorted as it says.
type Stats struct {
	Size        int64        `json:"size"`
	Committed   int64        `json:"committed"`
	Used        int64        `json:"used"`
	Loose       int64        `json:"loose"`
	Objects     []*Object    `json:"objects"`
	Peers       []*Peer      `json:"peers"`
	Subscribers []Subscriber `json:"subscribers,omitempty"`
	Holders     []Holder     `json:"holders,omitempty"` // by semaphore and PID

	peers   map[peer.ID]*Peer
	counted []*countedObject
	byGuard map[offptr.Ptr[offptr.Record]]*countedObject
}

// Object is the public ObjectStats, and some figures that only the command shows.
type Object struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	Key        string `json:"key,omitempty"`
	Type       string `json:"type"`
	Len        int    `json:"len"`
	Unacked    int    `json:"unacked"`
	Limit      int    `json:"limit"`
	Bytes      int64  `json:"bytes"`
	Added      int64  `json:"added"`
	SendClosed bool   `json:"send_closed"`
	Delayed    int    `json:"delayed"`
	MaxBytes   int64  `json:"max_bytes"`

	AutoRemove bool `json:"auto_remove,omitempty"` // the queue ends with the handle that made it

	// These are a cache's, as in its own Stats.
	Hits        int64 `json:"hits,omitempty"`
	Misses      int64 `json:"misses,omitempty"`
	Evictions   int64 `json:"evictions,omitempty"`
	Expirations int64 `json:"expirations,omitempty"`
}

type countedObject struct {
	Object
	lenIsLiveBlocks bool
	linkedBytes     int64 // by its tallies
}

// Peer converts to the public PeerStats.
type Peer struct {
	PID     int      `json:"pid"`
	Program string   `json:"program"`
	Self    bool     `json:"self"`
	Open    []string `json:"open"`
	Unacked int      `json:"unacked"`
	Bytes   int64    `json:"bytes"`
}

// Subscriber converts to the public SubscriberStats.
type Subscriber struct {
	Topic  string `json:"topic"`
	Name   string `json:"name"`
	Lag    int64  `json:"lag"`
	Active bool   `json:"active"`
}

// Holder is what one attachment holds of a semaphore.
type Holder struct {
	Semaphore string `json:"semaphore"`
	PID       int    `json:"pid"`
	Program   string `json:"program"`
	Permits   int    `json:"permits"`
}

// FullStats describes a segment and its objects.
func FullStats(a *object.Attachment) (*Stats, error) {
	return gather(a, func(s *Stats) error {
		err := s.addObjects(a.Directory, object.Kind.Count)
		if err == nil {
			s.addBlocks(a.Segment.Heap)
		}
		return err
	})
}

// SegmentStats leaves out the objects, which is quicker and works despite damage in them.
func SegmentStats(a *object.Attachment) (*Stats, error) {
	return gather(a, func(s *Stats) error {
		s.addBlocks(a.Segment.Heap)
		return nil
	})
}

// QuickStats looks at no block and walks no contents.
func QuickStats(a *object.Attachment) (*Stats, error) {
	return gather(a, func(s *Stats) error {
		err := s.addObjects(a.Directory, object.Kind.Estimate)
		s.Used, s.Loose = int64(a.Segment.Heap.UsedPages())*heap.PageSize, object.Unknown
		for _, o := range s.counted {
			o.Bytes += max(o.linkedBytes, 0)
		}
		return err
	})
}

func gather(a *object.Attachment, addContents func(*Stats) error) (*Stats, error) {
	s := a.Segment
	stats := &Stats{
		Size: int64(s.Mem.Size()), Objects: []*Object{}, Peers: []*Peer{},
		peers: map[peer.ID]*Peer{}, byGuard: map[offptr.Ptr[offptr.Record]]*countedObject{},
	}
	s.Gate.GiveWay()
	err := s.Do(func() (err error) {
		stats.Committed, err = s.Committed()
		if err != nil {
			return err
		}
		stats.addPeers(s.Peers, s.Heap.Owners())
		return addContents(stats)
	})
	stats.sort()
	return stats, err
}

func (s *Stats) sort() {
	slices.SortFunc(s.Objects, func(a, b *Object) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(s.Subscribers, func(a, b Subscriber) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(s.Holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(a.Semaphore, b.Semaphore), cmp.Compare(a.PID, b.PID), cmp.Compare(a.Permits, b.Permits))
	})
	for _, p := range s.Peers {
		slices.Sort(p.Open)
	}
}

// counter is object.Kind's Count or Estimate.
type counter func(object.Kind, object.Entry, *offptr.Guard) object.Counts

func (s *Stats) addPeers(peers *peer.Registry, pages map[peer.ID]int) {
	for _, info := range peers.List() {
		p := &Peer{
			PID: info.PID, Program: info.Program, Self: info.ID == peers.Self(),
			Open: []string{}, Bytes: int64(pages[info.ID]) * heap.PageSize,
		}
		s.peers[info.ID] = p
		s.Peers = append(s.Peers, p)
	}
}

func (s *Stats) addObjects(d *object.Directory, count counter) error {
	return d.Each(func(e object.Entry, reader *offptr.Guard) {
		err := fault.Try(func() { s.addObject(e, reader, count) })
		if damage, ok := errors.AsType[fault.Damage](err); ok {
			panic(fault.Damage(fmt.Sprintf("%s %q: %s", e.KindName(), e.Name(), string(damage))))
		}
	})
}

func (s *Stats) addObject(e object.Entry, reader *offptr.Guard, count counter) {
	env := e.Env()
	_, size := env.Heap.Lookup(e.At.Offset())
	o := &countedObject{Object: Object{Name: e.Name(), Kind: e.KindName(), Bytes: int64(size)}}
	s.Objects, s.counted = append(s.Objects, &o.Object), append(s.counted, o)
	linked, _ := e.Domain().Sum()
	o.linkedBytes = linked.Bytes

	openers := map[*Peer]bool{}
	for at, guard := range e.Domain().Guards.All(env.Mem) {
		_, size := env.Heap.Lookup(at.Offset())
		o.Bytes += int64(size)
		s.byGuard[at] = o
		if p := s.peers[guard.Owner()]; p != nil && !openers[p] {
			openers[p] = true
			p.Open = append(p.Open, o.Name)
		}
	}
	if kind := e.Kind(); kind != nil {
		o.describeTypes(e, kind)
		s.addCounts(o, count(kind, e, reader))
	}
}

func (o *Object) describeTypes(e object.Entry, kind object.Kind) {
	for i, t := range e.Types(kind) {
		if kind.Roles()[i] == object.Key {
			o.Key = t.String()
		} else {
			o.Type = t.String()
		}
	}
}

func (s *Stats) addCounts(o *countedObject, c object.Counts) {
	o.Len, o.Unacked, o.Limit, o.lenIsLiveBlocks = c.Len, c.Unacked, c.Limit, c.LenIsLiveBlocks
	o.Added, o.SendClosed, o.Delayed, o.MaxBytes = c.Added, c.SendClosed, c.Delayed, c.MaxBytes
	o.AutoRemove = c.AutoRemove
	o.Hits, o.Misses, o.Evictions, o.Expirations = c.Hits, c.Misses, c.Evictions, c.Expirations
	for id, n := range c.PermitsBy {
		if p := s.peers[id]; p != nil {
			s.Holders = append(s.Holders, Holder{o.Name, p.PID, p.Program, n})
		}
	}
	for _, sub := range c.Subscribers {
		s.Subscribers = append(s.Subscribers, Subscriber{o.Name, sub.Name, sub.Lag, s.peers[sub.Owner] != nil})
	}
	for id, n := range c.UnackedBy {
		if p := s.peers[id]; p != nil {
			p.Unacked += n
		}
	}
}

func (s *Stats) addBlocks(h *heap.Heap) {
	for b := range h.AllBlocks() {
		s.addBlock(b)
	}
}

func (s *Stats) addBlock(b heap.Block) {
	s.Used += int64(b.Size)
	if b.State == heap.LooseState {
		s.Loose += int64(b.Size)
		return
	}
	o := s.byGuard[offptr.GuardOf(b.State)]
	if o == nil {
		return
	}
	o.Bytes += int64(b.Size)
	if o.lenIsLiveBlocks && b.State.Status() == heap.Live {
		o.Len++
	}
}
