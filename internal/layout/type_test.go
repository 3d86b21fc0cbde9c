package layout

import (
	"bytes"
	stdencoding "encoding"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/testing/sampletypes"
)

type stamp time.Time

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newEncoder[T any]() (*Encoder[T], error) { return NewEncoder[T](nil, maxSize) }

func encode[T any](e *Encoder[T], v *T) []byte {
	var b Buffer
	if err := e.Append(&b, v); err != nil {
		panic(err)
	}
	return b.Bytes
}

func typeOf[T any]() *Type { return must(newEncoder[T]()).Type() }

func errorOf[T any](_ T, err error) error { return err }

func TestString(t *testing.T) {
	type counter atomic.Int64
	for want, typ := range map[string]*Type{
		"map[string][]*url.URL": typeOf[map[string][]*url.URL](),
		"struct{A netip.Addr; C Celsius}": typeOf[struct {
			A netip.Addr
			C sampletypes.Celsius
			F func() `casement:"-"`
		}](),
		"struct{N int; Next *...}":       typeOf[link](),
		"[]...":                          typeOf[sampletypes.Nest](),
		"codec \"json\"":                 must(NewEncoder[int](codec.JSON, 0)).Type(),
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
		{typeOf[sampletypes.Padded](), 24, false},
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
	type lock sync.Mutex
	type inner struct{ M map[int]func() }
	for want, err := range map[string]error{
		"field Rows[].M[]: func()":             errorOf(newEncoder[struct{ Rows [2]inner }]()),
		"field M[key]: interface {}":           errorOf(newEncoder[struct{ M map[any]int }]()),
		"field p: *int is unexported":          errorOf(newEncoder[struct{ p *int }]()),
		"field H.m: map[int]int is unexported": errorOf(newEncoder[struct{ H *struct{ m map[int]int } }]()),
		"field all[][]: *int is unexported": errorOf(newEncoder[struct {
			Seen []*int
			all  [][1]*int
		}]()),
		"field F.file: *os.file is unexported": errorOf(newEncoder[struct{ F *os.File }]()),
		"field M: encoding.BinaryMarshaler":    errorOf(newEncoder[struct{ M stdencoding.BinaryMarshaler }]()),
		"field P: *int is a Go pointer":        errorOf(Flat[struct{ P *int }]()),
		"field F: func() (kind func)": errorOf(Flat[struct {
			F func() `casement:"-"`
		}]()),
		"field P: *int cannot be part of a key": errorOf(NewKey[struct {
			P *int `casement:"-"`
		}]()),
		"field P: netip.Prefix cannot be part": errorOf(NewKey[struct{ P netip.Prefix }]()),
		"field U: unsafe.Pointer":              errorOf(newEncoder[struct{ U unsafe.Pointer }]()),
		"field E: error":                       errorOf(newEncoder[struct{ E error }]()),
		"field C: chan int":                    errorOf(newEncoder[struct{ C chan int }]()),
		"field Mutex: sync.Mutex works within": errorOf(newEncoder[struct{ sync.Mutex }]()),
		"casement/sync":                        errorOf(Flat[lock]()),
		"field W: sync.WaitGroup works within": errorOf(Flat[struct{ W sync.WaitGroup }]()),
		"field V: atomic.Value":                errorOf(newEncoder[struct{ V atomic.Value }]()),
		"use an offptr.Atomic":                 errorOf(newEncoder[atomic.Pointer[int]]()),
		"field S: string holds a Go pointer":   errorOf(Flat[struct{ S string }]()),
		"field T: layout.stamp holds":          errorOf(Flat[struct{ T stamp }]()),
		"field N: atomic.Int32 cannot be part": errorOf(NewKey[struct{ N atomic.Int32 }]()),
		"field K: interface {}":                errorOf(NewKey[struct{ K any }]()),
	} {
		if !errors.Is(err, ErrUnsupported) || !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), want) {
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
	c := must(newEncoder[job]())
	if got := c.Type().Marshal(); !bytes.Equal(got, unhex("01 03 02 05 11 15 18 02 00 00 02 4944 08 01 04 50617468")) {
		t.Errorf("descriptor % x", got)
	}
	if got := encode(c, &job{7, "a/b"}); !bytes.Equal(got, unhex("07000000 03 612f62")) {
		t.Errorf("value % x", got)
	}
	var names []string
	for _, k := range kinds[1:] {
		names = append(names, k.name)
	}
	const want = "bool int int8 int16 int32 int64 uint uint8 uint16 uint32 uint64 uintptr float32 float64 complex64 complex128 " +
		"string time.Time slice   offptr.Ptr offptr.Atomic offptr.Slice  pointer slice map   netip.Addr netip.AddrPort "
	if got := strings.Join(names, " "); got != want {
		t.Errorf("kinds are numbered as %q", got)
	}
}

// doubling describes n structs that each hold the one before twice: 2^n fields in a few bytes.
func doubling(n int) []byte {
	b := append(appendNumbers([]byte{basicVersion}, n+1, n), byte(KindStruct), 0, 0)
	for i := range n {
		b = appendNumbers(b, int(KindStruct), 0, 2, 0, i, 1, 'A', 0, i, 1, 'B')
	}
	return b
}

func TestParseRefusesDamage(t *testing.T) {
	deep := appendNumbers([]byte{basicVersion}, maxDepth+1, maxDepth, int(KindBool))
	for i := range maxDepth {
		deep = appendNumbers(deep, int(KindArray), 1, i)
	}
	for name, b := range map[string][]byte{
		"newer version":                      unhex("03 01 00 01"),
		"basic type in version 2":            unhex("02 01 00 01"),
		"extended type in version 1":         unhex("01 01 00 1a 00"),
		"reference in a struct with offsets": unhex("02 02 01 1a 00 15 08 01 00 00 01 41"),
		"offptr to a map":                    unhex("02 03 02 1c 00 00 16 00 1a 01"),
		"packed struct contains itself":      unhex("02 01 00 1d 01 00 01 41"),
		"codec inside a type":                unhex("02 02 01 21 01 41 1a 00"),
		"codec with no name":                 unhex("02 01 00 21 00"),
		"no entries":                         unhex("01 00 00"),
		"root outside":                       unhex("01 01 01 01"),
		"kind 0":                             unhex("01 01 00 00"),
		"kind 34":                            unhex("02 01 00 22"),
		"left over":                          unhex("01 01 00 01 00"),
		"contains itself":                    unhex("01 01 00 14 01 00"),
		"slice of strings":                   unhex("01 02 01 11 13 00"),
		"slice of nothing":                   unhex("01 02 01 15 00 00 13 00"),
		"pointer to a string":                unhex("01 02 00 16 01 11"),
		"field outside":                      unhex("01 02 01 06 15 04 01 00 00 01 41"),
		"fields overlap":                     unhex("01 02 01 06 15 10 02 00 00 01 41 04 00 01 42"),
		"escape in a name":                   unhex("01 02 01 01 15 01 01 00 00 01 1b"),
		"array size overflows":               appendNumbers([]byte{1, 3, 2, 1}, 20, maxSize, 0, 20, maxSize, 1),
		"too many fields":                    doubling(60),
		"too deep":                           deep,
	} {
		if typ, err := Parse(b); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v, %v", name, typ, err)
		}
	}
	whole := typeOf[sampletypes.Record]().Marshal()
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
		if _, err := Flat[sampletypes.Padded](); err != nil {
			b.Fatal(err)
		}
	}
}
