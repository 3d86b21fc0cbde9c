package object

import (
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// entryHeader begins the value of a directory's node:
//
//	| chain.Header | name | entryHeader | types | padding to a cache line | body |
//
// The creator writes it all before linking the node. Then only state and guards change.
type entryHeader struct {
	state     shm.Word[entryState] // openers and the remover change it by CAS
	tag       shm.Word[Tag]
	typesSize shm.Word[shm.Size]
	bodySize  shm.Word[shm.Size]
	guards    offptr.GuardList
}

// entryState is how often an object has been opened, or else the constant removed.
type entryState uint64

const removed = ^entryState(0)

// Entry is an object that the caller keeps from being freed.
type Entry struct {
	At       offptr.Ptr[chain.Header]
	dir      *Directory
	header   *entryHeader
	headerAt shm.Offset
}

func (d *Directory) entry(node offptr.Ptr[chain.Header]) Entry {
	headerAt, _ := d.chain.ValueExtent(d.chain.Node(node))
	shm.RaceAcquire(node.Offset())
	return Entry{node, d, shm.At[entryHeader](d.env.Mem, headerAt), headerAt}
}

func (e Entry) node() chain.Node { return e.dir.chain.Node(e.At) }
func (e Entry) isRemoved() bool  { return e.header.state.Load() == removed }
func (e Entry) tag() Tag         { return e.header.tag.Load() }

// Env returns the segment's memory, heap and peers.
func (e Entry) Env() *offptr.Env { return e.dir.env }

// Name returns the object's name.
func (e Entry) Name() string {
	name := e.dir.chain.Key(e.node()).Bytes
	if len(name) > MaxName {
		fault.Corrupt("the name at %#x is too long", e.At)
	}
	return string(name)
}

// Kind returns the object's kind, or nil if this release does not know that kind or version.
func (e Entry) Kind() Kind { return e.dir.kinds.Find(e.tag()) }

// KindName names the object's kind, known or not.
func (e Entry) KindName() string { return e.dir.kinds.name(e.tag()) }

// KnownKind is Kind that returns an error in place of nil.
func (e Entry) KnownKind() (Kind, error) {
	kind := e.Kind()
	if kind == nil {
		return nil, fmt.Errorf("%w: a later release made this %s", fault.ErrVersion, e.KindName())
	}
	return kind, nil
}

// requireKind returns an error unless the object is of kind k.
func (e Entry) requireKind(k Kind) error {
	switch found := e.tag(); {
	case found.id() != k.ID():
		return fmt.Errorf("%w: that name belongs to a %s", fault.ErrTypeMismatch, e.KindName())
	case found != TagOf(k):
		return fmt.Errorf("%w: it has version %d, and this release knows version %d", fault.ErrVersion, found.version(), k.Version())
	}
	return nil
}

func (e Entry) typesAt() shm.Offset { return e.headerAt.Plus(shm.SizeOf[entryHeader]()) }

// descriptors returns the record of the object's types, in place.
func (e Entry) descriptors() []byte {
	size := e.header.typesSize.Load()
	b := e.Env().Mem.Bytes(e.typesAt(), size)
	e.Env().Heap.RequireSize(e.At.Offset(), e.typesAt().Minus(e.At.Offset())+size)
	return b
}

// Types returns the recorded types of an object of kind k, one for each of k's roles. The caller must not change the slice.
func (e Entry) Types(k Kind) []*layout.Type {
	return e.dir.types.parse(e.descriptors(), len(k.Roles()))
}

// requireTypes returns an error that names the first difference from the recorded types.
func (e Entry) requireTypes(k Kind, wanted []*layout.Type) error {
	for i, recorded := range e.Types(k) {
		if diff := e.dir.types.diff(wanted[i], recorded); diff != "" {
			return fmt.Errorf("%w: %s%s", fault.ErrTypeMismatch, k.Roles()[i].prefix(), diff)
		}
	}
	return nil
}

// Body returns the place of the body, which must have at least size bytes.
func (e Entry) Body(size shm.Size) shm.Offset {
	start := e.At.Offset()
	beforeBody := shm.Align(e.typesAt().Minus(start)+e.header.typesSize.Load(), shm.CacheLine)
	if beforeBody+size > e.dir.chain.Size(e.node()) || e.header.bodySize.Load() < size {
		fault.Corrupt("the object at %#x is too small for its kind", e.At)
	}
	e.Env().Mem.Part(start.Plus(beforeBody), size)
	return start.Plus(beforeBody)
}

// BodyOf returns a pointer to the body of an object, which is a T.
func BodyOf[T any](e Entry) offptr.Ptr[T] { return offptr.Ptr[T](e.Body(shm.SizeOf[T]())) }

// size returns how many bytes of its block the entry uses.
func (e Entry) size() shm.Size {
	bodySize := e.header.bodySize.Load()
	return e.Body(bodySize).Plus(bodySize).Minus(e.At.Offset())
}

// Domain returns a view of the object's guards, with no hooks yet.
func (e Entry) Domain() *offptr.Domain {
	counter, _ := e.Kind().(offptr.ElementCounter)
	return &offptr.Domain{Env: e.dir.env, Guards: &e.header.guards, Counter: counter}
}

// takeGuard returns one of the object's guards, and makes a new guard if none is free. The directory's
// guard must protect the entry.
func (e Entry) takeGuard(d *offptr.Domain, directoryGuard *offptr.Guard, zone heap.Zone, effort offptr.Effort) (*offptr.Guard, error) {
	for {
		if g := d.Take(); g != nil {
			return g, nil
		}
		if err := d.AddGuard(directoryGuard, e.At.Block(), zone, effort); err != nil {
			return nil, err
		}
	}
}

// register completes an opening by a peer that owns one of the object's guards.
// It reports false if the object has been removed.
func (e Entry) register() bool {
	for {
		state := e.header.state.Load()
		if state == removed {
			return false
		}
		if e.header.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}
