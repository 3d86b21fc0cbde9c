package keyed

import (
	"fmt"
	"io/fs"
	"time"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/typejson"
)

// Raw is a list, skip list or map for callers without its Go types. It refuses to store bytes that
// are not a key and a value of the recorded types, which would look like damage to a reader.
type Raw struct{ *Handle }

var _ object.Keyed = (*Raw)(nil)

// AsRaw turns the results of opening a Handle into those of object.Kind.Open.
func AsRaw(h *Handle, err error) (object.Container, error) {
	if err != nil {
		return nil, err
	}
	return &Raw{h}, nil
}

// Types implements object.Keyed.
func (v *View) Types() (key, value *layout.Type) { return v.KeyType, v.ValueType }

// keyOf verifies a key in a hash map's encoding, and returns it in the structure's own.
func (r *Raw) keyOf(key []byte) (k Key, err error) {
	k.Bytes, err = key, typejson.VerifyKey(r.KeyType, key)
	if err == nil && r.SplitKey != nil {
		k.Order, k.Bytes, err = r.SplitKey(key)
	}
	return k, r.Wrap(err)
}

// Load implements object.Keyed.
func (r *Raw) Load(key []byte, read func(value []byte)) (found bool, err error) {
	k, err := r.keyOf(key)
	if err != nil {
		return false, err
	}
	return r.LoadKey(k, read)
}

// Store implements object.Keyed.
func (r *Raw) Store(key, value []byte, ttl time.Duration) error {
	if ttl != 0 {
		return r.Wrap(fmt.Errorf("%w: its entries never expire, so it takes no time to live", fs.ErrInvalid))
	}
	k, err := r.keyOf(key)
	if err != nil {
		return err
	}
	return r.Update(k, func([]byte, bool) ([]byte, Op) { return value, Set })
}

// Delete implements object.Keyed.
func (r *Raw) Delete(key []byte) (found bool, err error) {
	k, err := r.keyOf(key)
	if err != nil {
		return false, err
	}
	err = r.Update(k, func(_ []byte, isThere bool) ([]byte, Op) {
		found = isThere
		return nil, Delete
	})
	return found && err == nil, err
}

// LoadKey is Load for a key in the structure's own encoding, which the methods below also take.
func (r *Raw) LoadKey(k Key, read func(value []byte)) (found bool, err error) {
	err = r.handle.Do(func(c *Call) error {
		var value []byte
		value, found = r.peek(c, k)
		if found {
			read(value)
		}
		return nil
	})
	return found, err
}

// Update does what decide says, in one atomic step. If that would store something
// malformed, it changes nothing and fails with layout.ErrMalformed.
func (r *Raw) Update(k Key, decide Decision) error {
	return r.handle.Do(func(c *Call) error { return r.updateVerified(c, k, decide) })
}

// UpdateEach is Update for each of a few keys of a hash map in turn, with one per-call context. It stops at the first failure.
func (r *Raw) UpdateEach(keys [][]byte, decide func(index int, old []byte, found bool) ([]byte, Op)) error {
	return r.handle.Do(func(c *Call) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			err = r.updateVerified(c, Key{Bytes: keys[i]}, func(old []byte, found bool) ([]byte, Op) { return decide(i, old, found) })
			c.Guard.Finish()
		}
		return err
	})
}

func (r *Raw) updateVerified(c *Call, k Key, decide Decision) error {
	var malformed error
	err := r.update(c, k, nil, func(old []byte, found bool) ([]byte, Op) {
		value, op := decide(old, found)
		if op == Set && found { // a key that is there is sound
			malformed = r.ValueType.Verify(value)
		} else if op == Set {
			malformed = r.Verify(k, value)
		}
		if malformed != nil {
			return nil, Keep
		}
		return value, op
	})
	if malformed != nil {
		return r.Wrap(malformed)
	}
	return err
}

// Verify returns the error that Update would for a malformed key or value. It checks the key
// by printing it, which parses it and needs no Go type.
func (v *View) Verify(k Key, value []byte) error {
	if _, err := v.AppendKeyJSON(nil, k); err != nil {
		return err
	}
	return v.ValueType.Verify(value)
}

// Range calls visit, in order, with each key from the given one on and its value, in place,
// until it returns false.
func (r *Raw) Range(from Key, visit func(k Key, value []byte) bool) error {
	return r.handle.Do(func(c *Call) error {
		c.Local.cursor.Walk(c.Guard, leaves.Bound{Key: from}, func(k Key, value []byte) bool {
			shm.RaceAcquire(r.Root)
			return visit(k, value)
		})
		return nil
	})
}
