// Package keyed has the calls that the list, the ordered map and the hash map share. Each structure
// supplies a Cursor, which takes the steps. Packages chain and leaves argue that those steps are
// correct.
package keyed

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	isync "github.com/casement/casement/internal/sync"
)

// Key is a key as package layout encodes it.
type Key = leaves.Key

// Op is what an update does.
type Op int

// The operations, in the order in which the public packages declare them.
const (
	Keep Op = iota
	Set
	Delete
)

// UnknownOp is the error for a callback that has returned something other than Keep, Set or Delete.
func UnknownOp(op Op) error {
	return fmt.Errorf("%w: %d is not Keep, Set or Delete", fs.ErrInvalid, op)
}

// Cursor is one call's place in a structure. leaves.Cursor documents the methods.
type Cursor interface {
	Find(g *offptr.Guard, k Key) (value []byte, found bool)
	Current() (value []byte, found bool)
	NewValue(g *offptr.Guard, k Key, size shm.Size) ([]byte, error)
	Put(g *offptr.Guard) (done bool, err error)
	Delete(g *offptr.Guard) (done bool)

	Walk(g *offptr.Guard, from leaves.Bound, visit leaves.Visitor)
	Count(g *offptr.Guard) int
	ClearSome(g *offptr.Guard, from *Key) (more bool)
}

// State is what a per-call context keeps from one call to the next.
type State struct {
	cursor Cursor
	key    []byte // room for an encoded key
	part   *part  // nil until a transaction has had the context
}

// Call is a per-call context.
type Call = object.Call[State]

// LeafCursor returns the cursor of a call on a structure of leaves.
func LeafCursor(c *Call) *leaves.Cursor { return c.Local.cursor.(*leaves.Cursor) }

// Handle is an open list, ordered map or hash map. It trusts that the bytes it is given are
// encodings of the recorded types; Typed and Raw make sure that they are.
type Handle struct {
	handle object.Handle[State]
	*View
}

// Spec returns the Spec of an object whose body is a Root. If init is not nil, it prepares that
// Root.
func Spec[Root any](kind object.Kind, name string, opts object.Options, init func(object.Entry) error) object.Spec {
	return object.Spec{Name: name, Kind: kind, Types: opts.Types, MustExist: opts.MustExist, BodySize: shm.SizeOf[Root](), Init: init}
}

// Open finds or makes the object. bind is as for object.Handle.Open.
func Open(a *object.Attachment, spec object.Spec, bind func(object.Entry) *View) (*Handle, error) {
	h := new(Handle)
	err := h.handle.Open(a, spec, func(e object.Entry) object.Hooks[State] {
		h.View = bind(e)
		return object.Hooks[State]{
			Hooks:    h.Hooks,
			InitCall: func(c *Call) { c.Local.cursor = h.NewCursor() },
		}
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Calls returns the per-call contexts, for a structure's own fast path.
func (h *Handle) Calls() *isync.Pool[Call] { return &h.handle.Calls }

// Do is object.Handle.Do, for a structure's own calls.
func (h *Handle) Do(f func(*Call) error) error { return h.handle.Do(f) }

// load returns the value of a key, in place.
func (h *Handle) load(c *Call, k Key) (value []byte, found bool) {
	value, found = c.Local.cursor.Find(c.Guard, k)
	shm.RaceAcquire(h.Root)
	return value, found
}

// peek is load for a caller that only reads, so it may leave the cursor where it is.
func (h *Handle) peek(c *Call, k Key) (value []byte, found bool) {
	if h.TryFind != nil {
		if value, outcome := h.TryFind(c.Guard.Record, k.Bytes); outcome != leaves.Unknown {
			shm.RaceAcquire(h.Root)
			return value, outcome == leaves.Found
		}
	}
	return h.load(c, k)
}

// Decision is shown the value of a key, in place, and says what to do. The Decision is asked again
// if the key changes meanwhile.
type Decision func(old []byte, found bool) (value []byte, op Op)

func alwaysDelete([]byte, bool) ([]byte, Op) { return nil, Delete }

// update does what decide says, in one atomic step. If decide returns Set with a nil value, update
// stores given instead. Passed that way, a value can stay on the caller's stack.
func (h *Handle) update(c *Call, k Key, given []byte, decide Decision) error {
	cursor := c.Local.cursor
	for old, found := h.load(c, k); ; old, found = cursor.Current() {
		shm.RaceAcquire(h.Root)
		value, op := decide(old, found)
		if op == Keep || op == Delete && !found {
			return nil
		}
		shm.RaceRelease(h.Root)
		if op == Delete && cursor.Delete(c.Guard) {
			return nil
		}
		if op == Delete {
			continue
		}
		if value == nil {
			value = given
		}
		done, err := h.put(c, k, value)
		if done || err != nil {
			return h.Wrap(err)
		}
		c.Guard.Discard()
	}
}

// store is update for a value that does not depend on the old value.
func (h *Handle) store(c *Call, k Key, value []byte) error {
	h.load(c, k)
	for {
		shm.RaceRelease(h.Root)
		done, err := h.put(c, k, value)
		if done || err != nil {
			return err
		}
		c.Guard.Discard()
	}
}

// put gives the key that the cursor is at a value, unless another call has changed the key.
func (h *Handle) put(c *Call, k Key, value []byte) (done bool, err error) {
	room, err := c.Local.cursor.NewValue(c.Guard, k, shm.Size(len(value)))
	if err != nil {
		return false, err
	}
	shm.Copy(room, value)
	return c.Local.cursor.Put(c.Guard)
}

// Len counts the keys.
func (h *Handle) Len() (n int, err error) {
	err = h.handle.Do(func(c *Call) error {
		n = c.Local.cursor.Count(c.Guard)
		return nil
	})
	return n, err
}

// Clear deletes each key that was there when it began. It moves through the keys in one direction,
// so it ends however fast other calls write.
func (h *Handle) Clear() (err error) {
	var from Key
	for more := true; more && err == nil; {
		err = h.handle.Do(func(c *Call) error {
			shm.RaceRelease(h.Root)
			more = ClearSlice(c.Local.cursor, c.Guard, &from)
			return nil
		})
	}
	return err
}

// ClearSlice is the part of a Clear that is done with one per-call context, so that Close need not
// wait for the whole Clear. It reports whether any keys are left.
func ClearSlice(cursor Cursor, g *offptr.Guard, from *Key) (more bool) {
	const steps = 64*shm.Normal + 2*shm.Tiny
	more = true
	for i := 0; more && i < steps; i++ {
		more = cursor.ClearSome(g, from)
		g.Finish()
	}
	return more
}

// Wrap adds the names of the segment and the object to an error.
func (h *Handle) Wrap(err error) error { return h.handle.Wrap(err) }

// Close closes this handle.
func (h *Handle) Close() error { return h.handle.Close() }

// CheckDecoded takes the result of decoding a value. If a codec or a marshaler has refused the
// value, it returns that error with the names of the segment and the object. Any other failure is
// damage.
func (h *Handle) CheckDecoded(err error) error {
	if err == nil {
		return nil
	}
	return h.refusal(err)
}

func (h *Handle) refusal(err error) error {
	RequireNoDamage(err)
	return h.Wrap(err)
}
