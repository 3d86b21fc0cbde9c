package layout

import (
	"encoding/json"
	"math"
	"sync/atomic"
	"testing"
	"time"
)

func jsonOf[T any](v T) string {
	c := must(newEncoder[T]())
	return string(must(must(Parse(c.Type().Marshal())).AppendJSON(nil, encode(c, &v))))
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
	keys, key := must(NewKey[[2]padded]()), [2]padded{{1, 2, 3}}
	floats := must(NewOrdered[float32]())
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
		{string(must(counters.Type().AppendJSON(nil, encode(counters, &counter)))), `{"N":-3,"B":true}`},
		{string(must(keys.Type().AppendKeyJSON(nil, must(keys.Append(nil, &key))))), `[{"A":1,"B":2,"C":3},{"A":0,"B":0,"C":0}]`},
		{string(must(floats.Type().AppendOrderedJSON(nil, order, rest))), `-0.1`},
	} {
		if got, want := c[0], c[1]; got != want || !json.Valid([]byte(got)) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
