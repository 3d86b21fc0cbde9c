package layout

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// everyOrder has each sort of part that a sorted key may.
type everyOrder struct {
	Small int8
	Text  string
	_     bool
	Ratio float32
	Names [2]string
	ID    [2]byte
	When  time.Time
	Inner struct {
		Count uint16
		Price float64
	}
	Large int64
}

func (a everyOrder) compare(b everyOrder) int {
	return cmp.Or(
		cmp.Compare(a.Small, b.Small), cmp.Compare(a.Text, b.Text), cmp.Compare(a.Ratio, b.Ratio),
		slices.Compare(a.Names[:], b.Names[:]), bytes.Compare(a.ID[:], b.ID[:]), a.When.Compare(b.When),
		cmp.Compare(a.Inner.Count, b.Inner.Count), cmp.Compare(a.Inner.Price, b.Inner.Price), cmp.Compare(a.Large, b.Large))
}

var (
	sortedTexts = rapid.Custom(func(t *rapid.T) string {
		return string(rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 'a', 0xff}), 0, 9).Draw(t, "bytes"))
	})
	sortedFloats = rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1)}))
	sortedTimes  = rapid.Custom(func(t *rapid.T) time.Time {
		return time.Unix(rapid.Int64Range(-1<<40, 1<<40).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanoseconds"))
	})
)

// redraw changes one field, so that two keys often begin alike.
func (a everyOrder) redraw(t *rapid.T) everyOrder {
	rapid.SampledFrom([]func(){
		func() { a.Small = rapid.Int8().Draw(t, "small") },
		func() { a.Text = sortedTexts.Draw(t, "text") },
		func() { a.Ratio = float32(sortedFloats.Draw(t, "ratio")) },
		func() { a.Names[rapid.IntRange(0, 1).Draw(t, "i")] = sortedTexts.Draw(t, "name") },
		func() { a.ID[rapid.IntRange(0, 1).Draw(t, "i")] = rapid.Byte().Draw(t, "byte") },
		func() { a.When = sortedTimes.Draw(t, "when") },
		func() { a.When = a.When.Add(1) },
		func() { a.Inner.Count = rapid.Uint16().Draw(t, "count") },
		func() { a.Inner.Price = sortedFloats.Draw(t, "price") },
		func() { a.Large = rapid.Int64().Draw(t, "large") },
	}).Draw(t, "field")()
	return a
}

func requireSorted[K comparable](t *rapid.T, compare func(a, b K) int, keys ...K) {
	s := must(NewSorted[K]())
	for _, a := range keys {
		order, rest, err := s.Split(nil, &a)
		if back := must(s.Join(order, rest)); err != nil || compare(back, a) != 0 {
			t.Fatalf("%#v came back as %#v, %v", a, back, err)
		}
		text, want := must(s.typ.AppendSortedJSON(nil, order, rest)), must(s.typ.AppendKeyJSON(nil, must(s.Append(nil, &a))))
		if !bytes.Equal(text, want) {
			t.Fatalf("%s is shown as %s", want, text)
		}
		for _, b := range keys {
			otherOrder, otherRest, _ := s.Split(make([]byte, 3, 20), &b)
			if got := cmp.Or(cmp.Compare(order, otherOrder), bytes.Compare(rest, otherRest)); got != compare(a, b) {
				t.Fatalf("%#v and %#v compare as %d", a, b, got)
			}
		}
	}
}

func TestSortedKeysCompareFieldByField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := []everyOrder{{}}
		for range 20 {
			keys = append(keys, keys[len(keys)-1].redraw(t))
		}
		requireSorted(t, everyOrder.compare, keys...)
		requireSorted(t, cmp.Compare, rapid.SliceOf(sortedTexts).Draw(t, "texts")...)
		requireSorted(t, cmp.Compare, rapid.SliceOf(sortedFloats).Draw(t, "floats")...)
		requireSorted(t, cmp.Compare, rapid.SliceOf(rapid.Int32()).Draw(t, "numbers")...)
		requireSorted(t, time.Time.Compare, rapid.SliceOf(sortedTimes).Draw(t, "times")...)
		requireSorted(t, func(_, _ struct{}) int { return 0 }, struct{}{})
	})
}

func TestFormatOfSortedKeys(t *testing.T) {
	type key struct {
		Score int16
		Name  string
		Ratio float32
		When  time.Time
	}
	order, rest, err := must(NewSorted[key]()).Split(nil, &key{-2, "a\x00", -1, time.Unix(1, 2)})
	if want := unhex("7f ff ff 80 00 00 00 00 00 00 01 00 00 00 02"); order != 0x7ffe_6100ff0000_40 || !bytes.Equal(rest, want) || err != nil {
		t.Errorf("got %#x, % x, %v", order, rest, err)
	}
}

func TestPartsWithNoOrderAreNamed(t *testing.T) {
	failure := func(_ any, err error) error { return err }
	for mention, err := range map[string]error{
		"field Open: bool has no order":       failure(NewSorted[struct{ Open bool }]()),
		"element [].Z: complex64 has no":      failure(NewSorted[[2]struct{ Z complex64 }]()),
		"field Peer: netip.Addr has no order": failure(NewSorted[struct{ Peer netip.Addr }]()),
		"field Next":                          failure(NewSorted[struct{ Next *int }]()),
	} {
		if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want %s", err, mention)
		}
	}
}

// Whatever Join accepts must be just what Split gives, or one key could be stored twice.
func FuzzSorted(f *testing.F) {
	type short struct {
		Ratio float32
		Text  string
	}
	for _, order := range []uint64{0, 0x80000000_0000_0000, 0x80000000_0000_0001, 0x7fffffff_0000_0000, 0xffc00000_0000_0000, 0x80000000_0001_0000} {
		f.Add(order, []byte{})
		f.Add(order, []byte{0})
	}
	f.Add(uint64(0x80000000_61616161), []byte{0})
	f.Add(uint64(signBit), []byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, order uint64, rest []byte) {
		requireCanonical[short](t, order, rest)
		requireCanonical[everyOrder](t, order, rest)
		requireCanonical[string](t, order, rest)
		requireCanonical[time.Time](t, order, rest)
	})
}

func requireCanonical[K comparable](t *testing.T, order uint64, rest []byte) {
	s := must(NewSorted[K]())
	k, err := s.Join(order, rest)
	if _, jsonErr := s.typ.AppendSortedJSON(nil, order, rest); (err == nil) != (jsonErr == nil) {
		t.Fatalf("Join: %v, but AppendSortedJSON: %v", err, jsonErr)
	}
	if err != nil {
		return
	}
	orderAgain, restAgain, err := s.Split(nil, &k)
	if orderAgain != order || !bytes.Equal(restAgain, rest) || err != nil {
		t.Fatalf("%#x, % x is %#v, which is %#x, % x, %v", order, rest, k, orderAgain, restAgain, err)
	}
}
