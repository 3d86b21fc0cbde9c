package typejson

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/testing/sampletypes"
)

// seeds gives descriptors with an encoding each.
func seeds(add func(descriptor, value []byte)) {
	addSeed(add, sampletypes.SomeRecord())
	addSeed(add, sampletypes.SomeTree())
	addSeed(add, sampletypes.SomeTask())
	addSeed(add, float32(0))
	keys := must(layout.NewKey[sampletypes.Compound]())
	add(keys.Type().Marshal(), must(keys.Append(nil, &sampletypes.Compound{S: "s"})))
	add(typeOf[sampletypes.Nest]().Marshal(), bytes.Repeat([]byte{1}, 2*layout.MaxNesting))
	add(layout.MustDescribe[int](codec.JSON).Marshal(), []byte(`{"a": [1, "\u009b"]}`))
	// struct{A offptr.Atomic[...]; B X}, whose X is opaque. Package offptr imports this package.
	add(must(hex.DecodeString("0103011701151002000001410800014219080158")), make([]byte, 16))
}

func addSeed[T any](add func(descriptor, value []byte), v T) {
	e := must(newEncoder[T]())
	add(e.Type().Marshal(), encode(e, &v))
}

func FuzzJSON(f *testing.F) {
	seeds(func(descriptor, value []byte) { f.Add(descriptor, value, uint64(1<<63)) })
	f.Fuzz(func(t *testing.T, descriptor, b []byte, order uint64) {
		typ, err := layout.Parse(descriptor)
		if err != nil {
			return
		}
		check := func(text []byte, err error) {
			if err == nil && !json.Valid(text) || err != nil && len(text) > 0 || bytes.ContainsAny(text, "\n\x1b") {
				t.Fatalf("%v: %q, %v", typ, text, err)
			}
		}
		check(Append(typ, nil, b))
		if _, err := Append(typ, nil, b); typ.IsExtended() && (err == nil) != (typ.Verify(b) == nil) {
			t.Fatalf("%v: Append gives %v, and Verify %v", typ, err, typ.Verify(b))
		}
		check(AppendKey(typ, nil, b))
		check(AppendOrdered(typ, nil, order, b))
		check(AppendSorted(typ, nil, b))
	})
}

func FuzzParseJSON(f *testing.F) {
	seeds(func(descriptor, value []byte) {
		text := []byte(`{"A":{"offset":1,"marked":true}}`)
		if typ, err := layout.Parse(descriptor); err == nil {
			if printed, err := Append(typ, nil, value); err == nil {
				text = printed
			}
		}
		f.Add(descriptor, text)
	})
	f.Add(typeOf[sampletypes.Compound]().Marshal(), []byte(jsonOf(sampletypes.Compound{S: "\xff"})))
	f.Fuzz(func(t *testing.T, descriptor, text []byte) {
		typ, err := layout.Parse(descriptor)
		if err != nil {
			return
		}
		const largest = 1 << 16
		parseValue := func(typ *layout.Type, text []byte) ([]byte, error) { return Parse(typ, text, largest) }
		parseAndPrint(t, typ, text, parseValue, (*layout.Type).Verify, Append)
		parseAndPrint(t, typ, text, ParseKey, VerifyKey, AppendKey)
	})
}

// parseAndPrint checks that what is taken is JSON and sound, and survives being printed and parsed.
func parseAndPrint(
	t *testing.T, typ *layout.Type, text []byte,
	parse func(*layout.Type, []byte) ([]byte, error),
	verify func(*layout.Type, []byte) error,
	show func(typ *layout.Type, dst, b []byte) ([]byte, error),
) {
	b, err := parse(typ, text)
	if err != nil {
		if strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Fatalf("the error %q could steer a terminal", err)
		}
		return
	}
	printed, err := show(typ, nil, b)
	if err != nil || verify(typ, b) != nil || !json.Valid(text) {
		t.Fatalf("%q was taken as %x: %v, %v", text, b, err, verify(typ, b))
	}
	b, err = parse(typ, printed)
	if again, _ := show(typ, nil, b); err != nil || !bytes.Equal(again, printed) {
		t.Fatalf("%s came back as %s, %v", printed, again, err)
	}
}
