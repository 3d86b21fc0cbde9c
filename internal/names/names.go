// Package names is the directory of a segment's objects: a fixed array of chains,
// in which each node holds one whole object.
//
// Creation takes effect when the finished node is linked. Removal takes effect at
// the CAS that sets the entry's state to removed.
//
// Invariant: no live peer has a removed object open. An opener takes one of the
// object's guards and then bumps the state by CAS; a remover reads the state,
// finds no guard with a live owner, and only then swaps that state. So one of the
// two sees the other.
//
// A remover that dies after its CAS has the entry in its Pin slot, and whoever
// adopts the guard, or next looks up the name, deletes the node. The object's
// memory is freed just before the node is, when nobody can be looking at it.
package names

import (
	"fmt"
	"io/fs"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/chain"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/shm"
)

// MaxName is the most bytes in the name of an object.
const MaxName = 255

// Directory is one attachment's view of the names.
type Directory struct {
	hazard.Domain
	chain   chain.Chain
	buckets []chain.Link
}

// Attach returns a view of the directory.
func Attach(env *hazard.Env, shared *hazard.Shared, buckets []chain.Link) *Directory {
	d := &Directory{buckets: buckets}
	d.chain = chain.Chain{Mem: env.Mem, Heap: env.Heap, Start: func(order uint64) *chain.Link {
		return &buckets[order>>1%uint64(len(buckets))]
	}}
	d.Domain = hazard.Domain{Env: env, Shared: shared, Hooks: hazard.Hooks{
		Linked: d.linked,
		Adopted: func(g *hazard.Guard) {
			if at := g.Held(chain.Pin); at != 0 && d.Entry(at).removed() {
				d.Find(g, d.Entry(at).Name())
				d.chain.Complete(g)
			}
		},
		Finalize: func(g *hazard.Guard, block shm.Offset) {
			if d.GuardOf(block) == 0 {
				d.Entry(block).Domain().Teardown(g)
			}
		},
	}}
	return d
}

// GuardOf tells the directory's two kinds of block apart. For an object's guard
// it returns the entry's offset, which is even; a node's order lies in the same
// place, and is odd, and for that it returns zero.
func (d *Directory) GuardOf(block shm.Offset) shm.Offset {
	if entry := shm.At[hazard.Link](d.Mem, block+hazard.ObjectAt).Load(); entry%2 == 0 {
		return entry
	}
	return 0
}

func (d *Directory) linked(eye *hazard.Guard, block shm.Offset, _ bool) bool {
	entry := d.GuardOf(block)
	if entry == 0 {
		return d.chain.Linked(eye, block)
	}
	for at := range d.Entry(entry).header.guards.Records(d.Mem) {
		if at == block {
			return true
		}
	}
	return false
}

// Valid returns an error unless name can be an object's.
func Valid(name string) error {
	if name == "" || len(name) > MaxName {
		return fmt.Errorf("%w: a name must have 1 to %d bytes, not %d", fs.ErrInvalid, MaxName, len(name))
	}
	return nil
}

func keyOf(name string) chain.Key {
	return chain.Key{Order: xxhash.Sum64String(name) | 1, Bytes: []byte(name)}
}

func (d *Directory) place(g *hazard.Guard, k chain.Key) chain.Place {
	for {
		p := d.chain.Find(g, d.chain.Start(k.Order), k)
		if !p.Found || !d.Entry(p.At).removed() {
			return p
		}
		d.chain.Delete(g, p)
	}
}

// Find returns the named object, protected in g's Pin slot.
func (d *Directory) Find(g *hazard.Guard, name string) (Entry, bool) {
	p := d.place(g, keyOf(name))
	if !p.Found {
		return Entry{}, false
	}
	g.Keep(chain.Pin, p.At)
	return d.Entry(p.At), true
}

// Blueprint describes an object to create.
type Blueprint struct {
	Kind   Kind
	Layout []byte
	Size   shm.Offset        // of the body
	Init   func(Entry) error // fills in the zeroed body; may be nil
}

// Create adds an object, unless one of that name gets there first.
func (d *Directory) Create(g *hazard.Guard, name string, b Blueprint) error {
	k := keyOf(name)
	layoutAt := chain.ValueAt(len(name)) + shm.SizeOf[header]()
	bodyAt := shm.Align(layoutAt+shm.Offset(len(b.Layout)), shm.CacheLine)
	n, err := d.chain.New(g, k, bodyAt+shm.Align(max(b.Size, 1), shm.CacheLine)-chain.ValueAt(len(name)))
	if err != nil {
		return err
	}
	shm.Clear(d.chain.Value(n))
	e := d.Entry(n.At)
	e.header.kind.Publish(b.Kind)
	e.header.layoutSize.Publish(shm.Offset(len(b.Layout)))
	e.header.bodySize.Publish(b.Size)
	shm.Copy(e.Layout(), b.Layout)
	if b.Init != nil {
		if err := b.Init(e); err != nil {
			return err
		}
	}
	shm.RaceRelease(n.At)
	for {
		if p := d.place(g, k); p.Found || d.chain.Put(g, p, n) {
			g.Discard()
			return nil
		}
	}
}

// Remove removes an object that g has found. It reports false if another did first.
func (d *Directory) Remove(g *hazard.Guard, e Entry) (bool, error) {
	for {
		state := e.header.state.Load()
		if state == removed {
			return false, nil
		}
		for _, r := range e.header.guards.Records(d.Mem) {
			if id := r.Owner(); id != 0 && d.Peers.Alive(id) {
				return false, fmt.Errorf("%w: a live process has it open", fault.ErrBusy)
			}
		}
		if e.header.state.CompareAndSwap(state, removed) {
			d.place(g, keyOf(e.Name()))
			return true, nil
		}
	}
}

// Each calls visit for each object, protected by eye, and dying for each one
// that is removed but still linked.
func (d *Directory) Each(eye *hazard.Guard, visit, dying func(Entry)) {
	for i := range d.buckets {
		bucket := &d.buckets[i]
		if bucket.Load() == 0 {
			continue
		}
		d.chain.Walk(eye, func(uint64) *chain.Link { return bucket }, chain.Key{}, func(n chain.Node) bool {
			switch e := d.Entry(n.At); {
			case d.chain.Key(n).Order != keyOf(e.Name()).Order || d.chain.Start(d.chain.Key(n).Order) != bucket:
				fault.Corrupt("the name %q at %#x does not match its hash", e.Name(), n.At)
			case e.removed():
				dying(e)
			default:
				visit(e)
			}
			return true
		}, func(n chain.Node) { dying(d.Entry(n.At)) })
	}
}
