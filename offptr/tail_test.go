package offptr_test

import (
	"bytes"
	"io/fs"
	"math"
	"testing"
	"unsafe"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// odd ends in the middle of a word.
type odd [13]byte

func TestTailsAreZeroedAlignedAndFreed(t *testing.T) {
	s := testseg.New(t, env.MiB)
	isRoot := func(g *offptr.Guard[odd], p offptr.Ptr[odd]) bool { return g.Root(0).Load() == p && g.Tail(p) != nil }
	writer, reader := env.Must(offptr.OpenDomain(s, "d", isRoot)), env.Must(offptr.OpenDomain(testseg.Attach(t, s), "d", isRoot))
	sizes := []int{0, 1, 8, 9, 100, 8104, 8105, 300_000}
	for round := range 10 * len(sizes) { // later rounds get used memory
		var want []byte
		env.OK(t, writer.Do(func(g *offptr.Guard[odd]) error {
			n := sizes[round%len(sizes)]
			p := env.Must(g.NewWithTail(n))
			tail := g.Tail(p)
			env.Equal(t, "long enough and aligned", len(tail) >= n && uintptr(unsafe.Pointer(unsafe.SliceData(tail)))%8 == 0, true)
			env.Equal(t, "zeroes", bytes.Count(tail, []byte{0}), cap(tail))
			want = env.Pattern(uint64(round), len(tail))
			copy(tail, want)
			env.Equal(t, "the node", *g.Deref(p), odd{})
			g.Link(g.Root(0), offptr.Ptr[odd]{}, p)
			return nil
		}))
		env.OK(t, s.Check())
		env.OK(t, reader.Do(func(g *offptr.Guard[odd]) error {
			p, _ := g.Protect(0, g.Root(0))
			g.Unlink(g.Root(0), p, offptr.Ptr[odd]{})
			env.Same(t, "the tail of a retired node", g.Tail(p), want)
			return nil
		}))
	}
	env.Equal(t, "nodes", nodes(t, s), 0)
}

func TestTailRefusals(t *testing.T) {
	s := testseg.New(t, env.MiB)
	d, loose := env.Must(offptr.OpenDomain(s, "d", never[odd])), env.Must(offptr.New[odd](s))
	env.Is(t, d.Do(func(g *offptr.Guard[odd]) error {
		env.Is(t, env.Err(g.NewWithTail(-1)), fs.ErrInvalid, "-1")
		env.Is(t, env.Err(g.NewWithTail(math.MaxInt)), segment.ErrNoSpace, "never fit")
		env.Equal(t, "nil has no tail", g.Tail(offptr.Ptr[odd]{}) == nil, true)
		g.Tail(loose)
		return nil
	}), segment.ErrCorrupt, "no node")
}
