// Package object keeps the named objects of a segment: the directory that finds
// them, the handles that open them, and the background maintenance that recovers
// them. It knows a structure only as a Kind.
package object

import (
	"fmt"
	"sync"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Attachment is all that one peer has of a segment. Each part has a job of its own.
type Attachment struct {
	Segment     *segment.Segment
	Local       isync.Local
	Allocator   Allocator
	Directory   *Directory
	Maintenance Maintenance
	Compactor   Compactor
	Clock       shm.CoarseClock // each tick updates it

	env     offptr.Env
	objects openObjects
	shared  sync.Map // keyed by a nil pointer to the type: see Shared
}

// Attach takes over a segment that has just been created or opened, recovers what the
// dead have left in it, and starts its maintenance. It knows the kinds given.
func Attach(s *segment.Segment, kinds Kinds) *Attachment {
	a := AttachAlone(s, kinds)
	a.Maintenance.start()
	return a
}

// AttachAlone is Attach for a new segment that nobody else can see yet. Nothing runs in the
// background, so the segment changes only during the caller's calls.
func AttachAlone(s *segment.Segment, kinds Kinds) *Attachment {
	a := &Attachment{Segment: s}
	a.Local.Init(s)
	a.Clock.Update()
	a.env = offptr.Env{Mem: s.Mem, Heap: s.Heap, Peers: s.Peers, Alloc: a.Allocator.alloc}
	a.env.ReadOnly = offptr.NewGuardPool(s, &a.env, s.Geometry.ReadOnlyGuards, offptr.Hooks{})
	a.Directory = newDirectory(s, &a.env, kinds)
	a.env.Patroller = a.Directory
	a.Allocator = Allocator{segment: s, heap: s.Heap, calls: &a.Local.Calls, maintenance: &a.Maintenance, compactor: &a.Compactor}
	a.Compactor.attachment = a
	a.Maintenance.attachment, a.Maintenance.ticking = a, make(chan struct{}, 1)
	return a
}

// Env returns the segment's memory, heap and peers.
func (a *Attachment) Env() *offptr.Env { return &a.env }

// Close closes the open objects and ends the attachment. It waits for a tick, and not for calls.
func (a *Attachment) Close() error {
	a.Segment.Gate.Enter()
	defer a.Segment.Gate.Leave()
	a.Maintenance.abandonAll()
	handles, err := a.Maintenance.end()
	if err != nil {
		return err
	}
	for _, h := range handles {
		h.shutDown()
	}
	a.Local.Calls.Close()
	a.Maintenance.awaitLastTick()
	a.Segment.Linger()
	return nil
}

// KindOf returns the kind of the object with a name.
func (a *Attachment) KindOf(name string) (kind Kind, err error) {
	err = a.Directory.Use(Spec{Name: name}, func(e Entry) (err error) {
		kind, err = e.KnownKind()
		return err
	})
	if err != nil {
		return nil, a.WrapUnknown(name, err)
	}
	return kind, nil
}

// Remove removes the named object of a kind, and frees what it holds.
func (a *Attachment) Remove(kind Kind, name string) error {
	a.Segment.Gate.GiveWay()
	return a.Wrap(kind, name, a.Directory.use(&Spec{Name: name, Kind: kind}, func(g *offptr.Guard, e Entry) (bool, error) {
		g.IsThorough = true
		return a.Directory.remove(g, e)
	}))
}

// Shared returns the attachment's single T, which is zero at first. A structure keeps in its T what its handles on
// different objects have in common.
func Shared[T any](a *Attachment) *T {
	v, _ := a.shared.LoadOrStore((*T)(nil), new(T))
	return v.(*T)
}

// Wrap adds the names of the segment and an object to an error, unless callers compare it with ==.
func (a *Attachment) Wrap(kind Kind, name string, err error) error {
	if fault.IsBare(err) {
		return err
	}
	return a.Segment.Wrap(fmt.Errorf("%s %.300q: %w", kind.Name(), name, err))
}

// WrapUnknown is Wrap for an object whose kind is not known.
func (a *Attachment) WrapUnknown(name string, err error) error {
	return a.Segment.Wrap(fmt.Errorf("object %.300q: %w", name, err))
}
