// Package table is the list and the hash map, on bytes. Both are one chain (see
// package chain for why that is correct): the list in the order of its keys, the
// map in the order of their hashes, with stops to search from (buckets.go).
package table

import (
	"github.com/casement/casement/internal/chain"
	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
)

// Key is a key as package layout encodes it. A map ignores its Order.
type Key = chain.Key

// Op is what an update does.
type Op int

// The operations, in the order in which the public packages declare them.
const (
	Keep Op = iota
	Set
	Delete
)

// Table is an open list or map.
type Table struct {
	handle core.Handle[Scratch]
	View
	domain *hazard.Domain
	// KeyType and ValueType are as recorded.
	KeyType, ValueType *layout.Type
}

// Scratch is one call's state, kept for the next.
type Scratch struct{ inserts uint }

type worker = core.Worker[Scratch]

// Open finds or makes a names.List or a names.Map. With nil types it opens an
// existing one of any.
func Open(s *core.Segment, kind names.Kind, name string, key, value *layout.Type) (*Table, error) {
	t := new(Table)
	spec := core.Spec{Name: name, Kind: kind, Size: shm.SizeOf[chain.Link]()}
	if kind == names.Map {
		spec.Size, spec.Init = shm.SizeOf[mapRoot](), initMap
	}
	if key != nil {
		spec.Types = []*layout.Type{key, value}
	}
	err := t.handle.Open(s, spec, func(e names.Entry, d *hazard.Domain) (core.Behavior[Scratch], error) {
		types := core.Types(e)
		t.KeyType, t.ValueType, t.domain = types[0], types[1], d
		t.Bind(e)
		return core.Behavior[Scratch]{Hooks: hazard.Hooks{Linked: t.linked, Adopted: t.chain.Complete}}, nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// locate returns the key's place in the order, and a link that comes before it.
func (t *Table) locate(g *hazard.Guard, k Key) (Key, *chain.Link) {
	if t.buckets == nil {
		return k, t.head
	}
	k.Order = t.order(k.Bytes)
	return k, t.prepare(g, t.bucketOf(k.Order))
}

// Load shows read the value of a key, in place, if there is one.
func (t *Table) Load(k Key, read func(value []byte)) (found bool, err error) {
	err = t.handle.Do(func(w *worker) error {
		k, start := t.locate(w.Guard, k)
		p := t.chain.Find(w.Guard, start, k)
		if found = p.Found; found {
			shm.RaceAcquire(t.at)
			read(t.chain.Value(p.Node))
		}
		return nil
	})
	return found, err
}

// Update shows decide the value of a key, in place, and does what it says, in
// one atomic step. It asks again if the key has changed meanwhile.
func (t *Table) Update(k Key, decide func(old []byte, found bool) ([]byte, Op)) error {
	return t.update(k, nil, decide)
}

// update is Update in which a nil value stands for the one given, which can then
// stay on the caller's stack.
func (t *Table) update(k Key, given []byte, decide func(old []byte, found bool) ([]byte, Op)) error {
	return t.handle.Do(func(w *worker) error {
		g := w.Guard
		k, start := t.locate(g, k)
		p := t.chain.Find(g, start, k)
		for {
			var old []byte
			if shm.RaceAcquire(t.at); p.Found {
				old = t.chain.Value(p.Node)
			}
			value, op := decide(old, p.Found)
			if op == Keep || op == Delete && !p.Found {
				return nil
			}
			var n chain.Node
			if op == Set {
				if value == nil {
					value = given
				}
				var err error
				if n, err = t.chain.New(g, k, shm.Offset(len(value))); err != nil {
					return t.handle.Wrap(err)
				}
				shm.Copy(t.chain.Value(n), value)
			}
			shm.RaceRelease(t.at)
			if t.apply(w, start, k, &p, op, n) {
				return nil
			}
			g.Discard()
		}
	})
}

// apply sets or deletes for as long as only the key's neighbours change. If the
// key itself does, it reports false and leaves its new place in p.
func (t *Table) apply(w *worker, start *chain.Link, k Key, p *chain.Place, op Op, n chain.Node) bool {
	for g := w.Guard; ; {
		if op == Set && t.chain.Put(g, *p, n) || op == Delete && t.chain.Delete(g, *p) {
			t.count(w, op, p.Found)
			return true
		}
		before := p.At // which chain has pinned, so that it cannot have been reused
		if !p.Found {
			before = 0
		}
		if *p = t.chain.Find(g, start, k); p.Found != (before != 0) || p.Found && p.At != before {
			return false
		}
	}
}

// Range is View.Each on a lane of the handle's. visit may change the table.
func (t *Table) Range(from Key, visit func(k Key, value []byte) bool) error {
	return t.handle.Do(func(w *worker) error {
		t.Each(w.Guard, from, visit)
		return nil
	})
}

// Len counts the keys.
func (t *Table) Len() (n int, err error) {
	err = t.handle.Do(func(w *worker) error {
		n = t.View.Len(w.Guard)
		return nil
	})
	return n, err
}

// Wrap adds the names of the segment and the table to an error.
func (t *Table) Wrap(err error) error { return t.handle.Wrap(err) }

// Close closes this handle.
func (t *Table) Close() error { return t.handle.Close() }
