//go:build !sim

package list_test

// What the list shares with the hash map is tested in package keyed.

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/list"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

func TestDumpIsInTheOrderOfTheKeys(t *testing.T) {
	a := object.Of(testseg.New(t, env.MiB))
	l := env.Must(list.Open[int64, string](a, "l", keyed.Options{}))
	env.OK(t, errors.Join(l.Store(1, "c"), l.Store(math.MinInt64, "a"), l.Store(math.MaxInt64, "d"), l.Store(-1, "b")))
	var dump strings.Builder
	env.OK(t, inspect.Dump(a, "l", &dump))
	env.Same(t, "lines", strings.Fields(dump.String()), []string{
		`{"key":-9223372036854775808,"value":"a"}`, `{"key":-1,"value":"b"}`,
		`{"key":1,"value":"c"}`, `{"key":9223372036854775807,"value":"d"}`,
	})
}

func TestCheckFindsKeysOutOfOrder(t *testing.T) {
	a := object.Of(testseg.New(t, env.MiB))
	l := env.Must(list.Open[string, bool](a, "l", keyed.Options{}))
	env.OK(t, errors.Join(l.Store("same start, a", true), l.Store("same start, b", true), a.Check()))
	raw := env.Must(list.Kind.Open(a, "l", object.Options{})).(*keyed.Raw)
	env.OK(t, raw.Range(keyed.Key{}, func(k keyed.Key, _ []byte) bool {
		k.Bytes[len(k.Bytes)-1] = 'c' // in place
		return false
	}))
	env.Is(t, a.Check(), fault.ErrCorrupt, `list "l"`)
}
