package layout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/casement/casement/internal/testing/sampletypes"
)

// A family is the types that drawType may give. Each includes the ones before it.
type family int

const (
	flatTypes family = iota
	keyTypes
	valueTypes
)

var leaves = [...][]any{
	flatTypes:  {false, int8(0), uint16(0), int32(0), 0, float32(0), 0.0, complex64(0)},
	keyTypes:   {"", time.Time{}, netip.Addr{}, netip.AddrPort{}},
	valueTypes: {sampletypes.Celsius{}, link{}, sampletypes.Nest{}},
}

// drawType makes up a supported Go type. Reflection cannot make a recursive one, so those are among the leaves.
func drawType(t *rapid.T, depth int, most family) reflect.Type {
	most = min(most, family(rapid.IntRange(0, 12).Draw(t, "family")%8))
	part := func() reflect.Type { return drawType(t, depth-1, most) }
	shapes := []string{"struct", "array", "leaf", "slice", "map", "pointer"}
	if most < valueTypes {
		shapes = shapes[:3]
	}
	switch shape := rapid.SampledFrom(shapes).Draw(t, "shape"); {
	case depth == 0 || shape == "leaf":
		return reflect.TypeOf(rapid.SampledFrom(leaves[rapid.IntRange(0, int(most)).Draw(t, "of")]).Draw(t, "leaf"))
	case shape == "array":
		return reflect.ArrayOf(rapid.IntRange(0, 3).Draw(t, "count"), part())
	case shape == "slice":
		return reflect.SliceOf(part())
	case shape == "map":
		return reflect.MapOf(drawType(t, depth-1, keyTypes), part())
	case shape == "pointer":
		return reflect.PointerTo(part())
	}
	fields := make([]reflect.StructField, rapid.IntRange(0, 4).Draw(t, "fields"))
	for i := range fields {
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: part()}
		if rapid.IntRange(0, 4).Draw(t, "tag") == 3 {
			fields[i].Tag = `casement:"-"`
		}
	}
	return reflect.StructOf(fields)
}

// drawValue sets v, and sets want to what must come back. In a key, that includes the tagged fields.
func drawValue(t *rapid.T, v, want reflect.Value, depth int, isKey bool) {
	if leaf := drawLeaf(t, v.Type()); leaf.IsValid() {
		v.Set(leaf)
		want.Set(leaf)
		return
	}
	if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			drawValue(t, v.Field(i), want.Field(i), depth, isKey)
			if isOmitted(v.Type().Field(i)) && !isKey {
				want.Field(i).SetZero()
			}
		}
		return
	}
	n := rapid.IntRange(-1, depth).Draw(t, "elements") // -1 is nil
	switch kind := v.Kind(); {
	case kind == reflect.Array:
		for i := range v.Len() {
			drawValue(t, v.Index(i), want.Index(i), depth, isKey)
		}
	case n < 0 || depth == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		want.Set(reflect.New(v.Type().Elem()))
		drawValue(t, v.Elem(), want.Elem(), depth-1, false)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), n, n+1))
		want.Grow(n) // so an empty one stays nil
		want.SetLen(n)
		for i := range n {
			drawValue(t, v.Index(i), want.Index(i), depth-1, false)
		}
	default:
		v.Set(reflect.MakeMap(v.Type()))
		want.Set(reflect.MakeMap(v.Type()))
		for range n {
			key, wantKey := drawPair(t, v.Type().Key(), depth-1, true)
			elem, wantElem := drawPair(t, v.Type().Elem(), depth-1, false)
			v.SetMapIndex(key, elem)
			want.SetMapIndex(wantKey, wantElem)
		}
	}
}

func drawPair(t *rapid.T, rt reflect.Type, depth int, isKey bool) (v, want reflect.Value) {
	v, want = reflect.New(rt).Elem(), reflect.New(rt).Elem()
	drawValue(t, v, want, depth, isKey)
	return v, want
}

// drawLeaf returns the zero Value for a type that has parts.
func drawLeaf(t *rapid.T, rt reflect.Type) reflect.Value {
	var leaf any
	switch zero := reflect.Zero(rt); zero.Interface().(type) {
	case time.Time:
		leaf = time.Unix(rapid.Int64().Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns")).UTC()
	case netip.Addr:
		leaf = drawAddr(t)
	case netip.AddrPort:
		leaf = netip.AddrPortFrom(drawAddr(t), rapid.Uint16().Draw(t, "port"))
	case sampletypes.Celsius:
		leaf = sampletypes.Degrees(rapid.Int8().Draw(t, "degrees"))
	case string:
		leaf = string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))
	case bool:
		leaf = rapid.Bool().Draw(t, "bool")
	case complex64:
		leaf = complex(rapid.Float32().Draw(t, "re"), 1)
	default:
		if zero.CanInt() || zero.CanUint() || zero.CanFloat() {
			return reflect.ValueOf(rapid.Int64().Draw(t, "number")).Convert(rt)
		}
	}
	return reflect.ValueOf(leaf)
}

func drawAddr(t *rapid.T) netip.Addr {
	n := rapid.SampledFrom([]int{0, 4, 16}).Draw(t, "width")
	a, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), n, n).Draw(t, "address"))
	return a.WithZone(rapid.SampledFrom([]string{"", "eth0", "\xff"}).Draw(t, "zone"))
}

// drawRecorded returns a struct type, its Type, and that as another process reads it.
func drawRecorded(t *rapid.T, most family, describe func(reflect.Type) (*Type, error)) (rt reflect.Type, typ, recorded *Type) {
	rt = reflect.StructOf([]reflect.StructField{{Name: "V", Type: drawType(t, 4, most)}})
	typ = must(describe(rt))
	recorded = must(Parse(typ.Marshal()))
	if diff := typ.Diff(recorded); diff != "" || typ.String() != recorded.String() {
		t.Fatalf("%v is recorded as %v: %s", rt, recorded, diff)
	}
	return rt, typ, recorded
}

func TestAnyValueSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rt, typ, recorded := drawRecorded(t, valueTypes, describeValue)
		in, want := drawPair(t, rt, 3, false)
		var b Buffer
		if err := typ.appendWalked(&b, in.Addr().UnsafePointer(), func() int { return maxSize }); err != nil {
			t.Fatalf("%v: %v", rt, err)
		}
		if size, err := typ.measure(in.Addr().UnsafePointer(), maxSize); size != len(b.Bytes) {
			t.Fatalf("%v: measured %d bytes, %v, but wrote %d", rt, size, err, len(b.Bytes))
		}
		out := reflect.New(rt)
		if err := typ.readAll(b.Bytes, out.UnsafePointer()); err != nil || !reflect.DeepEqual(out.Elem().Interface(), want.Interface()) {
			t.Fatalf("%v: got %v, %v, want %v", rt, out, err, want)
		}
		text, err := recorded.AppendJSON(nil, b.Bytes)
		if err != nil || !json.Valid(text) {
			t.Fatalf("%v: %s, %v", rt, text, err)
		}

		// The JSON alone gives the value back. Only a pointer to nil comes back as something else, which is printed alike.
		parsed, err := recorded.ParseJSON(text, maxSize)
		if again, _ := recorded.AppendJSON(nil, parsed); err != nil || !bytes.Equal(again, text) {
			t.Fatalf("%v: %s was parsed as %s, %v", rt, text, again, err)
		}
		out = reflect.New(rt)
		mayPointToNil := slices.ContainsFunc(typ.entries(), func(e *Type) bool { return e.kind == KindGoPointer && e.elem.kind.reference() })
		if err := typ.readAll(parsed, out.UnsafePointer()); err != nil || !mayPointToNil && !reflect.DeepEqual(out.Elem().Interface(), want.Interface()) {
			t.Fatalf("%v: %s was parsed as %v, %v, want %v", rt, text, out, err, want)
		}

		// Neither the order of a map nor what a tagged field held may show.
		b.Bytes = nil
		_ = typ.appendWalked(&b, want.Addr().UnsafePointer(), func() int { return maxSize })
		if again, err := recorded.AppendJSON(nil, b.Bytes); !bytes.Equal(again, text) {
			t.Fatalf("%v: %s, and then %s, %v", rt, text, again, err)
		}
	})
}

func TestAnyKeySurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rt, typ, recorded := drawRecorded(t, keyTypes, func(rt reflect.Type) (*Type, error) { return describeAny(rt, inKey) })
		in, _ := drawPair(t, rt, 3, true)
		var texts [][]byte
		for _, as := range []Encoding{AsValue, AsKey} {
			p, out := plan(nil).add(typ, 0, as), reflect.New(rt)
			b := must(p.encode(nil, in.Addr().UnsafePointer(), maxSize))
			if err := p.decodeAll(b, out.UnsafePointer()); err != nil || !reflect.DeepEqual(in.Interface(), out.Elem().Interface()) {
				t.Fatalf("%v: got %v, %v, want %v", rt, out, err, in)
			}
			text, err := recorded.AppendJSON(nil, b)
			if as == AsKey {
				text, err = recorded.AppendKeyJSON(nil, b)
			}
			if err != nil || !json.Valid(text) {
				t.Fatalf("%v: %s, %v", rt, text, err)
			}
			if parsed, err := recorded.ParseKeyJSON(text); err != nil || as == AsKey && !bytes.Equal(parsed, b) {
				t.Fatalf("%v: %s was parsed as %x, %v, want %x", rt, text, parsed, err, b)
			}
			texts = append(texts, bytes.ReplaceAll(text, []byte("-0"), []byte("0")))
		}
		if !bytes.Equal(texts[0], texts[1]) {
			t.Fatalf("%v: %s as a value, %s as a key", rt, texts[0], texts[1])
		}
	})
}
