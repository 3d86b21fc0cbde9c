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
		sorted := must(s.Append(nil, &a))
		var back K
		if err := s.Decode(sorted, &back); err != nil || compare(back, a) != 0 {
			t.Fatalf("%#v came back as %#v, %v", a, back, err)
		}
		text, want := must(s.Type().AppendSortedJSON(nil, sorted)), must(s.Type().AppendKeyJSON(nil, must(s.plain.Append(nil, &a))))
		if !bytes.Equal(text, want) {
			t.Fatalf("%s is shown as %s", want, text)
		}
		for _, b := range keys {
			other := must(s.Append(make([]byte, 3, 20), &b))[3:]
			if got := bytes.Compare(sorted, other); got != compare(a, b) {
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
	sorted, err := must(NewSorted[key]()).Append(nil, &key{-2, "a\x00", -1, time.Unix(1, 2)})
	if want := unhex("7f fe 61 00 ff 00 00 40 7f ff ff 80 00 00 00 00 00 00 01 00 00 00 02"); !bytes.Equal(sorted, want) || err != nil {
		t.Errorf("got % x, %v", sorted, err)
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

// Whatever Decode accepts must be just what Append gives, or one key could be stored twice.
func FuzzSorted(f *testing.F) {
	type short struct {
		Ratio float32
		Text  string
	}
	for _, text := range []string{"", "00 00", "61 00 00 00 00", "80 00 00 00 00 00", "80 00 00 00 00 00 00", "7f ff ff ff 00 00", "ff c0 00 00 00 00",
		"80 00 00 00 00 01 00 00", "80 00 00 00 61 61 61 61 00", "80 00 00 00 00 00 00 00 ff ff ff ff"} {
		f.Add(unhex(text))
	}
	f.Fuzz(func(t *testing.T, sorted []byte) {
		requireCanonical[short](t, sorted)
		requireCanonical[everyOrder](t, sorted)
		requireCanonical[string](t, sorted)
		requireCanonical[time.Time](t, sorted)
	})
}

func requireCanonical[K comparable](t *testing.T, sorted []byte) {
	s := must(NewSorted[K]())
	var k K
	err := s.Decode(sorted, &k)
	if _, jsonErr := s.Type().AppendSortedJSON(nil, sorted); (err == nil) != (jsonErr == nil) {
		t.Fatalf("Decode: %v, but AppendSortedJSON: %v", err, jsonErr)
	}
	if err != nil {
		return
	}
	if again, err := s.Append(nil, &k); !bytes.Equal(again, sorted) || err != nil {
		t.Fatalf("% x is %#v, which is % x, %v", sorted, k, again, err)
	}
}
