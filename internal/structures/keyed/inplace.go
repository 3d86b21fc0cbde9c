package keyed

// A value is filled in while its node is the guard's allocated block, which nobody else can reach,
// and which is freed if the call ends or dies before linking it. It is read while a hazard keeps its
// node, which never changes. Either callback may take long, so the guard protects nothing else
// meanwhile: a neighbour, or the value to be replaced, may be large too. Nor does it keep a large
// block on its retired list, which nobody else could free: the call goes on with another guard.

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/shm"
)

// StoreInPlace sets a key's value to size bytes, which fill writes over zeroes. Any bytes must be a V.
func (t *Typed[K, V]) StoreInPlace(k K, size int, fill func([]byte) error) error {
	if err := t.Values.RequireNoCodec(); err != nil {
		return t.Wrap(err)
	}
	if size < 0 {
		return t.Wrap(fmt.Errorf("%w: size %d is negative", fs.ErrInvalid, size))
	}
	return t.handle.Do(func(c *Call) error {
		key, err := t.Keys.Encode(&k, &c.Local.key)
		if err != nil {
			return t.Wrap(err)
		}
		return t.storeInPlace(c, key, shm.Size(size), fill)
	})
}

func (h *Handle) storeInPlace(c *Call, k Key, size shm.Size, fill func([]byte) error) error {
	k, _ = h.index.Locate(c.Guard, k) // now, since it may allocate
	c.Guard.KeepOnly(0)
	h.shedLarge(c)
	node, err := h.Nodes.New(c.Guard, k, size)
	if err != nil {
		return h.Wrap(err)
	}
	value := h.Nodes.Value(node)
	shm.Clear(value)
	if err := fill(value); err != nil {
		return err
	}
	shm.RaceRelease(h.Root)
	for {
		place := h.Chain.Find(c.Guard, h.Chain.Start(k.Order), k)
		if h.put(c, &place, node) {
			return nil
		}
	}
}

// shedLarge follows KeepOnly. It reports whether the call has another guard now, which protects nothing.
func (h *Handle) shedLarge(c *Call) bool { return c.Guard.KeepsLarge() && h.handle.ExchangeGuard(c) }

// LoadInPlace shows read the encoded value of a key, if there is one.
func (t *Typed[K, V]) LoadInPlace(k K, read func([]byte) error) (found bool, err error) {
	if err := t.Values.RequireNoCodec(); err != nil {
		return false, t.Wrap(err)
	}
	err = t.handle.Do(func(c *Call) error {
		key, err := t.Keys.Encode(&k, &c.Local.key)
		if err != nil {
			return t.Wrap(err)
		}
		key, start := t.index.Locate(c.Guard, key)
		for {
			place := t.Chain.Find(c.Guard, start, key)
			var value []byte
			value, found = t.valueAt(&place)
			if !found {
				return nil
			}
			c.Guard.KeepOnly(place.At.Block())
			if !t.shedLarge(c) {
				return read(value)
			}
		}
	})
	return found, err
}
