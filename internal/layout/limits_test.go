package layout

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/testing/sampletypes"
)

// allocated returns the bytes that f allocates.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// refused checks that v is not encoded, for a given reason, and that little was built meanwhile.
func refused[T any](t *testing.T, v T, largest int, class error, words string) {
	t.Helper()
	e := must(NewEncoder[T](nil, largest))
	var err error
	used := allocated(func() { err = e.Append(new(Buffer), &v) })
	if !errors.Is(err, class) || !strings.Contains(err.Error(), words) || len(err.Error()) > 300 || used > 2<<20 {
		t.Errorf("%v: got %.400v after allocating %d bytes, want %q", e.Type(), err, used, words)
	}
}

func chain(pointers int) (first link) {
	for range pointers {
		first = link{Next: new(first)}
	}
	return first
}

func TestNestingHasALimit(t *testing.T) {
	survives(t, chain(MaxNesting))
	refused(t, chain(MaxNesting+1), maxSize, fs.ErrInvalid, "field Next.Next.Next")
	type labelled struct {
		Labels map[string]string
		Next   *labelled
	}
	last := labelled{Labels: map[string]string{"one": "too deep"}}
	for range MaxNesting {
		last = labelled{Next: new(last)}
	}
	refused(t, last, maxSize, errTooDeep, "Next.Labels: ")
	refused(t, chain(100*MaxNesting), maxSize, fs.ErrInvalid, "nested more than 1000 deep")
}

func TestCyclesAreRefused(t *testing.T) {
	ring := &link{Next: &link{Next: &link{}}}
	ring.Next.Next.Next = ring
	refused(t, struct{ Ring *link }{ring}, maxSize, errCycle, "field Ring.Next")

	slice := sampletypes.Nest{nil, nil}
	slice[1] = slice
	refused(t, slice, maxSize, errCycle, "element [1]")

	type table map[string]table
	m := table{}
	m["self"] = m
	refused(t, struct{ Table table }{m}, maxSize, fs.ErrInvalid, "field Table[]: the value is cyclic")

	heavy := &sampletypes.Tree{Name: strings.Repeat("x", 1<<20), ByName: map[string]*sampletypes.Tree{}}
	heavy.ByName["self"] = heavy
	refused(t, heavy, 64<<20, errCycle, "field ByName[]")
}

func TestNaNIsNoKeyOfAGoMap(t *testing.T) {
	type key struct{ At [2]float64 }
	v := struct{ Points map[key]int }{map[key]int{{[2]float64{1, math.NaN()}}: 1}}
	refused(t, v, maxSize, fs.ErrInvalid, "field Points[key].At[1]: NaN cannot be a key")
}

func TestMarshalersErrorsComeBack(t *testing.T) {
	refused(t, struct{ Heat []sampletypes.Celsius }{make([]sampletypes.Celsius, 1)}, maxSize, sampletypes.ErrNoReading, "field Heat[0]: ")
	refused(t, sampletypes.Celsius{}, maxSize, fs.ErrInvalid, "MarshalBinary: no reading")
	if _, _, err := must(NewEncoder[func()](codec.JSON, 9)).Encode(new(func())); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("a codec's error: %v", err)
	}
}

// blob is a marshaler whose bytes cost nothing to make.
type blob struct{ bytes *[]byte }

func (b blob) MarshalBinary() ([]byte, error) { return *b.bytes, nil }
func (*blob) UnmarshalBinary([]byte) error    { return nil }

func TestLargeValuesAreRefusedUnbuilt(t *testing.T) {
	const largest = 8 << 20
	half := make([]byte, largest/2)
	refused(t, struct{ A, B []byte }{half, half}, largest, fault.ErrNeverFits, "8388616 bytes")
	refused(t, struct{ Parts [][]byte }{[][]byte{half, half, half}}, largest, fault.ErrNoSpace, "field Parts[1]: ")
	refused(t, map[int]blob{1: {&half}, 2: {&half}}, largest, fault.ErrNeverFits, "element []: ")
	refused(t, make([]struct{}, math.MaxInt), largest, fault.ErrNeverFits, "")
	refused(t, append(half, append(half, 0)...), largest, fault.ErrNeverFits, "8388609 bytes")
}

// Each of these is a few kilobytes, whose encoding would have 2^200 parts. Without the sizes
// that the measurer remembers, it would walk a terabyte of that.
func TestExponentialValuesAreRefusedUnwalked(t *testing.T) {
	type fork struct{ Left, Right *fork }
	type table map[bool]table
	var (
		pointers *fork
		slices   sampletypes.Nest
		maps     table
	)
	for range 200 {
		pointers, slices, maps = &fork{pointers, pointers}, sampletypes.Nest{slices, slices}, table{false: maps, true: maps}
	}
	refused(t, pointers, maxSize, fault.ErrNeverFits, "field Left.Left")
	refused(t, slices, maxSize, fault.ErrNeverFits, "element [0][0]")
	refused(t, maps, maxSize, fault.ErrNeverFits, "element [][]")

	var fitting sampletypes.Nest
	for range 16 {
		fitting = sampletypes.Nest{fitting, fitting}
	}
	e := must(NewEncoder[sampletypes.Nest](nil, 1<<17-1))
	if got := len(encode(e, &fitting)); got != e.largest {
		t.Errorf("one that just fits has %d bytes", got)
	}
}

func undecoded[T any](t *testing.T, damaged []byte) {
	t.Helper()
	e := must(newEncoder[T]())
	var err, jsonErr error
	used := allocated(func() {
		err = e.Decode(damaged, new(T))
		_, jsonErr = e.Type().AppendJSON(nil, damaged)
	})
	if !errors.Is(err, ErrMalformed) || !errors.Is(jsonErr, ErrMalformed) || used > 64<<10 {
		t.Errorf("%v: got %v and %v after allocating %d bytes", e.Type(), err, jsonErr, used)
	}
}

func TestDamagedCountsAllocateNothing(t *testing.T) {
	huge := binary.AppendUvarint(nil, 1<<40)
	undecoded[[]string](t, huge)
	undecoded[[]struct{}](t, huge)
	undecoded[map[int]int](t, huge)
	undecoded[map[struct{}]struct{}](t, huge)
	undecoded[*[1 << 30]byte](t, []byte{1, 0})
	undecoded[*int8](t, []byte{2, 0})
	undecoded[sampletypes.Nest](t, append(bytes.Repeat([]byte{1}, MaxNesting+1), 0))
	undecoded[sampletypes.Nest](t, bytes.Repeat([]byte{1}, 16<<20))

	// Each count alone would fit in the bytes that follow it.
	plausible := bytes.Repeat(binary.AppendUvarint(nil, 1<<20), MaxNesting/2)
	undecoded[sampletypes.Nest](t, append(plausible, make([]byte, 1<<20)...))
}

func TestBuffersKeepNothingLargeAlive(t *testing.T) {
	e := must(newEncoder[[]string]())
	room := func(size int) weak.Pointer[byte] {
		encoded, buffer, _ := e.Encode(&[]string{strings.Repeat("x", size)})
		defer buffer.Recycle()
		return weak.Make(&encoded[0])
	}
	for size, collections := range map[int]int{maxSmall: 2, maxPooled: 1} {
		large := room(size)
		for range collections {
			room(1) // small values keep the buffer itself in use
			runtime.GC()
		}
		if large.Value() != nil {
			t.Errorf("room for %d bytes has outlived %d collections", size, collections)
		}
	}
}
