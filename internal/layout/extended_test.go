package layout

import (
	"bytes"
	"errors"
	"io"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/testing/sampletypes"
)

type link struct {
	N    int
	Next *link
}

// level is basic, so its marshalers are never used.
type level int16

func (level) MarshalBinary() ([]byte, error) { panic("not reached") }
func (*level) UnmarshalBinary([]byte) error  { panic("not reached") }

func TestExtendedValuesSurvive(t *testing.T) {
	type stamped struct {
		time.Time
		Tags []string
	}
	type located struct {
		*url.URL
		Depth int
	}
	type base struct{ P *int }
	type derived struct {
		base
		addr netip.Addr
	}
	survives(t, sampletypes.SomeTask())
	survives(t, sampletypes.SomeTree())
	survives(t, sampletypes.Nest{nil, {nil}})
	survives(t, stamped{time.Unix(1, 2).UTC(), []string{"kept"}})
	survives(t, located{&url.URL{Host: "h"}, 3})
	survives(t, derived{base{new(1)}, netip.IPv6Loopback()})
	survives(t, map[level][]*level{1: {new(level(2))}})
	survives(t, big.NewInt(-1<<62))
	survives(t, (*link)(nil))
	survives(t, new((*int)(nil)))
	survives(t, map[string]int(nil))
	survives(t, map[string]int{})
	type labels map[string]string
	survives(t, struct {
		L labels
		I map[string]int64
		F map[string]float64
		B map[string]bool
	}{labels{"": "a", "b": ""}, map[string]int64{"a": -1}, map[string]float64{"a": 0.5}, map[string]bool{"a": true, "b": false}})
	survives(t, labels{"long": strings.Repeat("x", 2*unmeasured)})
	survives(t, map[struct{}]struct{}{{}: {}})
	survives(t, strings.Fields(strings.Repeat("measured first ", unmeasured)))
	if got := roundTrip(t, []string{}); got != nil {
		t.Errorf("an empty slice came back as %#v", got)
	}
}

func TestSharedPointersComeBackApart(t *testing.T) {
	shared := new(7)
	if got := roundTrip(t, [2]*int{shared, shared}); got[0] == got[1] || got[0] == shared || *got[1] != 7 {
		t.Errorf("got %v", got)
	}
}

// The bytes in docs/format-types.md.
func TestExtendedFormatIsStable(t *testing.T) {
	type job struct {
		Tags []string
		Note map[uint8]string
		Next *job
	}
	e := must(newEncoder[job]())
	const descriptor = "02 06 03 1b04 1c0504 1a03 1d03 000454616773 01044e6f7465 02044e657874 11 08"
	if got := e.Type().Marshal(); !bytes.Equal(got, unhex(descriptor)) {
		t.Errorf("descriptor % x", got)
	}
	if got := encode(e, &job{[]string{"a"}, map[uint8]string{7: "b"}, &job{}}); !bytes.Equal(got, unhex("01 0161 02 07 0162 01 000000")) {
		t.Errorf("value % x", got)
	}
	type leaves struct {
		A netip.Addr
		P netip.AddrPort
		C sampletypes.Celsius
		E []struct{}
	}
	l, a := must(newEncoder[leaves]()), netip.MustParseAddr("1.2.3.4")
	const leavesDescriptor = "02 06 04 1f 20 1e0743656c73697573 1b05 1d04 000141 010150 020143 030145 150000"
	if got := l.Type().Marshal(); !bytes.Equal(got, unhex(leavesDescriptor)) {
		t.Errorf("descriptor % x", got)
	}
	v := leaves{a, netip.AddrPortFrom(a, 80), sampletypes.Degrees(9), make([]struct{}, 2)}
	if got := encode(l, &v); !bytes.Equal(got, unhex("0401020304 04010203045000 0109 020000")) {
		t.Errorf("value % x", got)
	}
	if got := must(codecType("json")).Marshal(); !bytes.Equal(got, unhex("02 01 00 21 04 6a736f6e")) {
		t.Errorf("a codec's descriptor % x", got)
	}
}

// checkOmitted compares a basic type that has tags with one that lacks them.
func checkOmitted[Tagged, Plain any](t *testing.T, full Plain, cleared Plain) {
	t.Helper()
	tagged, plain := must(newEncoder[Tagged]()), must(newEncoder[Plain]())
	asTagged := func(v Plain) *Tagged { return (*Tagged)(reflect.ValueOf(&v).UnsafePointer()) }
	if !bytes.Equal(tagged.Type().Marshal(), plain.Type().Marshal()) {
		t.Errorf("%v has another descriptor with its tags", plain.Type())
	}
	got, buffer, err := tagged.Encode(asTagged(full))
	if want := encode(plain, &cleared); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%v is stored as % x, %v, want % x", plain.Type(), got, err, want)
	}
	buffer.Recycle()
	var dirty Plain
	_ = plain.Decode(encode(plain, &full), &dirty)
	back := asTagged(dirty)
	if err := tagged.Decode(encode(plain, &full), back); err != nil || !reflect.DeepEqual(back, asTagged(cleared)) {
		t.Errorf("%v came back as %v, %v", plain.Type(), *back, err)
	}
}

func TestOmittedFieldsKeepTheirPlaceInBasicTypes(t *testing.T) {
	type pair struct{ A, Secret int32 }
	type taggedPair struct {
		A      int32
		Secret int32 `casement:"-"`
	}
	type mixed struct {
		Text  [2]string
		When  time.Time
		Pairs []pair
		N     int8
		Last  pair
	}
	type taggedMixed struct {
		Text  [2]string `casement:"-"`
		When  time.Time `casement:"-"`
		Pairs []taggedPair
		N     int8 `json:"n" casement:"-"`
		Last  taggedPair
	}
	checkOmitted[taggedPair](t, pair{1, 2}, pair{1, 0})
	checkOmitted[[2]taggedPair](t, [2]pair{{1, 2}, {3, 4}}, [2]pair{{1, 0}, {3, 0}})
	checkOmitted[[]taggedPair](t, []pair{{1, 2}, {3, 4}}, []pair{{1, 0}, {3, 0}})
	checkOmitted[taggedMixed](t,
		mixed{[2]string{"a", "b"}, time.Unix(1, 2), []pair{{1, 2}}, 3, pair{4, 5}}, mixed{Pairs: []pair{{1, 0}}, Last: pair{4, 0}})
}

func TestOmittedFieldsHaveNoPlaceInExtendedTypes(t *testing.T) {
	type guarded struct {
		mu   sync.Mutex `casement:"-"`
		N    int
		Done chan int `casement:"-"`
	}
	e := must(newEncoder[guarded]())
	v := guarded{N: 1, Done: make(chan int)}
	v.mu.Lock()
	if err := e.Decode(encode(e, &v), &v); err != nil || v.N != 1 || v.Done != nil || !v.mu.TryLock() {
		t.Errorf("got %+v, %v", &v, err)
	}
}

func TestKeysIgnoreTheTag(t *testing.T) {
	type key struct {
		Addr netip.Addr
		Port uint16 `casement:"-"`
	}
	type flatKey struct {
		N int8 `casement:"-"`
	}
	survives(t, map[key]flatKey{{Port: 1}: {}, {Port: 2}: {}})
	survives(t, map[flatKey]key{{1}: {}, {2}: {}})
	if got := must(must(NewKey[key]()).Append(nil, &key{Port: 1})); !bytes.Equal(got, []byte{0, 1, 0}) {
		t.Errorf("got % x", got)
	}
	if got := must(must(NewKey[flatKey]()).Append(nil, &flatKey{1})); !bytes.Equal(got, []byte{1}) {
		t.Errorf("got % x", got)
	}
}

func TestAddressesAreKeys(t *testing.T) {
	keys, seen := must(NewKey[netip.Addr]()), map[string]bool{}
	for _, text := range []string{"", "0.0.0.0", "::", "1.2.3.4", "::ffff:1.2.3.4", "fe80::1", "fe80::1%a", "fe80::1%b"} {
		a, _ := netip.ParseAddr(text)
		b := must(keys.Append(nil, &a))
		var back netip.Addr
		if err := keys.Decode(b, &back); err != nil || back != a || seen[string(b)] {
			t.Errorf("%q is % x, and came back as %v, %v", text, b, back, err)
		}
		seen[string(b)] = true
		if got := string(must(keys.Type().AppendKeyJSON(nil, b))); got != `"`+text+`"` {
			t.Errorf("%q is shown as %s", text, got)
		}
	}
	if err := keys.Decode(unhex("03 010203"), new(netip.Addr)); !errors.Is(err, ErrMalformed) {
		t.Errorf("an address of three bytes: %v", err)
	}
}

func TestDiffOfExtendedTypes(t *testing.T) {
	type one = struct{ A int }
	type withTags = struct {
		A    int
		Tags []string
	}
	type withFunc = struct {
		A int
		F func() `casement:"-"`
	}
	type withBoth = struct {
		F    func() `casement:"-"`
		A    int
		Tags []string
	}
	type uintLink struct {
		N    uint
		Next *uintLink
	}
	type turning struct {
		N    int
		Next *uintLink
	}
	json := must(codecType("json"))
	for want, pair := range map[string][2]*Type{
		"":                                       {typeOf[withBoth](), typeOf[withTags]()},
		"field Tags: not in the recorded type":   {typeOf[withTags](), typeOf[one]()},
		"field Tags: recorded, but missing here": {typeOf[one](), typeOf[withTags]()},
		"field Next.N: int here, but recorded as uint":                                {typeOf[link](), typeOf[turning]()},
		"element []: string here, but recorded as int":                                {typeOf[[]string](), typeOf[[]int]()},
		"element [key]: int here, but recorded as uint":                               {typeOf[map[int]int](), typeOf[map[uint]int]()},
		"element []: *int here, but recorded as int":                                  {typeOf[map[int]*int](), typeOf[map[int]int]()},
		"url.URL here, but recorded as Celsius":                                       {typeOf[url.URL](), typeOf[sampletypes.Celsius]()},
		`struct{A int} here, but recorded as codec "json"`:                            {typeOf[one](), json},
		`codec "gob" here, but recorded as codec "json"`:                              {must(codecType("gob")), json},
		"version 2 here, but recorded as version 1: one has a field that is left out": {typeOf[withFunc](), typeOf[one]()},
	} {
		if got := pair[0].Diff(must(Parse(pair[1].Marshal()))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// spoiler is a codec that changes what it is given, and ends as gob does at an empty input.
type spoiler struct{ codec.Codec }

func (s spoiler) Unmarshal(data []byte, v any) error {
	if len(data) == 0 {
		return io.EOF
	}
	defer clear(data)
	return s.Codec.Unmarshal(data, v)
}

func TestUsersMethodsCannotChangeWhatIsStored(t *testing.T) {
	stored := []byte(`{"a":1}`)
	v := map[string]int{"stale": 1}
	if err := must(NewEncoder[map[string]int](spoiler{codec.JSON}, 0)).Decode(stored, &v); err != nil || len(v) != 1 || stored[0] != '{' {
		t.Errorf("got %v, %v from what is now %q", v, err, stored)
	}
	stored = []byte{1, 9}
	if err := must(newEncoder[sampletypes.Celsius]()).Decode(stored, new(sampletypes.Celsius)); err != nil || stored[1] != 9 {
		t.Errorf("got %v from what is now %v", err, stored)
	}
}

func TestRefusalsToDecodeAreNotDamage(t *testing.T) {
	err := must(newEncoder[struct{ Heat []sampletypes.Celsius }]()).Decode(unhex("02 0109 00"), nil)
	if !errors.Is(err, fault.ErrDecode) || !errors.Is(err, sampletypes.ErrNoReading) || errors.Is(err, ErrMalformed) ||
		!strings.HasPrefix(err.Error(), "field Heat[1]: ") {
		t.Errorf("a marshaler's refusal: %v", err)
	}
	err = must(NewEncoder[int](spoiler{codec.JSON}, 0)).Decode(nil, nil)
	if !errors.Is(err, fault.ErrDecode) || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), "EOF") {
		t.Errorf("a codec's io.EOF: %v", err)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	type job struct {
		Path   string
		Tags   []string
		Limits map[string]int
	}
	v := job{"photos/2026/0001.jpg", []string{"resize", "urgent", "eu-west", "v2"}, map[string]int{"width": 1280, "height": 720, "quality": 85}}
	for name, c := range map[string]codec.Codec{"layout": nil, "json": codec.JSON} {
		b.Run(name, func(b *testing.B) {
			e := must(NewEncoder[job](c, maxSize))
			for b.Loop() {
				var back job
				encoded, buffer, _ := e.Encode(&v)
				if err := e.Decode(encoded, &back); err != nil {
					b.Fatal(err)
				}
				buffer.Recycle()
			}
		})
	}
}
