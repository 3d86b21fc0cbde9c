package names

import (
	"fmt"

	"github.com/casement/casement/internal/chain"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/shm"
)

// Kind says what an object is (low half), and which version of that (high half).
type Kind uint64

// The kinds that this release knows. Others are left alone.
const (
	Value Kind = 1<<32 + iota + 1
	Domain
	Queue
	List
	Map
)

func (k Kind) String() string {
	if i := int(uint32(k)) - 1; i >= 0 && i <= int(Map-Value) {
		return [...]string{"value", "domain", "queue", "list", "map"}[i]
	}
	return fmt.Sprintf("object of kind %d", uint32(k))
}

// Accept returns an error unless an object recorded as kind found is a k.
func (k Kind) Accept(found Kind) error {
	switch {
	case uint32(k) != uint32(found):
		return fmt.Errorf("%w: that name belongs to a %s", fault.ErrTypeMismatch, found)
	case k != found:
		return fmt.Errorf("%w: it has version %d, and this release knows version %d", fault.ErrVersion, found>>32, k>>32)
	}
	return nil
}

// header begins the value of a node. The layout follows, and from the next cache
// line the body. All but state and guards is fixed before the node is linked.
type header struct {
	state      shm.Counter // the number of openings, or removed
	kind       shm.Word[Kind]
	layoutSize shm.Word[shm.Offset]
	bodySize   shm.Word[shm.Offset]
	guards     hazard.Shared
}

const removed = ^uint64(0)

// Entry is an object that the caller keeps from being freed.
type Entry struct {
	At       shm.Offset
	dir      *Directory
	header   *header
	headerAt shm.Offset
}

// Entry returns the object whose node is at an offset.
func (d *Directory) Entry(at shm.Offset) Entry {
	headerAt, _ := d.chain.Extent(d.chain.Node(at))
	shm.RaceAcquire(at)
	return Entry{at, d, shm.At[header](d.Mem, headerAt), headerAt}
}

func (e Entry) removed() bool { return e.header.state.Load() == removed }

// Name returns the object's name.
func (e Entry) Name() string {
	name := e.dir.chain.Key(e.dir.chain.Node(e.At)).Bytes
	if len(name) > MaxName {
		fault.Corrupt("the name at %#x is too long", e.At)
	}
	return string(name)
}

// Kind returns the object's kind.
func (e Entry) Kind() Kind { return e.header.kind.Load() }

// Layout returns the recorded description of the object's types, in place.
func (e Entry) Layout() []byte {
	at := e.headerAt + shm.SizeOf[header]()
	layout := e.dir.Mem.Bytes(at, e.header.layoutSize.Load())
	e.dir.Heap.Require(e.At, at-e.At+shm.Offset(len(layout)))
	return layout
}

// Body returns the offset of the body, which must have at least size bytes.
func (e Entry) Body(size shm.Offset) shm.Offset {
	at := e.At + shm.Align(e.headerAt-e.At+shm.SizeOf[header]()+e.header.layoutSize.Load(), shm.CacheLine)
	if _, room := e.dir.chain.Extent(e.dir.chain.Node(e.At)); e.BodySize() < size || at+size > e.headerAt+room {
		fault.Corrupt("the object at %#x is too small for its kind", e.At)
	}
	e.dir.Mem.Part(at, size)
	return at
}

// BodySize returns the recorded size of the body.
func (e Entry) BodySize() shm.Offset { return e.header.bodySize.Load() }

// Domain returns a view of the object's guards, with no hooks yet.
func (e Entry) Domain() *hazard.Domain {
	return &hazard.Domain{Env: e.dir.Env, Shared: &e.header.guards}
}

// Register completes an opening by a peer that owns one of the object's guards.
// It reports false if the object has been removed.
func (e Entry) Register() bool {
	for {
		state := e.header.state.Load()
		if state == removed || e.header.state.CompareAndSwap(state, state+1) {
			return state != removed
		}
	}
}

// Hold protects, in g's Pin slot, an object that the caller has open.
func (e Entry) Hold(g *hazard.Guard) { g.Set(chain.Pin, e.At) }
