package binding

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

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
	// DeleteIf shows agree a key's value in place, and deletes the key if agree returns true.
	DeleteIf(key []byte, agree func(value []byte) bool) (deleted bool, err error)
	// update stores what decide returns, unless the result is nil, in one atomic step. Only a new key takes the ttl.
	update(key []byte, ttl time.Duration, decide func(old []byte, found bool) []byte) error
}

type rawMap struct {
	*keyed.Raw
	typed keyed.Typed[string, []byte] // for transactions
}

func (m *rawMap) DeleteIf(key []byte, agree func([]byte) bool) (deleted bool, err error) {
	err = m.Update(keyed.Key{Bytes: key}, func(old []byte, found bool) ([]byte, keyed.Op) {
		deleted = found && agree(old)
		if deleted {
			return nil, keyed.Delete
		}
		return nil, keyed.Keep
	})
	return deleted, err
}

func (m *rawMap) update(key []byte, ttl time.Duration, decide func([]byte, bool) []byte) error {
	if ttl != 0 {
		return m.Store(key, nil, ttl) // which refuses
	}
	return m.Update(keyed.Key{Bytes: key}, func(old []byte, found bool) ([]byte, keyed.Op) {
		value := decide(old, found)
		if value == nil {
			return nil, keyed.Keep
		}
		return value, keyed.Set
	})
}

type rawCache struct {
	*cache.Raw
	typed *cache.Typed[string, []byte] // for computations
}

func (c *rawCache) update(key []byte, ttl time.Duration, decide func([]byte, bool) []byte) error {
	return c.Update(key, ttl, decide)
}

// openedMap is a map or a cache.
type openedMap struct {
	hashed
	kind       object.Kind
	key, value form
	errNoKey   error
}

const anyMap = "a map or a cache"

func openMap(s *openedSegment, name string, o Options) (container, error) {
	raw, err := openKind[*keyed.Raw](s.attachment, hashmap.Kind, name, o)
	if err != nil {
		return nil, err
	}
	keys, _ := keyed.UnorderedKeys[string]() // neither fails for these types
	values, _ := object.NewEncoder[[]byte](s.attachment, nil)
	typed := keyed.Typed[string, []byte]{Untyped: raw.Handle, Keys: keys, Values: values}
	return newMap(s, &rawMap{raw, typed}, hashmap.Kind, o), nil
}

func openCache(s *openedSegment, name string, o Options) (container, error) {
	lacksBound := o.Type != Any && !o.MustExist && o.MaxBytes == 0 // which only a new cache needs
	o.MustExist = o.MustExist || lacksBound
	raw, err := openKind[*cache.Raw](s.attachment, cache.Kind, name, o)
	if lacksBound && errors.Is(err, fs.ErrNotExist) {
		return nil, s.attachment.Wrap(cache.Kind, name, fmt.Errorf("%w: a new cache needs max_bytes, of at least 1 MiB", fs.ErrInvalid))
	}
	if err != nil {
		return nil, err
	}
	typed, _ := raw.AsBytes(s.attachment) // it fails for no cache
	return newMap(s, &rawCache{raw, typed}, cache.Kind, o), nil
}

func newMap(s *openedSegment, raw hashed, kind object.Kind, o Options) *openedMap {
	key, value := raw.Types()
	return &openedMap{raw, kind, formOf(s.attachment, key, Any), formOf(s.attachment, value, o.Type), raw.Wrap(ErrNoKey)}
}

// The outcomes of calls on a key.
var (
	ErrNoKey    = errors.New("no such key")
	ErrTooSmall = errors.New("the value is longer than the buffer")
)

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
	if err != nil {
		return nil, nil, m.Wrap(err)
	}
	return m, key, nil
}

// encodeValue returns no nil value.
func (m *openedMap) encodeValue(given []byte) ([]byte, error) {
	value, err := m.value.encode(given)
	if err != nil {
		return nil, m.Wrap(fmt.Errorf("the value: %w", err))
	}
	if value == nil {
		value = []byte{}
	}
	return value, nil
}

// findEntry is findKey with a value too.
func findEntry(h Handle, givenKey, givenValue []byte) (m *openedMap, key, value []byte, err error) {
	m, key, err = findKey(h, givenKey)
	if err == nil {
		value, err = m.encodeValue(givenValue)
	}
	return m, key, value, err
}

// loading is a value on its way into the caller's buffer.
type loading struct {
	buffer []byte
	size   int
	err    error
}

// fill reports whether the value is now in the buffer.
func (l *loading) fill(m *openedMap, stored []byte) bool {
	value, err := m.value.decode(stored)
	l.size, l.err = len(value), nil
	switch {
	case err != nil:
		l.err = m.Wrap(err)
	case len(value) > len(l.buffer):
		l.err = ErrTooSmall
	default:
		copy(l.buffer, value)
	}
	return l.err == nil
}

// result takes the results of the call that was to fill the buffer.
func (l *loading) result(m *openedMap, found bool, err error) (size int, _ error) {
	switch {
	case err != nil:
		return 0, err
	case l.err != nil:
		return l.size, l.err
	case !found:
		return 0, m.errNoKey
	}
	return l.size, nil
}

// load is Load through the concrete types, so that read can stay on the stack.
func (m *openedMap) load(key []byte, read func([]byte)) (found bool, err error) {
	if c, isCache := m.hashed.(*rawCache); isCache {
		return c.Load(key, read)
	}
	return m.hashed.(*rawMap).Load(key, read)
}

// LoadInto copies a key's value into a buffer, and returns its size, also with ErrTooSmall.
func LoadInto(h Handle, key, buffer []byte) (int, error) {
	m, key, err := findKey(h, key)
	if err != nil {
		return 0, err
	}
	l := loading{buffer: buffer}
	found, err := m.load(key, func(stored []byte) { l.fill(m, stored) })
	return l.result(m, found, err)
}

// Take is LoadInto that deletes the value that it copies.
func Take(h Handle, key, buffer []byte) (int, error) {
	m, key, err := findKey(h, key)
	if err != nil {
		return 0, err
	}
	l := loading{buffer: buffer}
	found, err := m.DeleteIf(key, func(stored []byte) bool { return l.fill(m, stored) })
	return l.result(m, found, err)
}

// Load returns a copy of a key's value.
func Load(h Handle, key []byte) (Message, error) {
	m, key, err := findKey(h, key)
	if err != nil {
		return Message{}, err
	}
	var c contents
	var damage error
	found, err := m.load(key, func(stored []byte) {
		stored, damage = m.value.decode(stored)
		c = copyOf(stored, nil)
	})
	switch {
	case err != nil:
		return Message{}, err
	case damage != nil:
		return Message{}, m.Wrap(damage)
	case !found:
		return Message{}, m.errNoKey
	}
	return c.asMessage(), nil
}

// Contains fails with ErrNoKey unless a key has a value.
func Contains(h Handle, key []byte) error {
	m, key, err := findKey(h, key)
	if err != nil {
		return err
	}
	found, err := m.load(key, func([]byte) {})
	if err == nil && !found {
		return m.errNoKey
	}
	return err
}

// Store sets a key's value.
func Store(h Handle, key, value []byte, ttl Milliseconds) error {
	m, key, value, err := findEntry(h, key, value)
	if err != nil {
		return err
	}
	return m.Store(key, value, ttl.duration())
}

// Delete deletes a key, or fails with ErrNoKey.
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
