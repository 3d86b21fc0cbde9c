package skiplist

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// The values of a link, for tests that damage one.
const (
	Mark = uint64(mark)
	Left = uint64(left)
)

// Probe has a skip list with int keys open, and a guard with which to take single steps in it.
type Probe struct {
	x       *index
	handle  object.Handle[struct{}]
	g       *offptr.Guard
	release func()
}

// NewProbe opens a skip list that exists.
func NewProbe(a *object.Attachment, name string) *Probe {
	p := new(Probe)
	check(p.handle.Open(a, object.Spec{Name: name, Kind: Kind}, func(e object.Entry) object.Hooks[struct{}] {
		p.x = indexOf(e)
		return object.Hooks[struct{}]{Hooks: offptr.Hooks{Linked: p.x.Linked, Adopted: p.x.Chain.UnlinkTarget}}
	}))
	call := must(p.handle.Calls.Acquire())
	p.g, p.release = call.State.Guard, call.Release
	return p
}

// Close ends any deletion that was begun.
func (p *Probe) Close() {
	p.x.Chain.UnlinkTarget(p.g)
	p.release()
	check(p.handle.Close())
}

// BeginDelete marks the node of k on every level, and unlinks it from none.
func (p *Probe) BeginDelete(k int) {
	key := must(must(keyed.SortedKeys[int]()).Encode(&k, new([]byte)))
	n := p.x.Chain.Find(p.g, &p.x.root.head, key).Node
	p.x.markTower(n)
	p.g.CopyHazard(chain.TargetSlot, n.At.Block())
	p.Word(uint64(n.At), 0).SetBits(Mark)
}

// Word returns a node's link on a level, or with node zero the head. Level -1 gives the node's height.
func (p *Probe) Word(node uint64, level int) *shm.Counter {
	mem, at := p.x.Chain.Mem, shm.Offset(p.x.heads)
	switch {
	case node == 0 && level == 0:
		at = at.Plus(towerSize(maxHeight))
	case level == 0:
		at = shm.Offset(node) + shm.WordSize
	case node != 0:
		at = p.x.Chain.Node(ref(node).node()).ValueAt()
	}
	return shm.At[shm.Counter](mem, at.Plus(towerSize(max(level, 0))))
}

// Level returns the nodes on a level of a skip list at rest.
func (p *Probe) Level(level int) (nodes []uint64) {
	for n := p.Word(0, level).Load(); n != 0; n = p.Word(n, level).Load() &^ Mark {
		nodes = append(nodes, n)
	}
	return nodes
}

// KeyOf returns a node's key.
func (p *Probe) KeyOf(node uint64) int {
	return must(must(keyed.SortedKeys[int]()).Decode(p.x.Chain.Key(p.x.Chain.Node(ref(node).node()))))
}

// Package testenv has these too, but it imports this one.

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
