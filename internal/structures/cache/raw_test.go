//go:build !sim

package cache_test

import (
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
