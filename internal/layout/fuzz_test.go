package layout

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func seeds(add func(descriptor, value []byte)) {
	c, v := must(newEncoder[record]()), sample()
	add(c.Type().Marshal(), encode(c, &v))
	k := must(NewKey[compound]())
	add(k.Type().Marshal(), must(k.Append(nil, &compound{S: "s"})))
	add(typeOf[float32]().Marshal(), nil)
	add(doubling(3), nil)
	add(unhex("01 03 01 17 01 15 10 02 00 00 01 41 08 00 01 42 19 08 01 58"), make([]byte, 16))
	trees, tasks := must(newEncoder[tree]()), must(newEncoder[task]())
	add(trees.Type().Marshal(), encode(trees, new(sampleTree())))
	add(tasks.Type().Marshal(), encode(tasks, new(sampleTask())))
	add(typeOf[nest]().Marshal(), bytes.Repeat([]byte{1}, 2*MaxNesting))
	add(must(codecType("json")).Marshal(), []byte(`{"a": [1, "\u009b"]}`))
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
	c, k := must(newEncoder[record]()), must(NewKey[compound]())
	f.Fuzz(func(t *testing.T, b []byte) {
		var v, again record
		err := c.Decode(b, &v)
		if _, jsonErr := c.Type().AppendJSON(nil, b); (err == nil) != (jsonErr == nil) {
			t.Fatalf("Decode: %v, but AppendJSON: %v", err, jsonErr)
		}
		if first := encode(c, &v); err == nil && (c.Decode(first, &again) != nil || !bytes.Equal(first, encode(c, &again))) {
			t.Fatalf("%v came back as %v", v, again)
		}
		err = k.Decode(b, new(compound))
		if _, jsonErr := k.Type().AppendKeyJSON(nil, b); (err == nil) != (jsonErr == nil) {
			t.Fatalf("Decode: %v, but AppendKeyJSON: %v", err, jsonErr)
		}
	})
}

// FuzzDecodeExtended decodes types with references, which allocate and recurse as the bytes say.
func FuzzDecodeExtended(f *testing.F) {
	seeds(func(_, value []byte) { f.Add(value) })
	trees, tasks, nests := must(newEncoder[tree]()), must(newEncoder[task]()), must(newEncoder[nest]())
	f.Fuzz(func(t *testing.T, b []byte) {
		decodeAndCompare(t, trees, b)
		decodeAndCompare(t, tasks, b)
		decodeAndCompare(t, nests, b)
	})
}

func decodeAndCompare[T any](t *testing.T, e *Encoder[T], b []byte) {
	var v, again T
	err := e.Decode(b, &v)
	if _, jsonErr := e.Type().AppendJSON(nil, b); errors.Is(err, ErrMalformed) != (jsonErr != nil) {
		t.Fatalf("Decode: %v, but AppendJSON: %v", err, jsonErr)
	}
	if err != nil {
		return
	}
	first := encode(e, &v)
	if err := e.Decode(first, &again); err != nil {
		t.Fatalf("%v did not come back: %v", v, err)
	}
}

func FuzzJSON(f *testing.F) {
	seeds(func(descriptor, value []byte) { f.Add(descriptor, value, uint64(SignBit)) })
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
		if _, err := typ.AppendJSON(nil, b); typ.extended && (err == nil) != (typ.Verify(b) == nil) {
			t.Fatalf("%v: AppendJSON gives %v, and Verify %v", typ, err, typ.Verify(b))
		}
		check(typ.AppendKeyJSON(nil, b))
		check(typ.AppendOrderedJSON(nil, order, b))
		check(typ.AppendSortedJSON(nil, b))
	})
}

func FuzzParseJSON(f *testing.F) {
	seeds(func(descriptor, value []byte) {
		text := []byte(`{"A":{"offset":1,"marked":true}}`)
		if typ, err := Parse(descriptor); err == nil {
			if printed, err := typ.AppendJSON(nil, value); err == nil {
				text = printed
			}
		}
		f.Add(descriptor, text)
	})
	f.Add(typeOf[compound]().Marshal(), []byte(jsonOf(compound{S: "\xff"})))
	f.Fuzz(func(t *testing.T, descriptor, text []byte) {
		typ, err := Parse(descriptor)
		if err != nil {
			return
		}
		const largest = 1 << 16
		parseValue := func(text []byte) ([]byte, error) { return typ.ParseJSON(text, largest) }
		parseAndPrint(t, text, parseValue, typ.Verify, typ.AppendJSON)
		parseAndPrint(t, text, typ.ParseKeyJSON, typ.VerifyKey, typ.AppendKeyJSON)
	})
}

// parseAndPrint checks that what is taken is JSON and sound, and survives being printed and parsed.
func parseAndPrint(t *testing.T, text []byte, parse func([]byte) ([]byte, error), verify func([]byte) error, show func(dst, b []byte) ([]byte, error)) {
	b, err := parse(text)
	if err != nil {
		if strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Fatalf("the error %q could steer a terminal", err)
		}
		return
	}
	printed, err := show(nil, b)
	if err != nil || verify(b) != nil || !json.Valid(text) {
		t.Fatalf("%q was taken as %x: %v, %v", text, b, err, verify(b))
	}
	b, err = parse(printed)
	if again, _ := show(nil, b); err != nil || !bytes.Equal(again, printed) {
		t.Fatalf("%s came back as %s, %v", printed, again, err)
	}
}
