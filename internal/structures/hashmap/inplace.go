package hashmap

// A value that is stored in place is a large entry, whatever its size. The user fills it in while
// the guard holds the block as newly allocated. Nobody else can reach such a block, and it is freed
// if the call ends or dies before linking it. The user reads a value while a hazard protects its
// block, which never changes. Either callback may take long, so the guard protects no other large
// value meanwhile.

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	isync "github.com/casement/casement/internal/sync"
)

// StoreInPlace sets a key's value to size bytes, which fill writes over zeroes. V must be a type
// for which any bytes are a valid encoding.
func (t *Typed[K, V]) StoreInPlace(k K, size int, fill func([]byte) error) error {
	if err := t.Keyed.Values.RequireNoCodec(); err != nil {
		return t.Keyed.Untyped.Wrap(err)
	}
	if size < 0 {
		return t.Keyed.Untyped.Wrap(fmt.Errorf("%w: size %d is negative", fs.ErrInvalid, size))
	}
	return t.Keyed.WithKey(&k, func(c *keyed.Call, key keyed.Key) error {
		return storeInPlace(t.Keyed.Untyped, c, key, shm.Size(size), fill)
	})
}

// worthASearch is the size of value above which a store lets go of the key's place while the value
// is filled in, and afterwards searches for the key again.
const worthASearch = 1<<10*shm.Normal + 8*shm.Tiny

func storeInPlace(h *keyed.Handle, c *keyed.Call, k keyed.Key, size shm.Size, fill func([]byte) error) error {
	cursor := keyed.LeafCursor(c)
	c.Guard.KeepOnly(0)
	value, err := cursor.NewLargeValue(c.Guard, k, size)
	if err == nil {
		err = cursor.Reserve(c.Guard, k)
	}
	if err != nil {
		return h.Wrap(err)
	}
	old, _ := cursor.Current()
	keepsPlace := max(size, shm.Size(len(old)), shm.Size(len(k.Bytes))) <= worthASearch
	if !keepsPlace {
		c.Guard.KeepOnly(0)
	}
	shm.Clear(value)
	if err := isync.Outside(c.Lending, fill, value); err != nil {
		return err
	}
	shm.RaceRelease(h.Root)
	if !keepsPlace {
		cursor.Find(c.Guard, k)
	}
	for done := false; !done && err == nil; {
		done, err = cursor.Put(c.Guard)
	}
	return h.Wrap(err)
}

// LoadInPlace shows read the encoded value of a key, if there is one.
func (t *Typed[K, V]) LoadInPlace(k K, read func([]byte) error) (found bool, err error) {
	if err := t.Keyed.Values.RequireNoCodec(); err != nil {
		return false, t.Keyed.Untyped.Wrap(err)
	}
	err = t.Keyed.WithKey(&k, func(c *keyed.Call, key keyed.Key) error {
		cursor := keyed.LeafCursor(c)
		var value []byte
		value, found = cursor.Find(c.Guard, key)
		shm.RaceAcquire(t.Keyed.Untyped.Root)
		if !found {
			return nil
		}
		c.Guard.KeepOnly(cursor.Block())
		return isync.Outside(c.Lending, read, value)
	})
	return found, err
}
