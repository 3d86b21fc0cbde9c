// Package core is an attachment to a segment: it joins the file, the peers, the
// heap and the directory, and keeps the mapping for as long as a call needs it.
package core

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/chain"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/lane"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Segment is one attachment. Package segment's type has the same fields and none
// of these methods.
type Segment struct {
	env      hazard.Env
	unmapped atomic.Bool
	pins     lane.Pool[heap.Cache]

	name     string
	file     *sys.File
	header   header
	geometry geometry
	dir      *names.Directory
	eyes     hazard.Domain

	life    context.Context // ends at Close
	end     context.CancelFunc
	refs    atomic.Int64 // the pins, each open object and each slow call hold one
	gates   gates
	walking sync.Mutex // the directory

	upkeep  sync.Mutex // held while tending, and guards the rest
	objects []*object
	next    int    // where in objects the next tick goes on
	deaths  uint64 // the death count when we last recovered
}

func attach(name string, file *sys.File, mem shm.Memory, h header, format bool) (_ *Segment, err error) {
	s := &Segment{name: name, file: file, header: h, geometry: lay(h.Size)}
	defer func() {
		if err != nil {
			_ = sys.Unmap(mem) // to the others, a death
		}
	}()
	defer fault.Catch(&err)
	g, r := &s.geometry, shm.At[root](mem, 0)
	peers, inherited, err := peer.Join(&r.peers, shm.Array[peer.Slot](mem, g.slotsAt, g.slots), file)
	if err != nil {
		return nil, err
	}
	s.env = hazard.Env{
		Mem: mem, Peers: peers, Eyes: &r.eyes, Alloc: s.Alloc,
		Heap: heap.Attach(mem, &r.heap, heap.Lay(g.heapAt, mem.Size()), file, peers),
	}
	s.dir = names.Attach(&s.env, &r.writers, shm.Array[chain.Link](mem, g.bucketsAt, g.buckets))
	s.eyes = hazard.Domain{Env: &s.env, Shared: &r.eyes}
	s.eyes.Linked = func(*hazard.Guard, shm.Offset, bool) bool { return true } // an eye links nothing
	s.refs.Store(1)
	s.pins.Init(heap.Cache{}, func() (heap.Cache, error) { return heap.Cache{}, nil }, s.finish)
	s.life, s.end = context.WithCancel(context.Background())
	if format {
		if err := s.env.Heap.Format(); err != nil {
			return nil, fmt.Errorf("committing the reserve: %w", err)
		}
	} else {
		s.env.Heap.ClearUp(inherited)
		z := thorough
		if peers.Peak() > 64 { // a patrol by each newcomer would take time in the cube of their number
			z = routine
		}
		_ = s.tend(z) // damage in one object must not keep the others, or Check, out of reach
	}
	if !shm.Simulated {
		go s.tick()
	}
	return s, nil
}

// Pin keeps the segment mapped during a short call, and lends it a heap cache.
type Pin = lane.Lane[heap.Cache]

// Enter returns a pin, or fault.ErrClosed.
func (s *Segment) Enter() (*Pin, error) { return s.pins.Acquire() }

// TryEnter is the inlined half of Enter: it returns a pin if one is at hand, else nil.
func (s *Segment) TryEnter() *Pin { return s.pins.Try() }

// Leave gives a pin back.
func (s *Segment) Leave(p *Pin) { p.Release() }

// Retain keeps the segment mapped until Release, unless it is closed already.
func (s *Segment) Retain() bool {
	for {
		n := s.refs.Load()
		if n == 0 || s.life.Err() != nil {
			return false
		}
		if s.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release undoes Retain. The last one out leaves the peers and unmaps.
func (s *Segment) Release() {
	if s.refs.Add(-1) == 0 {
		s.env.Peers.Leave()
		s.unmapped.Store(true)
		_ = sys.Unmap(s.env.Mem)
		_ = s.file.Close()
	}
}

// Do runs f with the segment mapped, and turns damage into an error.
func (s *Segment) Do(f func() error) (err error) {
	if !s.Retain() {
		return fault.ErrClosed
	}
	defer s.Release()
	defer fault.Catch(&err)
	return f()
}

// Close closes the open objects and ends the attachment, without waiting for calls.
func (s *Segment) Close() error {
	s.upkeep.Lock()
	closed, objects := s.life.Err() != nil, s.objects
	s.end()
	s.objects = nil
	s.upkeep.Unlock()
	if closed {
		return fault.ErrClosed
	}
	for _, o := range objects {
		o.shut()
	}
	s.pins.Close()
	return nil
}

func (s *Segment) finish(pins []*Pin) {
	defer s.Release()
	for _, p := range pins {
		_ = fault.Try(func() { s.env.Heap.Flush(&p.V) })
	}
}

// Mem returns the mapping. It is valid under a pin or a reference.
func (s *Segment) Mem() shm.Memory { return s.env.Mem }

// Unmapped reports whether addresses in the segment have become invalid.
func (s *Segment) Unmapped() bool { return s.unmapped.Load() }

// Env returns the heap and the peers. They are valid under a pin or a reference.
func (s *Segment) Env() *hazard.Env { return &s.env }

// Self returns this attachment's id.
func (s *Segment) Self() peer.ID { return s.env.Peers.Self() }

// Alive asks the kernel whether an attachment still exists. The caller holds a
// pin or a reference.
func (s *Segment) Alive(id peer.ID) bool { return s.env.Peers.Alive(id) }

// Deaths returns a number that changes after each death.
func (s *Segment) Deaths() uint64 { return s.env.Peers.Deaths() }

// Symmetric reports whether the mapping is at the address agreed at creation.
func (s *Segment) Symmetric() bool { return uint64(uintptr(s.env.Mem.Base())) == s.header.Address }

// File returns a new descriptor for the segment.
func (s *Segment) File() (f *os.File, err error) {
	err = s.Do(func() error {
		f, err = s.file.Share(s.name)
		return err
	})
	return f, err
}

// Committed returns how many bytes of storage the file takes.
func (s *Segment) Committed() (int64, error) {
	_, committed, err := s.file.Size()
	return committed, err
}
