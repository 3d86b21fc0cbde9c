// Package inspect reads whole segments: every object of a known kind, whether or
// not it is open here, and without its Go types. It opens nothing and allocates
// nothing in the segment, so it disturbs no user.
package inspect

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
)

// Stats is what the public Stats is made from. That type documents the fields.
type Stats struct {
	Size, Committed, Used, Loose int64
	Objects                      []*Object
	Peers                        []*Peer
	Subscribers                  []Subscriber
	Holders                      []Holder

	peers   map[peer.ID]*Peer
	counted []*countedObject
	byGuard map[offptr.Ptr[offptr.Record]]*countedObject
}

// Object converts to the public ObjectStats.
type Object struct {
	Name, Kind, Key, Type string
	Len, Unacked, Limit   int
	Bytes                 int64
	Added                 int64
	SendClosed            bool
	Delayed               int
	MaxBytes              int64
	AutoRemove            bool

	Hits, Misses, Evictions, Expirations int64
}

type countedObject struct {
	Object
	lenIsLiveBlocks bool
	linkedBytes     int64 // by its tallies
}

// Peer converts to the public PeerStats.
type Peer struct {
	PID     int
	Program string
	Self    bool
	Open    []string
	Unacked int
	Bytes   int64
}

// Subscriber converts to the public SubscriberStats.
type Subscriber struct {
	Topic, Name string
	Lag         int64
	Active      bool
}

// Holder converts to the public HolderStats.
type Holder struct {
	Semaphore string
	PID       int
	Program   string
	Permits   int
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
		Size:  int64(s.Mem.Size()),
		peers: map[peer.ID]*Peer{}, byGuard: map[offptr.Ptr[offptr.Record]]*countedObject{},
	}
	s.Gate.GiveWay()
	return stats, s.Do(func() (err error) {
		stats.Committed, err = s.Committed()
		if err != nil {
			return err
		}
		stats.addPeers(s.Peers, s.Heap.Owners())
		return addContents(stats)
	})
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
