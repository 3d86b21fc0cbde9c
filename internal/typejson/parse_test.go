package typejson

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/testing/sampletypes"
)

// reprint parses text as a T, and returns how that is printed, or else the error.
func reprint[T any](text string) string { return reprintAs(typeOf[T](), text) }

func reprintAs(typ *layout.Type, text string) string {
	typ = must(layout.Parse(typ.Marshal()))
	b, err := Parse(typ, []byte(text), 1<<20)
	if errors.Is(err, fs.ErrInvalid) {
		return err.Error()
	}
	return string(must(Append(typ, nil, must(b, err))))
}

type network struct {
	Addr   netip.Addr
	Port   netip.AddrPort
	Prefix netip.Prefix
	URL    url.URL
	When   time.Time
	Tags   map[string][]string
	Next   *network
}

func TestParseJSONTakesWhatIsPrinted(t *testing.T) {
	type counters struct {
		N atomic.Int32
		B atomic.Bool
	}
	for text, reprint := range map[string]func(string) string{
		jsonOf(sampletypes.SomeRecord()): reprint[sampletypes.Record],
		`18446744073709551615`:           reprint[uint64],
		`-9223372036854775808`:           reprint[int64],
		`["NaN","+Inf","-Inf",-0,1e+21,5e-324,"NaN(0x7ff0000000000001)"]`: reprint[[]float64],
		`[0.1,"NaN","NaN(0x7f800001)"]`:                                   reprint[[]float32],
		`"\"\\ud800\n\u001b�😀"`:                                           reprint[string],
		`{"base64":"/w=="}`:                                               reprint[string],
		`"AP8="`:                                                          reprint[[]byte],
		`{"unix":253402300800,"nanos":2}`:                                 reprint[time.Time],
		`{"N":-3,"B":true}`:                                               reprint[counters],
		`[]`:                                                              reprint[[1 << 30]struct{}],
		`[{},{}]`:                                                         reprint[[]struct{}],
		`[["a",2],[{"base64":"/w=="},1]]`:                                 reprint[map[string]int],
		`[":80","[fe80::1%a:]b]:1"]`:                                      reprint[[]netip.AddrPort],
		`["","10.0.0.1/8",{"base64":"AQI="}]`:                             reprint[[]netip.Prefix],
	} {
		if got := reprint(text); got != text {
			t.Errorf("got  %s\nwant %s", got, text)
		}
	}
}

func TestParseJSONOfWhatPeopleType(t *testing.T) {
	deep := func(n int) string { return strings.Repeat(`{"Next":`, n) + "{}" + strings.Repeat("}", n) }
	type chain struct{ Next *chain }
	for _, c := range [][2]string{
		{reprint[sampletypes.Padded](` { "C" : 3,` + "\r\n" + `"A":1 } `), `{"A":1,"B":0,"C":3}`},
		{reprint[network](`{}`), jsonOf(network{})},
		{reprint[sampletypes.Record](`{"Blob":null,"rows":null}`), jsonOf(sampletypes.Record{})},
		{reprint[time.Time](`"2026-01-02T03:04:05+01:00"`), `"2026-01-02T02:04:05Z"`},
		{reprint[[]time.Time](`["2026-01-02 03:04:05.5+01:00","2026-01-02T03:04:05+0100"]`), `["2026-01-02T02:04:05.5Z","2026-01-02T02:04:05Z"]`},
		{reprint[int64](`9007199254740993.0`), `9007199254740993`},
		{reprint[string](`"\ud83d\ude00\ufffd"`), `"😀�"`},
		{reprint[map[int]bool](`[[2,true]]`), `{"2":true}`},
		{reprint[chain](deep(layout.MaxNesting)), strings.Replace(deep(layout.MaxNesting), "{}", `{"Next":null}`, 1)},

		{reprint[sampletypes.Record](`{"rows":[{},{"A":128}]}`), `field rows[1].A: want an integer that fits int8, not 128`},
		{reprint[sampletypes.Record](`{"Pairs":[{"N":{"b\u001b":1}}]}`), `field Pairs[0].N: unknown field "b\x1b" (the fields are A, B, C)`},
		{reprint[sampletypes.Record](`{"Pairs":[{}]}`), `field Pairs: want 2 elements, not 1`},
		{reprint[sampletypes.Record](`{"id":1,"id":2}`), `field id: given twice`},
		{reprint[sampletypes.Record](`{"id":"1"}`), `field id: want an integer that fits int32, not the string "1"`},
		{reprint[sampletypes.Record](`{"id":1.5}`), `field id: want an integer that fits int32, not 1.5`},
		{reprint[sampletypes.Record](`{"Name":null}`), `field Name: want a string, not null`},
		{reprint[[]byte](`null`), `want bytes as a base64 string, not null`},
		{reprint[string](`{"base64":null}`), `want a string, or {"base64":"..."}: field base64: want bytes as a base64 string, not null`},
		{reprint[sampletypes.Record](`{"Blob":"a b"}`), `field Blob: want bytes as a base64 string, not the string "a b"`},
		{reprint[sampletypes.Record](`{"Z":[1]}`), `field Z: too few elements for [real,imaginary]`},
		{reprint[sampletypes.Record](`{"Z":[1,2,3]}`), `field Z[2]: too many for [real,imaginary]`},
		{reprint[sampletypes.Record](`{"When":{"unix":0,"nanos":1000000000}}`), `field When.nanos: want less than a second, not 1000000000`},
		{reprint[sampletypes.Record](`{"When":"2026-01-02"}`), `field When: want an RFC 3339 time, such as "2006-01-02T15:04:05Z", not the string "2026-01-02"`},
		{reprint[sampletypes.Record](`{"Name":"a`), `not JSON: it ends too soon`},
		{reprint[sampletypes.Record](`{} {}`), `not JSON: "{}" follows the value`},
		{reprint[sampletypes.Record](`[]`), `want an object, not an array`},
		{reprint[network](`{"Next":{"Tags":{"k":[1]}}}`), `field Next.Tags["k"][0]: want a string, not 1`},
		{reprint[network](`{"Addr":"1.2.3"}`), `field Addr: want an IP address, not the string "1.2.3"`},
		{reprint[struct{ T sampletypes.Celsius }](`{}`), `field T: missing, and only Celsius's own MarshalBinary knows its zero value`},
		{reprint[map[uint8]int](`{"x":1}`), `element [key]: want an integer that fits uint8, not x`},
		{reprint[map[float64]int](`[["NaN",1]]`), `element [0][0]: NaN cannot be a key`},
		{reprint[float32](`1e39`), `want a number that fits float32, "NaN", "+Inf" or "-Inf", not 1e39`},
		{reprint[float32](`"NaN(0x1)"`), `want a number that fits float32, "NaN", "+Inf" or "-Inf", not the string "NaN(0x1)"`},
		{reprint[string]("\"\xe9\""), `not JSON: the text is not UTF-8`},
		{reprint[string](`"\udce9"`), `\udce9 is half of a surrogate pair; give bytes that are not UTF-8 as {"base64":"..."}`},
		{reprint[chain](deep(layout.MaxNesting + 1)), `field Next.Next.Next.Next.Next.Next(...).Next.Next.Next.Next.Next.Next: nested more than 1000 deep`},
	} {
		if got, want := c[0], c[1]; got != want {
			t.Errorf("got  %.300s\nwant %.300s", got, want)
		}
	}
}

func TestParseJSONBuildsNothingTooLarge(t *testing.T) {
	type wide struct{ B [1 << 16]byte }
	type wordy struct{ S [1 << 24]string }
	for text, typ := range map[string]*layout.Type{"[" + strings.Repeat("{},", 1<<20) + "{}]": typeOf[[]wide](), "{}": typeOf[wordy]()} {
		if _, err := Parse(typ, []byte(text), 1<<17); !errors.Is(err, fault.ErrNeverFits) {
			t.Errorf("%v: %v", typ, err)
		}
	}
}

func TestWhatAJSONCodecStoredSurvives(t *testing.T) {
	typ := layout.MustDescribe[[]byte](codec.JSON)
	for stored, want := range map[string]string{
		`{"a": [1.0, 1e400]}`: `{"a":[1.0,1e400]}`,
		"not JSON\xff":        "not JSON\xff",
		"":                    "",
		`{"base64":"aGk="}`:   `{"\u0062ase64":"aGk="}`, // and not "hi"
		`{"base64":"MQ=="}`:   `{"base64":"MQ=="}`,      // "1" would have been shown as itself
	} {
		if got := must(Parse(typ, must(Append(typ, nil, []byte(stored))), 100)); string(got) != want {
			t.Errorf("%q came back as %q", stored, got)
		}
	}
}

func TestKeysFromJSONAreGosOwn(t *testing.T) {
	type score struct {
		F    float32
		Name string
	}
	sorted, k := must(layout.NewSorted[score]()), score{0, "a\x00 long name"}
	typ := sorted.Type()
	key := must(ParseKey(typ, []byte(`{"Name":"a\u0000 long name","F":-0}`)))
	got := must(typ.SortKey(key))
	if !bytes.Equal(key, must(must(layout.NewKey[score]()).Append(nil, &k))) || VerifyKey(typ, key) != nil || !bytes.Equal(got, must(sorted.Append(nil, &k))) {
		t.Errorf("got %x, whose sorted form is %x", key, got)
	}
	for text, want := range map[string]string{`{"F":1}`: "field Name: missing", `{"F":"NaN","Name":""}`: "field F: NaN cannot be a key"} {
		if _, err := ParseKey(typ, []byte(text)); !errors.Is(err, fs.ErrInvalid) || err.Error() != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
	for _, f := range []float64{math.Copysign(0, -1), math.NaN()} {
		if err := VerifyKey(typeOf[float64](), encode(must(newEncoder[float64]()), &f)); !errors.Is(err, layout.ErrMalformed) {
			t.Errorf("the key %v: %v", f, err)
		}
	}
}

func TestExtendedValuesSurviveTheirJSON(t *testing.T) {
	for text, typ := range map[string]*layout.Type{jsonOf(sampletypes.SomeTree()): typeOf[sampletypes.Tree](), jsonOf(sampletypes.SomeTask()): typeOf[sampletypes.Task]()} {
		typ = must(layout.Parse(typ.Marshal()))
		if again := must(Append(typ, nil, must(Parse(typ, []byte(text), math.MaxInt)))); string(again) != text {
			t.Errorf("got  %s\nwant %s", again, text)
		}
	}
}
