package ops

import (
	"context"
	"encoding/binary"
	"strconv"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
)

// The containers that are timed: each structure, with each shape of keys and values.

var structures = []string{"map", "skiplist", "cache"}

var shapes = []interface {
	run(b *testing.B, structure string)
}{
	typed("8B", numberKey, uint64(1), nil, 1000, 200_000),
	typed("8B-string", stringKey, uint64(1), nil, 1000, 200_000),
	typed("100B", numberKey, make([]byte, 100), nil, 1000, 200_000),
	typed("100B-array", numberKey, [100]byte{}, nil, 1000),
	typed("1KiB", numberKey, make([]byte, 1<<10), nil, 1000, 20_000),
	typed("16KiB", numberKey, make([]byte, 16<<10), nil, 1000),
	typed("1MiB", numberKey, make([]byte, 1<<20), nil, 32),
	typed("json", numberKey, photo{"photos/2026/0001.jpg", 1280, 720}, codec.JSON, 1000, 20_000),
	raw[uint64, uint64]("raw-8B", encodedNumberKey, 8, 1000, 200_000),
	raw[string, []byte]("raw-100B", encodedStringKey, 100, 1000, 200_000),
	raw[string, []byte]("raw-1KiB", encodedStringKey, 1<<10, 1000),
	raw[string, []byte]("raw-16KiB", encodedStringKey, 16<<10, 1000),
	raw[string, []byte]("raw-1MiB", encodedStringKey, 1<<20, 32),
}

type photo struct {
	Path          string
	Width, Height int
}

// numberKey scatters the keys, so that a skip list is not filled in order.
func numberKey(i int) uint64 { return uint64(uint32(i) * 2654435761) }
func stringKey(i int) string { return "user:" + strconv.FormatUint(numberKey(i), 10) }

func encodedNumberKey(i int) []byte { return binary.NativeEndian.AppendUint64(nil, numberKey(i)) }
func encodedStringKey(i int) []byte { return []byte(stringKey(i)) }

type shape[K, V any] struct {
	name  string
	key   func(int) K
	value V
	keys  []int // the sizes to time; -short takes the first
	open  func(s *segment.Segment, structure string) container[K, V]
}

func typed[K comparable, V any](name string, key func(int) K, value V, c codec.Codec, keys ...int) shape[K, V] {
	return shape[K, V]{name, key, value, keys, func(s *segment.Segment, structure string) container[K, V] {
		return openTyped[K, V](s, structure, c)
	}}
}

// raw is a container of Ks and Vs through the byte-level API, which C, the command and the windows use.
func raw[K comparable, V any](name string, key func(int) []byte, size int, keys ...int) shape[[]byte, []byte] {
	return shape[[]byte, []byte]{name, key, make([]byte, size), keys, func(s *segment.Segment, structure string) container[[]byte, []byte] {
		must(openTyped[K, V](s, structure, nil).Close())
		c, err := kindOf(s, structure).Open(object.Of(s), structure, object.Options{})
		must(err)
		return rawContainer{c.(object.Keyed)}
	}}
}

func newSegment(b *testing.B) *segment.Segment {
	s, err := segment.Anonymous(4 << 30)
	must(err)
	b.Cleanup(func() { must(s.Close()) })
	return s
}

// openTyped opens a container that is named after its structure. A cache has room for every key.
func openTyped[K comparable, V any](s *segment.Segment, structure string, c codec.Codec) container[K, V] {
	switch structure {
	case "map":
		m, err := hashmap.Open[K, V](s, structure, hashmap.WithCodec(c))
		must(err)
		return m
	case "skiplist":
		m, err := skiplist.Open[K, V](s, structure, skiplist.WithCodec(c))
		must(err)
		return m
	}
	m, err := cache.Open[K, V](s, structure, 1<<30, cache.WithCodec(c))
	must(err)
	return cacheContainer[K, V]{m}
}

func kindOf(s *segment.Segment, name string) object.Kind {
	kind, err := object.Of(s).KindOf(name)
	must(err)
	return kind
}

func remove(s *segment.Segment, name string) { must(object.Of(s).Remove(kindOf(s, name), name)) }

// A container has the calls that all have. The interfaces after it have those that only some have.
type container[K, V any] interface {
	object.Container
	Load(K) (V, bool, error)
	Store(K, V) error
	Delete(K) error
}

type walker[K, V any] interface {
	Range(func(K, V) bool) error
}

type exchanger[K, V any] interface {
	LoadOrStore(K, V) (V, bool, error)
	LoadAndDelete(K) (V, bool, error)
}

type updater[K, V, Op any] interface {
	Update(K, func(V, bool) (V, Op)) (V, error)
}

type ordered[K, V any] interface {
	Min() (K, V, bool, error)
	Max() (K, V, bool, error)
	PopMin() (K, V, bool, error)
	ReverseRange(func(K, V) bool) error
	RangeFrom(K, func(K, V) bool) error
	ReverseRangeFrom(K, func(K, V) bool) error
}

type expiring[K, V any] interface {
	StoreFor(K, V, time.Duration) error
	Update(K, func(V, time.Duration, bool) (V, time.Duration, cache.Op)) (V, error)
	LoadOrCompute(context.Context, K, func(context.Context) (V, time.Duration, error)) (V, error)
	Stats() (cache.Stats, error)
}

type cacheContainer[K comparable, V any] struct{ *cache.Cache[K, V] }

func (c cacheContainer[K, V]) Store(k K, v V) error { return c.Cache.Store(k, v, 0) }

func (c cacheContainer[K, V]) StoreFor(k K, v V, ttl time.Duration) error {
	return c.Cache.Store(k, v, ttl)
}

type rawContainer struct{ object.Keyed }

// Load leaves the value unread, since the API shows it in place.
func (r rawContainer) Load(k []byte) ([]byte, bool, error) {
	found, err := r.Keyed.Load(k, func([]byte) {})
	return nil, found, err
}

func (r rawContainer) Store(k, v []byte) error { return r.Keyed.Store(k, v, 0) }

func (r rawContainer) Delete(k []byte) error {
	_, err := r.Keyed.Delete(k)
	return err
}
