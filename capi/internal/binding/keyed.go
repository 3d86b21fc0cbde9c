package binding

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/cache"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
)

// hashed is what a map and a cache have in common.
type hashed interface {
	object.Keyed
	Range(from keyed.Key, visit func(k keyed.Key, value []byte) bool) error
	Wrap(error) error
}

// openedMap is a map or a cache.
type openedMap struct {
	hashed
	kind       object.Kind
	key, value form
	errNoKey   error
}

const anyMap = "a map or a cache"

func openMap(a *object.Attachment, name string, o Options) (container, error) {
	return openHashed(a, hashmap.Kind, name, o)
}

func openCache(a *object.Attachment, name string, o Options) (container, error) {
	return openHashed(a, cache.Kind, name, o)
}

func openHashed(a *object.Attachment, kind object.Kind, name string, o Options) (container, error) {
	raw, err := openKind[hashed](a, kind, name, o)
	if err != nil {
		return nil, err
	}
	key, value := raw.Types()
	errNoKey := raw.Wrap(missingKey{})
	return &openedMap{raw, kind, formOf(a, key, Any), formOf(a, value, o.Type), errNoKey}, nil
}

type missingKey struct{}

func (missingKey) Error() string { return "no such key" }
func (missingKey) Unwrap() error { return fs.ErrNotExist }

func (m *openedMap) close() error             { return m.Close() }
func (m *openedMap) noun() string             { return m.kind.Name() }
func (m *openedMap) types() (key, value Type) { return m.key.Type, m.value.Type }

// findKey returns a map or a cache, and a key in its encoding.
func findKey(h Handle, given []byte) (m *openedMap, key []byte, err error) {
	m, err = find[*openedMap](h, anyMap)
	if err != nil {
		return nil, nil, err
	}
	key, err = m.key.encodeKey(given)
	return m, key, m.Wrap(err)
}

// Load returns a copy of a key's value.
func Load(h Handle, key []byte) (Message, error) {
	m, key, err := findKey(h, key)
	if err != nil {
		return Message{}, err
	}
	var data []byte
	var damage error
	found, err := m.Load(key, func(stored []byte) { data, damage = m.value.appendValue(nil, stored) })
	switch {
	case err != nil:
		return Message{}, err
	case damage != nil:
		return Message{}, m.Wrap(damage)
	case !found:
		return Message{}, m.errNoKey
	}
	return lend(data, nil), nil
}

// Store sets a key's value.
func Store(h Handle, key, value []byte, ttl Milliseconds) error {
	m, key, err := findKey(h, key)
	if err != nil {
		return err
	}
	value, err = m.value.encode(value)
	if err != nil {
		return m.Wrap(fmt.Errorf("the value: %w", err))
	}
	return m.Store(key, value, ttl.duration())
}

// Delete deletes a key, or fails with fs.ErrNotExist.
func Delete(h Handle, key []byte) error {
	m, key, err := findKey(h, key)
	if err != nil {
		return err
	}
	found, err := m.Delete(key)
	if err == nil && !found {
		return m.errNoKey
	}
	return err
}

// cursor goes through the keys in the order of their hashes. It holds nothing in the segment.
type cursor struct {
	of   *openedMap
	mu   sync.Mutex
	from keyed.Key
}

// Keys returns a cursor at the first key.
func Keys(h Handle) (Handle, error) {
	m, err := find[*openedMap](h, anyMap)
	if err != nil {
		return 0, err
	}
	return addChild(h, &cursor{of: m})
}

func (*cursor) close() error { return nil }
func (*cursor) noun() string { return "cursor" }

func (c *cursor) receive(timeout Milliseconds) (Message, error) {
	if err := timeout.validTimeout(); err != nil {
		return Message{}, err
	}
	stored, err := c.advance()
	if err != nil {
		return Message{}, err
	}
	data, err := c.of.key.decodeKey(stored)
	if err != nil {
		return Message{}, c.of.Wrap(err)
	}
	return lend(data, nil), nil
}

// advance returns a copy of the next key, or io.EOF.
func (c *cursor) advance() (key []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := false
	err = c.of.Range(c.from, func(k keyed.Key, _ []byte) bool {
		key, found = bytes.Clone(k.Bytes), true
		c.from = keyed.Key{Order: k.Order, Bytes: bytes.Clone(k.Bytes)}.After()
		return false
	})
	if err == nil && !found {
		return nil, io.EOF
	}
	return key, err
}
