//go:build !sim

package cache_test

import (
	"encoding/binary"
	"io/fs"
	"testing"
	"time"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	icache "github.com/casement/casement/internal/structures/cache"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/structures/cache"
)

func TestRawSharesEntriesAndRefusesMalformedOnes(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	typed := env.Must(cache.Open[uint8, uint16](s, "c", env.MiB))
	raw := env.Must(icache.Kind.Open(object.Of(s), "c", object.Options{})).(*icache.Raw)
	load := func(key byte) (value string) {
		env.Must(raw.Load([]byte{key}, func(b []byte) { value = string(b) }))
		return value
	}
	env.OK(t, typed.Store(1, 0x6261, 0))
	env.Equal(t, "the typed value", load(1), "ab")

	env.Is(t, raw.Store([]byte{1}, []byte("abc"), 0), layout.ErrMalformed, `cache "c"`)
	env.Is(t, raw.Store([]byte{1, 1}, []byte("cd"), 0), layout.ErrMalformed)
	env.Is(t, raw.Update([]byte{1}, 0, func([]byte, bool) []byte { return []byte("abc") }), layout.ErrMalformed)
	env.Equal(t, "the value after those", load(1), "ab")

	env.OK(t, raw.Store([]byte{2}, []byte("cd"), time.Hour))
	env.Must(typed.Update(2, func(old uint16, left time.Duration, _ bool) (uint16, time.Duration, cache.Op) {
		env.Equal(t, "the raw value", old, 0x6463)
		env.Equal(t, "it expires", left > 0, true)
		return 0, 0, cache.Keep
	}))
	env.OK(t, raw.Store([]byte{2}, nil, -1))
	env.Equal(t, "found by Delete", env.Must(raw.Delete([]byte{1})), true)
	env.Equal(t, "Len", env.Must(typed.Len()), 0)

	_, err := icache.Kind.Open(object.Of(s), "new", object.Options{Types: []*layout.Type{raw.KeyType, raw.ValueType}})
	env.Is(t, err, fs.ErrInvalid, "maxBytes")
}

func openRaw(t *testing.T) (*cache.Cache[string, []byte], *icache.Raw) {
	s := testseg.New(t, 4*env.MiB)
	typed := env.Must(cache.Open[string, []byte](s, "c", env.MiB))
	return typed, env.Must(icache.Kind.Open(object.Of(s), "c", object.Options{})).(*icache.Raw)
}

func increment(old []byte, found bool) []byte {
	var n uint64
	if found {
		n = binary.LittleEndian.Uint64(old)
	}
	return binary.LittleEndian.AppendUint64(nil, n+1)
}

func TestRawUpdateAsksAgainIfTheKeyChanges(t *testing.T) {
	typed, raw := openRaw(t)
	for _, want := range []uint64{2, 4} { // a missing key, and then an entry
		isFirst := true
		env.OK(t, raw.Update([]byte("n"), 0, func(old []byte, found bool) []byte {
			if isFirst {
				isFirst = false
				env.OK(t, raw.Update([]byte("n"), 0, increment))
			}
			return increment(old, found)
		}))
		count, _, err := typed.Load("n")
		env.OK(t, err)
		env.Equal(t, "count", binary.LittleEndian.Uint64(count), want)
	}
}

func TestRawUpdateGivesItsTTLOnlyToANewKey(t *testing.T) {
	typed, raw := openRaw(t)
	env.OK(t, raw.Update([]byte("n"), -1, increment))
	env.Equal(t, "entries after a negative ttl", env.Must(typed.Len()), 0)
	for _, ttl := range []time.Duration{time.Hour, 0, 9 * time.Hour, -1} {
		env.OK(t, raw.Update([]byte("n"), ttl, increment))
		env.Must(typed.Update("n", func(_ []byte, left time.Duration, _ bool) ([]byte, time.Duration, cache.Op) {
			env.Equal(t, "time left", left.Round(time.Hour), time.Hour)
			return nil, 0, cache.Keep
		}))
	}
}

func TestRawUpdateWithoutRoomDeletesTheOldValue(t *testing.T) {
	typed, raw := openRaw(t)
	env.OK(t, raw.Update([]byte("n"), 0, increment))
	env.Is(t, raw.Update([]byte("n"), 0, func([]byte, bool) []byte { return make([]byte, env.MiB) }), cache.ErrTooLarge)
	env.Equal(t, "entries", env.Must(typed.Len()), 0)
}

func TestRawUpdateThatACloseCutsShortKeepsTheOldValue(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	typed, closing := env.Must(cache.Open[string, []byte](s, "c", env.MiB)), env.Must(s.Reopen())
	raw := env.Must(icache.Kind.Open(object.Of(closing), "c", object.Options{})).(*icache.Raw)
	env.OK(t, typed.Store("n", nil, 0))
	env.Is(t, raw.Update([]byte("n"), 0, func([]byte, bool) []byte {
		env.OK(t, closing.Close())
		return make([]byte, 100*env.KiB)
	}), fs.ErrClosed)
	env.Equal(t, "entries", env.Must(typed.Len()), 1)
}

func TestRawUpdateThatKeepsAValueDoesNotCopyIt(t *testing.T) {
	typed, raw := openRaw(t)
	key := []byte("large")
	env.OK(t, typed.Store("large", make([]byte, 100*env.KiB), 0))
	env.AllocatesNothing(t, "Update", func() { env.Check(raw.Update(key, 0, func([]byte, bool) []byte { return nil })) })
}
