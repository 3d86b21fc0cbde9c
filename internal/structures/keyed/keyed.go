// Package keyed is what the list, the skip list and the hash map have in common: keys and values in
// the nodes of one chain. Package chain has the argument. Each structure adds an Index.
package keyed

import (
	"bytes"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Key is a key as package layout encodes it.
type Key = chain.Key

// Op is what an update does.
type Op int

// The operations, in the order in which the public packages declare them.
const (
	Keep Op = iota
	Set
	Delete
)

// UnknownOp is the error for a callback that has returned none of those.
func UnknownOp(op Op) error {
	return fmt.Errorf("%w: %d is not Keep, Set or Delete", fs.ErrInvalid, op)
}

// Index is a structure's way into its chain.
type Index interface {
	// Locate gives a key its order, and returns a link that comes before it.
	Locate(g *offptr.Guard, k Key) (Key, *chain.Link)
	// Inserted and Deleted are told when the number of keys has changed.
	Inserted(c *Call)
	Deleted(c *Call)
	// Linked is offptr.Hooks.Linked.
	Linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], isNew bool) bool
}

// State is what a per-call context keeps from one call to the next.
type State struct {
	// Countdown is for the Index to count with.
	Countdown uint
	key       []byte // room for an encoded key
}

// Call is a per-call context.
type Call = object.Call[State]

// Handle is an open list, skip list or map. It trusts that the bytes it is given are encodings of
// the recorded types; Typed and Raw see to that.
type Handle struct {
	handle object.Handle[State]
	*View
	index Index
}

// Open finds or makes the object. bind is as for object.Handle.Open.
func Open(a *object.Attachment, spec object.Spec, bind func(object.Entry) (*View, Index)) (*Handle, error) {
	h := new(Handle)
	err := h.handle.Open(a, spec, func(e object.Entry) object.Hooks[State] {
		h.View, h.index = bind(e)
		return object.Hooks[State]{Hooks: offptr.Hooks{Linked: h.index.Linked, Adopted: h.Chain.UnlinkTarget}}
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Index returns what bind gave.
func (h *Handle) Index() Index { return h.index }

// Calls returns the per-call contexts, for a structure's own fast path.
func (h *Handle) Calls() *isync.Pool[Call] { return &h.handle.Calls }

// load returns the value of a key, in place.
func (h *Handle) load(c *Call, k Key) (value []byte, found bool) {
	k, start := h.index.Locate(c.Guard, k)
	place := h.Chain.Find(c.Guard, start, k)
	return h.valueAt(&place)
}

func (h *Handle) valueAt(p *chain.Place) (value []byte, found bool) {
	shm.RaceAcquire(h.Root)
	if !p.Found {
		return nil, false
	}
	return h.Nodes.Value(p.Node), true
}

// Decision is shown the value of a key, in place, and says what to do. It is asked again
// if the key changes meanwhile.
type Decision func(old []byte, found bool) (value []byte, op Op)

func alwaysDelete([]byte, bool) ([]byte, Op) { return nil, Delete }

// update does what decide says, in one atomic step. If that sets a nil value, it sets
// the one given, which can thus stay on the caller's stack.
func (h *Handle) update(c *Call, k Key, given []byte, decide Decision) error {
	k, start := h.index.Locate(c.Guard, k)
	place := h.Chain.Find(c.Guard, start, k)
	for {
		value, op := decide(h.valueAt(&place))
		if op == Keep || op == Delete && !place.Found {
			return nil
		}
		var node chain.Node
		if op == Set {
			if value == nil {
				value = given
			}
			var err error
			node, err = h.Nodes.New(c.Guard, k, shm.Size(len(value)))
			if err != nil {
				return h.Wrap(err)
			}
			shm.Copy(h.Nodes.Value(node), value)
		}
		shm.RaceRelease(h.Root)
		if h.replace(c, start, k, &place, node) {
			return nil
		}
		c.Guard.Discard()
	}
}

// replace puts a new node in the key's place, or with the zero Node deletes the key. It tries
// again for as long as only the key's neighbours change. If its value does, it reports
// false and stores the key's current position in *place.
func (h *Handle) replace(c *Call, start *chain.Link, k Key, place *chain.Place, node chain.Node) bool {
	for {
		if node.At == 0 && h.Nodes.Delete(c.Guard, *place) {
			h.index.Deleted(c)
			return true
		}
		if node.At != 0 && h.put(c, place, node) {
			return true
		}
		wasFound, was := place.Found, place.Node // TargetSlot protects that node, so it cannot be reused
		*place = h.Chain.Find(c.Guard, start, k)
		if place.Found != wasFound || wasFound && !h.sameValue(was, place.Node) {
			return false
		}
	}
}

// put links a new node at its place, unless that has changed.
func (h *Handle) put(c *Call, place *chain.Place, node chain.Node) bool {
	linked := h.Nodes.Put(c.Guard, *place, node)
	if linked && !place.Found {
		h.index.Inserted(c)
	}
	return linked
}

// sameValue is true also of a node and the copy to which compaction has moved it.
func (h *Handle) sameValue(a, b chain.Node) bool {
	return a.At == b.At || bytes.Equal(h.Nodes.Value(a), h.Nodes.Value(b))
}

// Len counts the keys.
func (h *Handle) Len() (n int, err error) {
	err = h.handle.Do(func(c *Call) error {
		n = h.Count(c.Guard).Len
		return nil
	})
	return n, err
}

// Wrap adds the names of the segment and the object to an error.
func (h *Handle) Wrap(err error) error { return h.handle.Wrap(err) }

// Close closes this handle.
func (h *Handle) Close() error { return h.handle.Close() }
