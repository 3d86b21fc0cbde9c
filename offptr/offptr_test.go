package offptr_test

import (
	"errors"
	"io/fs"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

type node struct {
	next  offptr.Atomic[node]
	value int64
}

var errMine = errors.New("the caller's own")

func TestPointersOutliveTheirMakerAndItsAddress(t *testing.T) {
	type holder struct {
		node offptr.Ptr[node]
		data offptr.Slice[int16]
	}
	a := testseg.New(t, env.MiB)
	b := testseg.Attach(t, a)
	p := env.Must(offptr.New[holder](a))
	h := p.Deref(a)
	*h = holder{env.Must(offptr.New[node](a)), env.Must(offptr.MakeSlice[int16](a, 3))}
	h.node.Deref(a).value, h.data.Deref(a)[2] = 7, 8
	env.OK(t, a.Close())
	testseg.Rest(t, b)

	h = p.Deref(b)
	env.Equal(t, "address", unsafe.Pointer(h), unsafe.Add(b.Base(), p.Offset()))
	env.Equal(t, "value", h.node.Deref(b).value, 7)
	env.Equal(t, "data", [3]int16(h.data.Deref(b)), [3]int16{2: 8})
	env.Equal(t, "capacity", cap(h.data.Deref(b)), h.data.Len())
	env.OK(t, errors.Join(offptr.Free(b, h.node), offptr.FreeSlice(b, h.data), offptr.Free(b, p)))
	env.Equal(t, "bytes in use", testseg.Rest(t, b).Used, 0)
}

func TestNilAndEmpty(t *testing.T) {
	s := testseg.New(t, env.MiB)
	var p offptr.Ptr[int]
	var v offptr.Slice[int]
	env.Equal(t, "nil", p.IsNil() && p.Offset() == 0 && p.Deref(s) == nil && v.Len() == 0 && v.Deref(s) == nil, true)
	env.Equal(t, "Of(nil)", env.Must(offptr.Of[int](s, nil)), p)
	env.OK(t, errors.Join(offptr.Free(s, p), offptr.FreeSlice(s, v)))

	empty, v := env.Must(offptr.New[struct{}](s)), env.Must(offptr.MakeSlice[int](s, 0))
	env.Equal(t, "an empty value has an address", empty.Deref(s) != nil && len(v.Deref(s)) == 0, true)
	env.OK(t, errors.Join(offptr.Free(s, empty), offptr.FreeSlice(s, v)))
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

func TestSizesAreTheFormats(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(offptr.Ptr[node]{}), unsafe.Sizeof(offptr.Atomic[node]{}), unsafe.Sizeof(offptr.Slice[node]{})}
	env.Equal(t, "sizes", got, [...]uintptr{8, 8, 16})
}

func TestOfAndAt(t *testing.T) {
	s := testseg.New(t, env.MiB)
	p := env.Must(offptr.New[node](s))
	env.Equal(t, "Of", env.Must(offptr.Of(s, p.Deref(s))), p)
	env.Equal(t, "At", env.Must(offptr.At[node](s, p.Offset())), p)
	env.Equal(t, "a field", env.Must(offptr.Of(s, &p.Deref(s).value)).Offset(), p.Offset()+8)

	other := testseg.Attach(t, s)
	if env.InMemory { // where all attachments of a segment have one address
		other = testseg.New(t, env.MiB)
	}
	for _, outside := range []*node{new(node), p.Deref(other), (*node)(s.Base())} {
		env.Is(t, env.Err(offptr.Of(s, outside)), fs.ErrInvalid, "outside")
	}
	for _, offset := range []uint64{8, env.MiB - 8, env.MiB, 1 << 63, math.MaxUint64 - 7} {
		env.Is(t, env.Err(offptr.At[node](s, offset)), fs.ErrInvalid, "outside")
	}
	env.Is(t, env.Err(offptr.At[node](s, p.Offset()+4)), fs.ErrInvalid, "aligned")
}

func TestDerefPanicsOutsideTheSegment(t *testing.T) {
	small, large := testseg.New(t, env.MiB), testseg.New(t, 16*env.MiB)
	v, p := env.Must(offptr.MakeSlice[int](large, env.MiB)), env.Must(offptr.At[node](large, env.MiB-8))
	env.Panics(t, "a slice that ends outside", func() { v.Deref(small) })
	env.Panics(t, "a value that ends outside", func() { p.Deref(small) })
}

func TestTypesWithGoPointersAreRefused(t *testing.T) {
	s := testseg.New(t, env.MiB)
	for field, err := range map[string]error{
		"Name":  env.Err(offptr.New[struct{ Name string }](s)),
		"When":  env.Err(offptr.MakeSlice[struct{ When time.Time }](s, 1)),
		"Bytes": env.Err(offptr.Named[struct{ Bytes []byte }](s, "n", nil)),
		"Head":  env.Err(offptr.New[struct{ Head atomic.Pointer[int] }](s)),
		"Far":   env.Err(offptr.At[offptr.Atomic[struct{ Far *int }]](s, 0)),
		"Call":  env.Err(offptr.OpenDomain[struct{ Call func() }](s, "d", never)),
	} {
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("the error for %s is %v", field, err)
		}
	}
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

func TestBadLengths(t *testing.T) {
	s := testseg.New(t, env.MiB)
	env.Is(t, env.Err(offptr.MakeSlice[int](s, -1)), fs.ErrInvalid, "-1")
	for _, n := range []int{env.MiB, 1<<61 + 1, math.MaxInt} { // the second overflows to 8 bytes
		env.Is(t, env.Err(offptr.MakeSlice[int](s, n)), segment.ErrNoSpace, "never fit")
	}
	env.Is(t, env.Err(offptr.Named[[env.MiB]byte](s, "n", nil)), segment.ErrNoSpace, "never fit")
}

func TestWildFreeChangesNothing(t *testing.T) {
	s := testseg.New(t, env.MiB)
	env.OK(t, env.Must(queue.Open[int](s, "q")).TryPush(1))
	env.Must(offptr.Named[int](s, "n", nil))
	small, large := env.Must(offptr.New[[48]byte](s)), env.Must(offptr.New[[40_000]byte](s))
	before := testseg.Rest(t, s).Used
	for offset := uint64(8); offset < env.MiB; offset += 8 {
		if p, err := offptr.At[byte](s, offset); err == nil && offset != small.Offset() && offset != large.Offset() {
			env.Is(t, offptr.Free(s, p), fs.ErrInvalid)
		}
	}
	env.Is(t, offptr.Free(s, env.Must(offptr.At[byte](testseg.New(t, env.GiB), env.GiB/2))), fs.ErrInvalid)
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, before)
}

func TestOfTwoFreesOneSucceeds(t *testing.T) {
	a := testseg.New(t, 16*env.MiB)
	sides := []*segment.Segment{a, testseg.Attach(t, a)}
	blocks := make([]offptr.Slice[byte], 1000)
	for i := range blocks {
		blocks[i] = env.Must(offptr.MakeSlice[byte](a, 4<<(i%14)))
	}
	var freed atomic.Int64
	env.OK(t, env.Together(2, func(i int) error {
		for _, b := range blocks {
			if err := offptr.FreeSlice(sides[i], b); err == nil {
				freed.Add(1)
			} else if !errors.Is(err, fs.ErrInvalid) {
				return err
			}
		}
		return nil
	})())
	env.Equal(t, "freed", freed.Load(), int64(len(blocks)))
	env.Equal(t, "bytes in use", testseg.Rest(t, sides...).Used, 0)
}

func TestAtomicAndItsMark(t *testing.T) {
	s := testseg.New(t, env.MiB)
	var none offptr.Ptr[node]
	p := env.Must(offptr.New[node](s))
	a := &p.Deref(s).next
	holds := func(want offptr.Ptr[node], wantMarked bool) {
		t.Helper()
		got, marked := a.LoadMarked()
		env.Equal(t, "it holds what it should", got == want && a.Load() == want && marked == wantMarked, true)
	}
	holds(none, false)
	env.Equal(t, "swaps", [2]bool{a.CompareAndSwap(p, p), a.CompareAndSwap(none, p)}, [2]bool{false, true})
	env.Equal(t, "marked", a.CompareAndSwapMarked(p, false, p, true), true)
	holds(p, true)
	env.Equal(t, "the word", *(*uint64)(unsafe.Pointer(a)), p.Offset()|1<<63)
	env.Equal(t, "swapped despite the mark", a.CompareAndSwap(p, none), false)
	a.StoreMarked(none, true)
	holds(none, true)
	a.Store(p)
	holds(p, false)
}

func TestNamed(t *testing.T) {
	s, name := testseg.New(t, env.MiB), strings.Repeat("\x00/\xff", 85)
	env.Is(t, env.Err(offptr.Lookup[int](s, name)), fs.ErrNotExist, `"\x00/\xff`)
	p := env.Must(offptr.Named(s, name, func(v *int) error {
		env.Is(t, env.Err(offptr.Lookup[int](s, name)), fs.ErrNotExist)
		*v = 7
		return nil
	}))
	env.Equal(t, "Named again", env.Must(offptr.Named(s, name, func(*int) error { return errMine })), p)
	env.Equal(t, "value", *env.Must(offptr.Lookup[int](s, name)).Deref(s), 7)
	env.Is(t, env.Err(offptr.Lookup[uint](s, name)), segment.ErrTypeMismatch, "uint")
	env.Is(t, offptr.RemoveDomain(s, name), segment.ErrTypeMismatch)

	env.OK(t, offptr.RemoveNamed(s, name))
	env.Is(t, offptr.RemoveNamed(s, name), fs.ErrNotExist)
	env.Equal(t, "a new value", *env.Must(offptr.Named[uint](s, name, nil)).Deref(s), 0)
	for _, bad := range []string{"", name + "n"} {
		env.Is(t, env.Err(offptr.Named[int](s, bad, nil)), fs.ErrInvalid, "1 to 255")
	}
}

func TestPointerRecordsItsTarget(t *testing.T) {
	s := testseg.New(t, env.MiB)
	env.Must(offptr.Named[offptr.Ptr[struct{ A int }]](s, "n", nil))
	env.Is(t, env.Err(offptr.Lookup[offptr.Ptr[struct{ B int }]](s, "n")), segment.ErrTypeMismatch, "A", "B")
}

func TestFailedInitLeavesNothing(t *testing.T) {
	s := testseg.New(t, env.MiB)
	for range 200 { // more than there are guards for the directory
		env.Is(t, env.Err(offptr.Named(s, "n", func(*int) error { return errMine })), errMine)
		env.Equal[any](t, "panic", env.Panics(t, "init", func() {
			_, _ = offptr.Named(s, "n", func(*int) error { panic(errMine) })
		}), errMine)
	}
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

// All the inits run at once: none waits for another.
func TestOneOfManyInitsWins(t *testing.T) {
	for _, rivals := range []int{8, 500} {
		s := testseg.New(t, env.MiB)
		var begun atomic.Int32
		got := make([]int, rivals)
		env.OK(t, env.Together(rivals, func(i int) error {
			p, err := offptr.Named(s, "n", func(v *int) error {
				*v = i + 1
				for begun.Add(1); begun.Load() < 8; {
					time.Sleep(time.Millisecond)
				}
				return nil
			})
			if err == nil {
				got[i] = *p.Deref(s)
			}
			return err
		})())
		for _, v := range got {
			env.Equal(t, "the winner", v, max(got[0], 1))
		}
		stats := testseg.Rest(t, s)
		env.Equal(t, "bytes in use", stats.Used, stats.Objects[0].Bytes)
	}
}
