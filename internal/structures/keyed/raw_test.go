package keyed_test

import (
	"errors"
	"io/fs"
	"testing"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/list"
	"github.com/casement/casement/internal/structures/skiplist"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

// views is one list or map, with its Go types and without.
type views struct {
	typed *keyed.Typed[int16, []int16]
	raw   *keyed.Raw
	keys  keyed.Keys[int16]
	// badKeys are the encoding of no int16.
	badKeys []keyed.Key
}

func (v views) key(k int16) keyed.Key { return env.Must(v.keys.Encode(&k, new([]byte))) }

func (v views) set(k keyed.Key, value string) error {
	return v.raw.Update(k, func([]byte, bool) ([]byte, keyed.Op) { return []byte(value), keyed.Set })
}

func withViews(t *testing.T, test func(*testing.T, views)) {
	run := func(kind object.Kind, open func(*object.Attachment, string, keyed.Options) (*keyed.Typed[int16, []int16], error), v views) {
		t.Run(kind.Name(), func(t *testing.T) {
			s := testseg.New(t, env.MiB)
			v.typed = env.Must(open(object.Of(s), "t", keyed.Options{}))
			v.raw = env.Must(kind.Open(object.Of(testseg.Attach(t, s)), "t", object.Options{})).(*keyed.Raw)
			test(t, v)
			testseg.Rest(t, s)
		})
	}
	run(list.Kind, list.Open, views{
		keys:    env.Must(keyed.OrderedKeys[int16]()),
		badKeys: []keyed.Key{{Order: 0}, {Order: 1 << 63, Bytes: []byte{0}}},
	})
	openOrdered := func(a *object.Attachment, name string, o keyed.Options) (*keyed.Typed[int16, []int16], error) {
		return env.Must(skiplist.Open[int16, []int16](a, name, o)).Keyed, nil
	}
	run(skiplist.Kind, openOrdered, views{
		keys:    env.Must(keyed.SortedKeys[int16]()),
		badKeys: []keyed.Key{{Bytes: []byte{1}}, {Bytes: []byte{0x80, 0, 0}}},
	})
	openMap := func(a *object.Attachment, name string, o keyed.Options) (*keyed.Typed[int16, []int16], error) {
		return env.Must(hashmap.Open[int16, []int16](a, name, o)).Keyed, nil
	}
	run(hashmap.Kind, openMap, views{
		keys:    env.Must(keyed.UnorderedKeys[int16]()),
		badKeys: []keyed.Key{{}, {Bytes: []byte{1}}, {Bytes: []byte{1, 2, 3}}},
	})
}

func TestRawAndTypedSeeEachOthersEntries(t *testing.T) {
	withViews(t, func(t *testing.T, v views) {
		env.OK(t, errors.Join(v.typed.Store(-1, []int16{7}), v.set(v.key(2), "\x08\x00\x09\x00"), v.set(v.key(3), "")))
		var read []string
		for k, want := range map[int16]bool{-1: true, 1: false} {
			found := env.Must(v.raw.LoadKey(v.key(k), func(value []byte) { read = append(read, string(value)) }))
			env.Equal(t, "found", found, want)
		}
		env.Same(t, "values read", read, []string{"\x07\x00"})

		env.OK(t, v.raw.Update(v.key(-1), func(old []byte, found bool) ([]byte, keyed.Op) {
			env.Equal(t, "the old value is shown", found && string(old) == "\x07\x00", true)
			return []byte("ignored"), keyed.Delete
		}))
		entries := map[int16][]int16{}
		env.OK(t, v.typed.Range(nil, func(k int16, value []int16) bool {
			entries[k] = value
			return true
		}))
		env.Same(t, "entries", entries, map[int16][]int16{2: {8, 9}, 3: nil})
	})
}

func TestRawStoresNothingMalformed(t *testing.T) {
	withViews(t, func(t *testing.T, v views) {
		env.OK(t, v.typed.Store(1, []int16{7}))
		env.Is(t, v.set(v.key(1), "odd"), layout.ErrMalformed, `"t"`)
		for _, k := range v.badKeys {
			env.Is(t, v.set(k, ""), layout.ErrMalformed)
		}
		value, _, err := v.typed.Load(1)
		env.OK(t, err)
		env.Same(t, "value", value, []int16{7})
		env.Equal(t, "length", env.Must(v.raw.Len()), 1)
	})
}

func TestEachStructureTakesAHashMapsKeys(t *testing.T) {
	withViews(t, func(t *testing.T, v views) {
		minusTwo := []byte{0xfe, 0xff}
		env.OK(t, v.raw.Store(minusTwo, []byte{7, 0}, 0))
		value, _, err := v.typed.Load(-2)
		env.OK(t, err)
		env.Same(t, "value", value, []int16{7})
		env.Is(t, v.raw.Store(minusTwo, nil, time.Second), fs.ErrInvalid, "time to live")
		short := minusTwo[:1]
		for _, err := range []error{v.raw.Store(short, nil, 0), env.Err(v.raw.Load(short, nil)), env.Err(v.raw.Delete(short))} {
			env.Is(t, err, layout.ErrMalformed, `"t"`)
		}
	})
}

// The node agent pages through a container so.
func TestRawRangeResumesFromAKeyThatItGave(t *testing.T) {
	withViews(t, func(t *testing.T, v views) {
		const keys = 50
		for k := range int16(keys) {
			env.OK(t, v.typed.Store(k, nil))
		}
		var from keyed.Key
		seen := map[int16]bool{}
		for range keys / 5 {
			left := 5
			env.OK(t, v.raw.Range(from, func(k keyed.Key, _ []byte) bool {
				if left == 0 {
					from = keyed.Key{Order: k.Order, Bytes: append([]byte(nil), k.Bytes...)}
					return false
				}
				seen[env.Must(v.keys.Decode(k))] = true
				left--
				return true
			}))
		}
		env.Equal(t, "keys seen", len(seen), keys)
	})
}

func TestRawAfterClose(t *testing.T) {
	withViews(t, func(t *testing.T, v views) {
		env.OK(t, v.raw.Close())
		for _, err := range []error{v.set(v.key(1), ""), env.Err(v.raw.LoadKey(v.key(1), nil)), v.raw.Range(keyed.Key{}, nil)} {
			env.Is(t, err, fault.ErrClosed, `"t"`)
		}
	})
}
