package typejson

import (
	"encoding/json"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/casement/casement/internal/layout"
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

// celsius is a marshaler whose bytes the format does not describe.
type celsius struct{ degrees *int8 }

func (c celsius) MarshalBinary() ([]byte, error) { return []byte{byte(*c.degrees)}, nil }

func (c *celsius) UnmarshalBinary(b []byte) error {
	c.degrees = new(int8(b[0]))
	return nil
}

type padded struct {
	A int8
	B int64
	C uint16
}

type record struct {
	id    int32
	Name  string
	Blob  []byte
	rows  []padded
	When  time.Time
	Pairs [2]struct {
		Key string
		N   padded
	}
	Z complex64
}

func sample() record {
	r := record{id: -1, Name: "né", Blob: []byte{0, 255}, rows: []padded{{1, 2, 3}}, When: time.Unix(1, 5).UTC(), Z: 1 - 2i}
	r.Pairs[1].Key = "k"
	return r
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
	keys, key := must(layout.NewKey[[2]padded]()), [2]padded{{1, 2, 3}}
	floats := must(layout.NewOrdered[float32]())
	order, rest, _ := floats.Split(-0.1)
	for _, c := range [][2]string{
		{jsonOf(sample()), `{"id":-1,"Name":"né","Blob":"AP8=","rows":[{"A":1,"B":2,"C":3}],"When":"1970-01-01T00:00:01.000000005Z",` +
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
