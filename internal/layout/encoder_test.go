package layout

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"math"
	"net/netip"
	"reflect"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/casement/casement/internal/testing/sampletypes"
)

// roundTrip decodes from an odd address, then overwrites the source to show that nothing was kept.
func roundTrip[T any](t *testing.T, v T) (got T) {
	t.Helper()
	c := must(newEncoder[T]())
	buffer := Buffer{Bytes: []byte{9}}
	if err := c.Append(&buffer, &v); err != nil {
		t.Fatal(err)
	}
	b := buffer.Bytes[1:]
	if view, ok := c.View(&v); ok && !bytes.Equal(view, b) {
		t.Errorf("View % x, Append % x", view, b)
	}
	if err := c.Decode(b, &got); err != nil {
		t.Fatal(err)
	}
	clear(b)
	return got
}

func survives[T any](t *testing.T, v T) {
	t.Helper()
	if got := roundTrip(t, v); !reflect.DeepEqual(got, v) {
		t.Errorf("got %v, want %v", got, v)
	}
}

func TestValuesSurvive(t *testing.T) {
	survives(t, sampletypes.SomeRecord())
	survives(t, sampletypes.Record{})
	survives(t, struct{}{})
	survives(t, sampletypes.Padded{A: 1, B: 2, C: 3})
	survives(t, "")
	survives(t, "\xff\x00")
	survives(t, []byte(nil))
	survives(t, bytes.Repeat([]byte("x"), 1<<20))
	survives(t, []sampletypes.Padded{{A: 1, B: 2, C: 3}, {A: 4, B: 5, C: 6}})
	survives(t, [][3]byte{{1, 2, 3}})
	survives(t, stamp(time.Unix(5, 6).UTC()))
	survives(t, struct{ time.Time }{})
}

func TestTimesKeepTheirInstant(t *testing.T) {
	for _, v := range []time.Time{
		{}, time.Now(), time.Date(-5000, 1, 2, 3, 4, 5, 6, time.FixedZone("x", 3600)),
		time.Unix(math.MaxInt64, 999999999), time.Unix(math.MinInt64, 0), time.Unix(math.MaxInt64-62135596800, 1),
	} {
		if got := roundTrip(t, v); !got.Equal(v) || got.Location() != time.UTC {
			t.Errorf("got %v, want %v", got, v)
		}
	}
}

func TestDecodeRefusesDamage(t *testing.T) {
	c, v := must(newEncoder[sampletypes.Record]()), sampletypes.SomeRecord()
	whole := encode(c, &v)
	errs := []error{
		c.Decode(append(whole, 0), &v),
		c.Decode(unhex("00000000 ffffffffffffffffff01"), &v),
		must(newEncoder[int64]()).Decode(make([]byte, 7), new(int64)),
		must(newEncoder[int64]()).Decode(make([]byte, 9), new(int64)),
		must(newEncoder[struct{}]()).Decode(make([]byte, 1), new(struct{})),
		must(newEncoder[[]int32]()).Decode(make([]byte, 6), new([]int32)),
		must(newEncoder[time.Time]()).Decode(unhex("0000000000000000 00ca9a3b"), new(time.Time)),
	}
	for n := range whole {
		errs = append(errs, c.Decode(whole[:n], &v))
	}
	for i, err := range errs {
		if !errors.Is(err, ErrMalformed) {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestKeysAreCanonical(t *testing.T) {
	c := must(NewKey[sampletypes.Compound]())
	now, minusZero := time.Now(), math.Copysign(0, -1)
	clean := sampletypes.Compound{A: 1, S: "ab", T: now.UTC()}
	dirty := sampletypes.Compound{A: 1, F: [2]float32{0, float32(minusZero)}, Z: complex(0, minusZero), S: "ab", T: now.In(time.FixedZone("x", 60))}
	memory := bytesAt(unsafe.Pointer(&dirty), 16)
	memory[1], memory[12], memory[15] = 7, 7, 7 // padding and the blank field
	want := must(c.Append(nil, &clean))
	if got := must(c.Append(nil, &dirty)); !bytes.Equal(got, want) {
		t.Errorf("got % x, want % x", got, want)
	}
	var back sampletypes.Compound
	if err := c.Decode(want, &back); err != nil || back != clean {
		t.Errorf("got %v, %v", back, err)
	}
	clean.S, clean.U = "a", "b"
	if bytes.Equal(must(c.Append(nil, &clean)), want) {
		t.Error("the border between two strings is lost")
	}
	for want, k := range map[string]sampletypes.Compound{
		"field F[1]: NaN cannot be a key": {F: [2]float32{1, float32(math.NaN())}},
		"field Z: NaN cannot be a key":    {Z: complex(1, math.NaN())},
	} {
		if _, err := c.Append(nil, &k); !errors.Is(err, ErrNaN) || !errors.Is(err, fs.ErrInvalid) || err.Error() != want {
			t.Errorf("%v: %v", k, err)
		}
	}
	gappy := [2]sampletypes.Padded{{A: 1, B: 2, C: 3}, {A: 4, B: 5, C: 6}}
	if got := must(must(NewKey[[2]sampletypes.Padded]()).Append(nil, &gappy)); len(got) != 22 {
		t.Errorf("padding in % x", got)
	}
}

func checkOrder[K cmp.Ordered](t *testing.T, gen *rapid.Generator[K]) {
	o := must(NewOrdered[K]())
	t.Run(o.Type().String(), rapid.MakeCheck(func(t *rapid.T) {
		a, b := gen.Draw(t, "a"), gen.Draw(t, "b")
		ao, ar, aErr := o.Split(a)
		bo, br, bErr := o.Split(b)
		if got := cmp.Or(cmp.Compare(ao, bo), bytes.Compare(ar, br)); got != cmp.Compare(a, b) || aErr != nil || bErr != nil {
			t.Fatalf("compared as %d; %v, %v", got, aErr, bErr)
		}
		if back, err := o.Join(ao, ar); back != a || err != nil {
			t.Fatalf("joined as %v, %v", back, err)
		}
		// Join takes only what Split gives.
		order := rapid.Uint64().Draw(t, "order")
		if k, err := o.Join(order, ar); err == nil {
			if again, _, _ := o.Split(k); again != order {
				t.Fatalf("%v splits to %#x", k, again)
			}
		}
	}))
}

func TestOrder(t *testing.T) {
	checkOrder(t, rapid.Int8())
	checkOrder(t, rapid.Int16())
	checkOrder(t, rapid.Int32())
	checkOrder(t, rapid.Int())
	checkOrder(t, rapid.Uint8())
	checkOrder(t, rapid.Uint32())
	checkOrder(t, rapid.Uintptr())
	checkOrder(t, rapid.Float32())
	checkOrder(t, rapid.Float64())
	checkOrder(t, rapid.SampledFrom([]float64{math.Inf(-1), -5e-324, math.Copysign(0, -1), 0, 5e-324, math.Inf(1)}))
	checkOrder(t, rapid.StringOf(rapid.RuneFrom([]rune{0, 'a', 'é'})))
	if _, _, err := must(NewOrdered[float32]()).Split(float32(math.NaN())); !errors.Is(err, ErrNaN) {
		t.Errorf("NaN: %v", err)
	}
}

func TestNothingEscapes(t *testing.T) {
	flat, text, mixed := must(newEncoder[sampletypes.Padded]()), must(newEncoder[string]()), must(newEncoder[sampletypes.Record]())
	number, composite := must(NewKey[int]()), must(NewKey[sampletypes.Compound]())
	words, floats := must(NewOrdered[string]()), must(NewOrdered[float64]())
	addrs, buffer := must(NewKey[netip.AddrPort]()), NewBuffer()
	stored := make([]byte, 256) // as in a container, what is decoded is not on the stack
	store := func(b []byte) []byte { return stored[:copy(stored, b)] }
	allocs := testing.AllocsPerRun(10, func() {
		var scratch [256]byte
		p, s, r, n, k := sampletypes.Padded{}, string(scratch[:9]), sampletypes.Record{}, 5, sampletypes.Compound{}
		view, _ := flat.View(&p)
		_ = flat.Decode(store(view), &p)
		_, _ = text.View(&s)
		buffer.Bytes = buffer.Bytes[:0]
		_ = mixed.Append(buffer, &r)
		_ = mixed.Decode(buffer.Bytes, &r)
		a := netip.AddrPortFrom(netip.IPv6Loopback(), 1)
		_ = addrs.Decode(store(must(addrs.Append(scratch[:0], &a))), &a)
		_ = number.Decode(store(must(number.Append(scratch[:0], &n))), &n)
		b, _ := composite.Append(scratch[:0], &k)
		_ = composite.Decode(store(b), &k)
		_, _, _ = words.Split(s)
		order, rest, _ := floats.Split(1.5)
		_, _ = floats.Join(order, rest)
		_, _ = Flat[sampletypes.Padded]()
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkFlatValue(b *testing.B) {
	c := must(newEncoder[uint64]())
	var in, out uint64
	for b.Loop() {
		view, _ := c.View(&in)
		if err := c.Decode(view, &out); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSplit(b *testing.B) {
	o := must(NewOrdered[int64]())
	for b.Loop() {
		if _, _, err := o.Split(5); err != nil {
			b.Fatal(err)
		}
	}
}
