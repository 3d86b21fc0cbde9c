package layout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// drawType makes up a supported Go type.
func drawType(t *rapid.T, depth int, flat bool) reflect.Type {
	leaves := []any{false, int8(0), uint16(0), int32(0), 0, float32(0), 0.0, complex64(0)}
	if !flat {
		leaves = append(leaves, "", time.Time{})
	}
	switch shape := rapid.IntRange(0, 4).Draw(t, "shape"); {
	case depth == 0 || shape == 4:
	case shape == 3 && !flat:
		if elem := drawType(t, depth-1, true); elem.Size() > 0 {
			return reflect.SliceOf(elem)
		}
	case shape == 2:
		return reflect.ArrayOf(rapid.IntRange(0, 3).Draw(t, "count"), drawType(t, depth-1, flat))
	default:
		fields := make([]reflect.StructField, rapid.IntRange(0, 4).Draw(t, "fields"))
		for i := range fields {
			fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: drawType(t, depth-1, flat)}
		}
		return reflect.StructOf(fields)
	}
	return reflect.TypeOf(rapid.SampledFrom(leaves).Draw(t, "leaf"))
}

func drawValue(t *rapid.T, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(rapid.Int64().Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns")).UTC()))
	case v.Kind() == reflect.Struct:
		for _, f := range v.Fields() {
			drawValue(t, f)
		}
	case v.Kind() == reflect.Slice:
		n := rapid.IntRange(0, 3).Draw(t, "len")
		v.Grow(n)
		v.SetLen(n)
		fallthrough
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			drawValue(t, v.Index(i))
		}
	case v.Kind() == reflect.String:
		v.SetString(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
	case v.Kind() == reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, "bool"))
	case v.CanComplex():
		v.SetComplex(complex(float64(rapid.Float32().Draw(t, "re")), 1))
	default:
		v.Set(reflect.ValueOf(rapid.Int64().Draw(t, "number")).Convert(v.Type()))
	}
}

func TestAnyTypeSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rt := reflect.StructOf([]reflect.StructField{{Name: "V", Type: drawType(t, 4, false)}})
		typ := must(describe(rt, anywhere))
		recorded := must(Parse(typ.Marshal()))
		if diff := typ.Diff(recorded); diff != "" || recorded.size != int(rt.Size()) {
			t.Fatalf("%v: size %d, %s", rt, recorded.size, diff)
		}
		in := reflect.New(rt)
		drawValue(t, in.Elem())
		var texts [][]byte
		for _, as := range []encoding{asValue, asKey} {
			if _, part := typ.notKey(); part != nil && as == asKey {
				return
			}
			p, out := plan(nil).add(typ, 0, as), reflect.New(rt)
			b, _ := p.encode(nil, in.UnsafePointer())
			if err := p.decodeAll(b, out.UnsafePointer()); err != nil || !reflect.DeepEqual(in.Interface(), out.Interface()) {
				t.Fatalf("%v: got %v, %v, want %v", rt, out, err, in)
			}
			text, err := recorded.appendJSON(nil, b, as)
			if err != nil || !json.Valid(text) {
				t.Fatalf("%v: %s, %v", rt, text, err)
			}
			texts = append(texts, bytes.ReplaceAll(text, []byte("-0"), []byte("0")))
		}
		if !bytes.Equal(texts[0], texts[1]) {
			t.Fatalf("%v: %s as a value, %s as a key", rt, texts[0], texts[1])
		}
	})
}

func seeds(add func(descriptor, value []byte)) {
	c, v := must(NewCodec[record]()), sample()
	add(c.Type().Marshal(), c.Append(nil, &v))
	k := must(NewKey[compound]())
	add(k.Type().Marshal(), must(k.Append(nil, &compound{S: "s"})))
	add(typeOf[float32]().Marshal(), nil)
	add(doubling(3), nil)
	add(unhex("01 03 01 17 01 15 10 02 00 00 01 41 08 00 01 42 19 08 01 58"), make([]byte, 16))
}

func FuzzParse(f *testing.F) {
	seeds(func(descriptor, _ []byte) { f.Add(descriptor) })
	other := typeOf[record]()
	f.Fuzz(func(t *testing.T, b []byte) {
		typ, err := Parse(b)
		if err != nil {
			return
		}
		again, err := Parse(typ.Marshal())
		if err != nil || typ.Diff(again) != "" || typ.String() != again.String() {
			t.Fatalf("%v came back as %v, %v", typ, again, err)
		}
		if (typ.Diff(other) == "") != (other.Diff(typ) == "") {
			t.Fatalf("Diff is lopsided for %v", typ)
		}
	})
}

func FuzzDecode(f *testing.F) {
	seeds(func(_, value []byte) { f.Add(value) })
	c, k := must(NewCodec[record]()), must(NewKey[compound]())
	f.Fuzz(func(t *testing.T, b []byte) {
		var v, again record
		err := c.Decode(b, &v)
		if _, jsonErr := c.Type().AppendJSON(nil, b); (err == nil) != (jsonErr == nil) {
			t.Fatalf("Decode: %v, but AppendJSON: %v", err, jsonErr)
		}
		if first := c.Append(nil, &v); err == nil && (c.Decode(first, &again) != nil || !bytes.Equal(first, c.Append(nil, &again))) {
			t.Fatalf("%v came back as %v", v, again)
		}
		err = k.Decode(b, new(compound))
		if _, jsonErr := k.Type().AppendKeyJSON(nil, b); (err == nil) != (jsonErr == nil) {
			t.Fatalf("Decode: %v, but AppendKeyJSON: %v", err, jsonErr)
		}
	})
}

func FuzzJSON(f *testing.F) {
	seeds(func(descriptor, value []byte) { f.Add(descriptor, value, uint64(signBit)) })
	f.Fuzz(func(t *testing.T, descriptor, b []byte, order uint64) {
		typ, err := Parse(descriptor)
		if err != nil {
			return
		}
		check := func(text []byte, err error) {
			if err == nil && !json.Valid(text) || err != nil && len(text) > 0 || bytes.ContainsAny(text, "\n\x1b") {
				t.Fatalf("%v: %q, %v", typ, text, err)
			}
		}
		check(typ.AppendJSON(nil, b))
		check(typ.AppendKeyJSON(nil, b))
		check(typ.AppendOrderedJSON(nil, order, b))
	})
}
