package object

// The directory is a fixed array of chains, in which each node holds one whole object.
//
// Creation takes effect when the finished node is linked. Removal takes effect at
// the CAS that sets the entry's state to removed.
//
// Invariant: no live peer has a removed object open. An opener takes one of the object's guards and then adds one to
// the state by CAS. A remover reads the state, finds no guard with a live owner, and only then swaps that state. So
// either the remover sees the opener, or the opener sees the remover.
//
// A remover that dies after its CAS has the entry in its target slot, and whoever
// adopts the guard, or next looks up the name, deletes the node. The object's
// memory is freed just before the node is, when nobody can be looking at it.

import (
	"fmt"
	"io/fs"
	"sync"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// MaxName is the most bytes in the name of an object.
const MaxName = 255

var errInUse = fmt.Errorf("%w: a live process has it open", fault.ErrBusy)

// Directory is one attachment's view of the names. Its blocks are the entries, and the
// guards of the objects.
type Directory struct {
	env     *offptr.Env
	gate    *segment.Gate
	guards  *offptr.GuardPool
	kinds   Kinds
	chain   chain.Chain
	buckets []chain.Link
	patrols *patrolCounts
	types   typeCache

	// eachMu lets one goroutine list the objects at a time. Listing takes two read-only guards, and if many goroutines
	// had one guard each, none could get its second.
	eachMu sync.Mutex
}

func newDirectory(s *segment.Segment, env *offptr.Env, kinds Kinds) *Directory {
	d := &Directory{env: env, gate: &s.Gate, kinds: kinds}
	d.buckets = shm.Array[chain.Link](s.Mem, s.Geometry.BucketsAt, s.Geometry.Buckets)
	d.patrols = shm.At[patrolCounts](s.Mem, segment.PatrolsAt)
	d.chain = chain.Chain{Mem: s.Mem, Heap: s.Heap, Zone: heap.PreferLow, Start: d.bucket}
	hooks := offptr.Hooks{Linked: d.linked, Adopted: d.finishRemoval, Finalize: d.tearDown}
	d.guards = offptr.NewGuardPool(s, env, s.Geometry.DirectoryGuards, hooks)
	return d
}

// keyOf returns a name's key. The order is odd, for objectOfGuard. The bytes are only to be read.
func keyOf(name string) chain.Key {
	return chain.Key{Order: xxhash.Sum64String(name) | 1, Bytes: unsafe.Slice(unsafe.StringData(name), len(name))}
}

func (d *Directory) bucket(order uint64) *chain.Link {
	return &d.buckets[order>>1%uint64(len(d.buckets))]
}

// objectOfGuard tells the directory's two sorts of block apart. For an object's guard it returns the object's entry,
// whose offset is even. In the same word an entry has its order, which is odd, so for an entry it returns nil.
func (d *Directory) objectOfGuard(block offptr.Ptr[offptr.Block]) offptr.Ptr[chain.Header] {
	if object := offptr.Ptr[offptr.Record](block).Deref(d.env.Mem).Object(); object%2 == 0 {
		return offptr.Ptr[chain.Header](object)
	}
	return 0
}

// linked is offptr.Hooks.Linked.
func (d *Directory) linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], _ bool) bool {
	object := d.objectOfGuard(block)
	if object == 0 {
		return d.chain.Linked(reader, offptr.Ptr[chain.Header](block))
	}
	for guard := range d.entry(object).header.guards.All(d.env.Mem) {
		if guard.Block() == block {
			return true
		}
	}
	return false
}

// finishRemoval is offptr.Hooks.Adopted.
func (d *Directory) finishRemoval(g *offptr.Guard) {
	target := offptr.Ptr[chain.Header](g.Hazard(chain.TargetSlot))
	if target != 0 && d.entry(target).isRemoved() {
		d.find(g, d.entry(target).Name())
		d.chain.UnlinkTarget(g)
	}
}

// place returns the place of a name, first deleting any removed entry that is there.
func (d *Directory) place(g *offptr.Guard, k chain.Key) chain.Place {
	for {
		p := d.chain.Find(g, d.bucket(k.Order), k)
		if !p.Found || !d.entry(p.At).isRemoved() {
			return p
		}
		d.chain.Delete(g, p)
	}
}

// find returns the named object, protected in g's target slot.
func (d *Directory) find(g *offptr.Guard, name string) (Entry, bool) {
	p := d.place(g, keyOf(name))
	if !p.Found {
		return Entry{}, false
	}
	g.CopyHazard(chain.TargetSlot, p.At.Block())
	return d.entry(p.At), true
}

// Use finds or makes an object, and runs f while it cannot be freed.
func (d *Directory) Use(spec Spec, f func(Entry) error) error {
	d.gate.GiveWay()
	return d.use(&spec, func(_ *offptr.Guard, e Entry) (bool, error) { return true, f(e) })
}

// use is Use in which f also gets the directory's guard that protects the entry. If f
// reports false, the object has been removed, and use starts again.
func (d *Directory) use(spec *Spec, f func(*offptr.Guard, Entry) (done bool, err error)) error {
	if err := spec.valid(); err != nil {
		return err
	}
	return d.guards.With(func(g *offptr.Guard) error {
		for {
			e, err := d.findOrCreate(g, spec)
			if err != nil {
				return err
			}
			if done, err := f(g, e); done || err != nil {
				return err
			}
		}
	})
}

func (d *Directory) findOrCreate(g *offptr.Guard, spec *Spec) (Entry, error) {
	spec.made = 0
	for {
		if e, found := d.find(g, spec.Name); found {
			return e, spec.accept(e)
		}
		if spec.MustExist || spec.Types == nil {
			return Entry{}, fs.ErrNotExist
		}
		if err := d.create(g, spec); err != nil {
			return Entry{}, err
		}
	}
}

// create adds an object, unless another object of that name gets there first.
func (d *Directory) create(g *offptr.Guard, spec *Spec) error {
	k := keyOf(spec.Name)
	n, err := d.build(g, k, spec)
	if err != nil {
		return err
	}
	shm.RaceRelease(n.At.Offset())
	for {
		p := d.place(g, k)
		if p.Found {
			break
		}
		if d.chain.Put(g, p, n) {
			spec.made = n.At
			break
		}
	}
	g.Discard()
	return nil
}

// build allocates and fills in an entry that nobody else can see yet.
func (d *Directory) build(g *offptr.Guard, k chain.Key, spec *Spec) (chain.Node, error) {
	types := marshalTypes(spec.Types)
	beforeHeader := chain.BeforeValue(shm.Size(len(k.Bytes)))
	beforeBody := shm.Align(beforeHeader+shm.SizeOf[entryHeader]()+shm.Size(len(types)), shm.CacheLine)
	size := beforeBody + shm.Align(max(spec.BodySize, 1), shm.CacheLine)
	n, err := d.chain.New(g, k, size-beforeHeader)
	if err != nil {
		return n, err
	}
	shm.Clear(d.chain.Value(n))
	e := d.entry(n.At)
	e.header.tag.StoreRelease(TagOf(spec.Kind))
	e.header.typesSize.StoreRelease(shm.Size(len(types)))
	e.header.bodySize.StoreRelease(spec.BodySize)
	shm.Copy(e.descriptors(), types)
	if spec.Ephemeral != nil {
		e.makeEphemeral(spec.Ephemeral)
	}
	if spec.Init != nil {
		err = spec.Init(e)
	}
	return n, err
}

// remove removes an object that g has found. It reports false if another call removed it first.
func (d *Directory) remove(g *offptr.Guard, e Entry) (bool, error) {
	for {
		state := e.header.state.Load()
		if state == removed {
			return false, nil
		}
		for _, guard := range e.header.guards.All(d.env.Mem) {
			if owner := guard.Opener(); owner != 0 && d.env.Peers.Alive(owner) {
				return false, errInUse
			}
		}
		if e.header.state.CompareAndSwap(state, removed) {
			d.place(g, keyOf(e.Name()))
			return true, nil
		}
	}
}

// Each calls visit for each object, with a read-only guard to read it by.
func (d *Directory) Each(visit func(e Entry, reader *offptr.Guard)) error {
	return d.each(visit, func(Entry) {})
}

// each is Each that also tells of the entries that are removed but still linked.
func (d *Directory) each(visit func(Entry, *offptr.Guard), visitRemoved func(Entry)) error {
	d.eachMu.Lock()
	defer d.eachMu.Unlock()
	return d.env.ReadOnly.With(func(lister *offptr.Guard) error {
		return d.env.ReadOnly.With(func(reader *offptr.Guard) error {
			for i := range d.buckets {
				if bucket := &d.buckets[i]; bucket.Load() != 0 {
					d.eachIn(bucket, lister, func(e Entry) { visit(e, reader) }, visitRemoved)
				}
			}
			return nil
		})
	})
}

func (d *Directory) eachIn(bucket *chain.Link, lister *offptr.Guard, visit, visitRemoved func(Entry)) {
	d.chain.Walk(lister, func(uint64) *chain.Link { return bucket }, chain.Key{}, func(n chain.Node) bool {
		e, order := d.entry(n.At), d.chain.Key(n).Order
		switch {
		case order != keyOf(e.Name()).Order || d.bucket(order) != bucket:
			fault.Corrupt("the name %q at %#x does not match its hash", e.Name(), n.At)
		case e.isRemoved():
			visitRemoved(e)
		default:
			visit(e)
		}
		return true
	}, func(n chain.Node) { visitRemoved(d.entry(n.At)) })
}
