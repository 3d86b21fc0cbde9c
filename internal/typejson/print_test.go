package typejson

import (
	"encoding/json"
	"math"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/testing/sampletypes"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newEncoder[T any]() (*layout.Encoder[T], error) { return layout.NewEncoder[T](nil, math.MaxInt) }

func typeOf[T any]() *layout.Type { return layout.MustDescribe[T](nil) }

func encode[T any](e *layout.Encoder[T], v *T) []byte {
	var b layout.Buffer
	return must(&b, e.Append(&b, v)).Bytes
}

func jsonOf[T any](v T) string {
	c := must(newEncoder[T]())
	return string(must(Append(must(layout.Parse(c.Type().Marshal())), nil, encode(c, &v))))
}

func TestJSON(t *testing.T) {
	var counter struct {
		N atomic.Int32
		B atomic.Bool
	}
	counter.N.Store(-3)
	counter.B.Store(true)
	counters := must(newEncoder[struct {
		N atomic.Int32
		B atomic.Bool
	}]())
	keys, key := must(layout.NewKey[[2]sampletypes.Padded]()), [2]sampletypes.Padded{{A: 1, B: 2, C: 3}}
	floats := must(layout.NewOrdered[float32]())
	order, rest, _ := floats.Split(-0.1)
	for _, c := range [][2]string{
		{jsonOf(sampletypes.SomeRecord()), `{"id":-1,"Name":"né","Blob":"AP8=","rows":[{"A":1,"B":2,"C":3}],"When":"1970-01-01T00:00:01.000000005Z",` +
			`"Pairs":[{"Key":"","N":{"A":0,"B":0,"C":0}},{"Key":"k","N":{"A":0,"B":0,"C":0}}],"Z":[1,-2]}`},
		{jsonOf(uint64(math.MaxUint64)), `18446744073709551615`},
		{jsonOf([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1e6, 1e21, 5e-324}), `["NaN","+Inf","-Inf",-0,1000000,1e+21,5e-324]`},
		{jsonOf([]float32{0.1, float32(math.NaN()), math.Float32frombits(0xffc00001)}), `[0.1,"NaN","NaN(0xffc00001)"]`},
		{jsonOf("\"\\\n\x1b\u009b\u202e😀"), `"\"\\\n\u001b\u009b\u202e😀"`},
		{jsonOf("\xff"), `{"base64":"/w=="}`},
		{jsonOf(time.Time{}), `"0001-01-01T00:00:00Z"`},
		{jsonOf(time.Unix(year10000-1, 0)), `"9999-12-31T23:59:59Z"`},
		{jsonOf(time.Unix(year0, 0)), `"0000-01-01T00:00:00Z"`},
		{jsonOf(time.Unix(year10000, 2)), `{"unix":253402300800,"nanos":2}`},
		{jsonOf([1 << 30]struct{}{}), `[]`},
		{jsonOf(struct{ _, A bool }{A: true}), `{"A":true}`},
		{string(must(Append(counters.Type(), nil, encode(counters, &counter)))), `{"N":-3,"B":true}`},
		{string(must(AppendKey(keys.Type(), nil, must(keys.Append(nil, &key))))), `[{"A":1,"B":2,"C":3},{"A":0,"B":0,"C":0}]`},
		{string(must(AppendOrdered(floats.Type(), nil, order, rest))), `-0.1`},
	} {
		if got, want := c[0], c[1]; got != want || !json.Valid([]byte(got)) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestExtendedJSON(t *testing.T) {
	stored := func(name, b string) string {
		return string(must(Append(layout.MustDescribe[int](namedCodec{name: name}), nil, []byte(b))))
	}
	for _, c := range [][2]string{
		{jsonOf(sampletypes.SomeTask()), `{"Tags":["x",""],"Counts":{"a":1,"b":2},"Retry":0,"Peer":"[fe80::1%eth0]:80","Net":"10.0.0.0/8",` +
			`"Source":"https://u:p@example.com/a?b","Set":{"-1":{}},"Marks":[{},{}],"Heat":["BQ=="],"private":["AQ==",""]}`},
		{jsonOf(sampletypes.Tree{ByName: map[string]*sampletypes.Tree{"\x1b": nil, "a": {ByName: map[string]*sampletypes.Tree{}}}}),
			`{"Name":"","Children":[],"ByName":{"\u001b":null,"a":{"Name":"","Children":[],"ByName":{}}}}`},
		{jsonOf(map[string]int(nil)), `null`},
		{jsonOf(map[[2]int]bool{{2, 1}: true, {1, 2}: false}), `[[[1,2],false],[[2,1],true]]`},
		{jsonOf(map[string]int{"\xff": 1, "a": 2}), `[["a",2],[{"base64":"/w=="},1]]`},
		{jsonOf(map[netip.Addr]netip.AddrPort{{}: netip.AddrPortFrom(netip.Addr{}, 80)}), `{"":":80"}`},
		{jsonOf(netip.Prefix{}), `""`},
		{stored("json", "{\n \"a\": [1e999, \"\u202e\u009b<\"]\n}\n"), `{"a":[1e999,"\u202e\u009b<"]}`},
		{stored("json", "{"), `{"base64":"ew=="}`},
		{stored("json", "\"\xff\""), `{"base64":"Iv8i"}`},
		{stored("json", ""), `{"base64":""}`},
		{stored("other", "{}"), `"e30="`},
	} {
		if got, want := c[0], c[1]; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// namedCodec is a codec of which only the name is used.
type namedCodec struct {
	codec.Codec
	name string
}

func (c namedCodec) Name() string { return c.name }
