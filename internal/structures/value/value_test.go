package value_test

import (
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/internal/structures/value"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

type point struct{ X, Y int32 }

func TestValueIsMadeOnceAndUsedInPlace(t *testing.T) {
	s := testseg.New(t, env.MiB)
	a, other := object.Of(s), object.Of(testseg.Attach(t, s))
	env.Is(t, env.Err(value.Find[point](a, "p")), fs.ErrNotExist, `value "p"`)
	made := env.Must(value.FindOrMake(a, "p", func(p *point) error {
		p.X = 1
		return nil
	}))
	env.Equal(t, "made again", env.Must(value.FindOrMake(other, "p", func(*point) error { return io.ErrNoProgress })), made)
	env.Must(value.Find[point](other, "p")).Deref(other.Segment.Mem).Y = 2

	var dump strings.Builder
	env.OK(t, inspect.Dump(a, "p", &dump))
	env.Equal(t, "dump", dump.String(), `{"value":{"X":1,"Y":2}}`+"\n")
	env.Is(t, env.Err(value.Find[[2]int32](a, "p")), fault.ErrTypeMismatch)
}

func TestFailuresMakeNothing(t *testing.T) {
	s := testseg.New(t, env.MiB)
	a := object.Of(s)
	env.Is(t, env.Err(value.FindOrMake(a, "p", func(*point) error { return io.ErrNoProgress })), io.ErrNoProgress)
	env.Is(t, env.Err(value.FindOrMake[[env.MiB]byte](a, "p", nil)), fault.ErrNeverFits, `value "p"`)
	env.Equal(t, "a string is refused", env.Err(value.FindOrMake[string](a, "p", nil)) != nil, true)
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

func TestValuesOfNoSizeAreDistinct(t *testing.T) {
	s := testseg.New(t, env.MiB)
	first := env.Must(value.FindOrMake[struct{}](object.Of(s), "first", nil))
	second := env.Must(value.FindOrMake[struct{}](object.Of(s), "second", nil))
	env.Equal(t, "they share a place", first == second, false)
	env.Equal(t, "objects", len(testseg.Rest(t, s).Objects), 2)
}
