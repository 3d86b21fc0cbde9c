package layout

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
)

type stamp time.Time

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func typeOf[T any]() *Type { return must(NewCodec[T]()).Type() }

func errorOf[T any](_ T, err error) error { return err }

func TestString(t *testing.T) {
	type counter atomic.Int64
	for want, typ := range map[string]*Type{
		"int64":                          typeOf[time.Duration](),
		"[][2]uint8":                     typeOf[[][2]byte](),
		"time.Time":                      typeOf[stamp](),
		"struct{Time time.Time}":         typeOf[struct{ time.Time }](),
		"atomic.Int64":                   typeOf[counter](),
		"struct{Uint64 atomic.Uint64}":   typeOf[struct{ atomic.Uint64 }](),
		"struct{_ [0]struct{}}":          typeOf[struct{ _ [0]func() }](),
		"struct{A [1]bool; B [1]bool}":   typeOf[struct{ A, B [1]bool }](),
		"struct{ID string; Path string}": typeOf[struct{ ID, Path string }](),
	} {
		if got := typ.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWidthAndIsBytes(t *testing.T) {
	type raw []byte
	for _, c := range []struct {
		typ   *Type
		width int
		bytes bool
	}{
		{typeOf[struct{}](), 0, false},
		{typeOf[padded](), 24, false},
		{typeOf[[4]byte](), 4, false},
		{typeOf[string](), -1, true},
		{typeOf[raw](), -1, true},
		{typeOf[[]int8](), -1, false},
		{typeOf[time.Time](), -1, false},
	} {
		if c.typ.Width() != c.width || c.typ.IsBytes() != c.bytes {
			t.Errorf("%v: Width %d, IsBytes %t", c.typ, c.typ.Width(), c.typ.IsBytes())
		}
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	type tree struct{ Children []tree }
	type lock sync.Mutex
	type inner struct{ M map[int]int }
	for want, err := range map[string]error{
		"field Rows[].M: map[int]int":           errorOf(NewCodec[struct{ Rows [2]inner }]()),
		"field P: *int is a Go pointer":         errorOf(NewCodec[struct{ P *int }]()),
		"field U: unsafe.Pointer":               errorOf(NewCodec[struct{ U unsafe.Pointer }]()),
		"field E: error":                        errorOf(NewCodec[struct{ E error }]()),
		"field C: chan int":                     errorOf(NewCodec[struct{ C chan int }]()),
		"element []: string holds a Go pointer": errorOf(NewCodec[[]string]()),
		"field Children[].Children:":            errorOf(NewCodec[tree]()),
		"at least one byte":                     errorOf(NewCodec[[]struct{}]()),
		"field Mutex: sync.Mutex works within":  errorOf(NewCodec[struct{ sync.Mutex }]()),
		"casement/sync":                         errorOf(Flat[lock]()),
		"field W: sync.WaitGroup works within":  errorOf(Flat[struct{ W sync.WaitGroup }]()),
		"field V: atomic.Value":                 errorOf(NewCodec[struct{ V atomic.Value }]()),
		"use an offptr.Atomic":                  errorOf(NewCodec[atomic.Pointer[int]]()),
		"field S: string holds a Go pointer":    errorOf(Flat[struct{ S string }]()),
		"field T: layout.stamp holds":           errorOf(Flat[struct{ T stamp }]()),
		"field N: atomic.Int32 cannot be part":  errorOf(NewKey[struct{ N atomic.Int32 }]()),
		"field K: interface {}":                 errorOf(NewKey[struct{ K any }]()),
		"field B[]: string": errorOf(NewCodec[struct {
			A string
			B []string
		}]()),
	} {
		if !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDiff(t *testing.T) {
	type id int
	type ab = struct{ A, B int }
	moved := must(Parse(typeOf[struct{ A int32 }]().Marshal()))
	moved.size = 8
	for want, pair := range map[string][2]*Type{
		"":                                    {typeOf[struct{ A, B id }](), typeOf[ab]()},
		"int here, but recorded as int64":     {typeOf[int](), typeOf[int64]()},
		"field B: not in the recorded type":   {typeOf[ab](), typeOf[struct{ A int }]()},
		"field B: recorded, but missing here": {typeOf[struct{ A int }](), typeOf[ab]()},
		"field C: the recorded type has B in its place":    {typeOf[struct{ A, C int }](), typeOf[ab]()},
		"field R[].A: uint here, but recorded as int":      {typeOf[struct{ R []struct{ A, B uint } }](), typeOf[struct{ R []ab }]()},
		"[2]int here, but recorded as [3]int":              {typeOf[[2]int](), typeOf[[3]int]()},
		"atomic.Int32 here, but recorded as atomic.Uint32": {typeOf[atomic.Int32](), typeOf[atomic.Uint32]()},
		"4 bytes here, but recorded as 8":                  {typeOf[struct{ A int32 }](), moved},
		"field A: at offset 0 here, but recorded at 1":     {typeOf[struct{ A bool }](), must(Parse(unhex("01 02 01 01 15 02 01 01 00 01 41")))},
	} {
		if got := pair[0].Diff(pair[1]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func unhex(s string) []byte { return must(hex.DecodeString(strings.ReplaceAll(s, " ", ""))) }

// The bytes in docs/format-types.md. If they change, old segments no longer open.
func TestFormatIsStable(t *testing.T) {
	type job struct {
		ID   int32
		Path string
	}
	c := must(NewCodec[job]())
	if got := c.Type().Marshal(); !bytes.Equal(got, unhex("01 03 02 05 11 15 18 02 00 00 02 4944 08 01 04 50617468")) {
		t.Errorf("descriptor % x", got)
	}
	if got := c.Append(nil, &job{7, "a/b"}); !bytes.Equal(got, unhex("07000000 03 612f62")) {
		t.Errorf("value % x", got)
	}
	var names []string
	for _, k := range kinds[1:] {
		names = append(names, k.name)
	}
	const want = "bool int int8 int16 int32 int64 uint uint8 uint16 uint32 uint64 uintptr float32 float64 complex64 complex128 " +
		"string time.Time slice   offptr.Ptr offptr.Atomic offptr.Slice "
	if got := strings.Join(names, " "); got != want {
		t.Errorf("kinds are numbered as %q", got)
	}
}

// doubling describes n structs that each hold the one before twice: 2^n fields in a few bytes.
func doubling(n int) []byte {
	b := append(appendNumbers([]byte{descriptorVersion}, n+1, n), byte(kindStruct), 0, 0)
	for i := range n {
		b = appendNumbers(b, int(kindStruct), 0, 2, 0, i, 1, 'A', 0, i, 1, 'B')
	}
	return b
}

func TestParseRefusesDamage(t *testing.T) {
	deep := appendNumbers([]byte{descriptorVersion}, maxDepth+1, maxDepth, int(kindBool))
	for i := range maxDepth {
		deep = appendNumbers(deep, int(kindArray), 1, i)
	}
	for name, b := range map[string][]byte{
		"newer version":        unhex("02 01 00 01"),
		"no entries":           unhex("01 00 00"),
		"root outside":         unhex("01 01 01 01"),
		"kind 0":               unhex("01 01 00 00"),
		"kind 26":              unhex("01 01 00 1a"),
		"left over":            unhex("01 01 00 01 00"),
		"contains itself":      unhex("01 01 00 14 01 00"),
		"slice of strings":     unhex("01 02 01 11 13 00"),
		"slice of nothing":     unhex("01 02 01 15 00 00 13 00"),
		"pointer to a string":  unhex("01 02 00 16 01 11"),
		"field outside":        unhex("01 02 01 06 15 04 01 00 00 01 41"),
		"fields overlap":       unhex("01 02 01 06 15 10 02 00 00 01 41 04 00 01 42"),
		"escape in a name":     unhex("01 02 01 01 15 01 01 00 00 01 1b"),
		"array size overflows": appendNumbers([]byte{1, 3, 2, 1}, 20, maxSize, 0, 20, maxSize, 1),
		"too many fields":      doubling(60),
		"too deep":             deep,
	} {
		if typ, err := Parse(b); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v, %v", name, typ, err)
		}
	}
	whole := typeOf[record]().Marshal()
	for n := range whole {
		if _, err := Parse(whole[:n]); err == nil {
			t.Errorf("accepted the first %d bytes", n)
		}
	}
	if s := must(Parse(doubling(15))).String(); len(s) > 2*maxPrinted {
		t.Errorf("String is %d bytes long", len(s))
	}
}

func TestFlatAgreesWithItself(t *testing.T) {
	var got [8]*Type
	var wg sync.WaitGroup
	for i := range got {
		wg.Go(func() { got[i] = must(Flat[[77]int16]()) })
	}
	wg.Wait()
	for _, typ := range got {
		if typ != got[0] || typ.Width() != 154 {
			t.Fatalf("got %v", got)
		}
	}
}

func BenchmarkFlat(b *testing.B) {
	for b.Loop() {
		if _, err := Flat[padded](); err != nil {
			b.Fatal(err)
		}
	}
}
