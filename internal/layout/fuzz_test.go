package layout

import (
	"bytes"
	"errors"
	"testing"

	"github.com/casement/casement/internal/testing/sampletypes"
)

func seeds(add func(descriptor, value []byte)) {
	c, v := must(newEncoder[sampletypes.Record]()), sampletypes.SomeRecord()
	add(c.Type().Marshal(), encode(c, &v))
	k := must(NewKey[sampletypes.Compound]())
	add(k.Type().Marshal(), must(k.Append(nil, &sampletypes.Compound{S: "s"})))
	add(typeOf[float32]().Marshal(), nil)
	add(doubling(3), nil)
	add(unhex("01 03 01 17 01 15 10 02 00 00 01 41 08 00 01 42 19 08 01 58"), make([]byte, 16))
	trees, tasks := must(newEncoder[sampletypes.Tree]()), must(newEncoder[sampletypes.Task]())
	add(trees.Type().Marshal(), encode(trees, new(sampletypes.SomeTree())))
	add(tasks.Type().Marshal(), encode(tasks, new(sampletypes.SomeTask())))
	add(typeOf[sampletypes.Nest]().Marshal(), bytes.Repeat([]byte{1}, 2*MaxNesting))
	add(must(codecType("json")).Marshal(), []byte(`{"a": [1, "\u009b"]}`))
}

func FuzzParse(f *testing.F) {
	seeds(func(descriptor, _ []byte) { f.Add(descriptor) })
	other := typeOf[sampletypes.Record]()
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
	c, k := must(newEncoder[sampletypes.Record]()), must(NewKey[sampletypes.Compound]())
	f.Fuzz(func(t *testing.T, b []byte) {
		var v, again sampletypes.Record
		err := c.Decode(b, &v)
		if _, jsonErr := c.Type().AppendJSON(nil, b); (err == nil) != (jsonErr == nil) {
			t.Fatalf("Decode: %v, but AppendJSON: %v", err, jsonErr)
		}
		if first := encode(c, &v); err == nil && (c.Decode(first, &again) != nil || !bytes.Equal(first, encode(c, &again))) {
			t.Fatalf("%v came back as %v", v, again)
		}
		err = k.Decode(b, new(sampletypes.Compound))
		if _, jsonErr := k.Type().AppendKeyJSON(nil, b); (err == nil) != (jsonErr == nil) {
			t.Fatalf("Decode: %v, but AppendKeyJSON: %v", err, jsonErr)
		}
	})
}

// FuzzDecodeExtended decodes types with references, which allocate and recurse as the bytes say.
func FuzzDecodeExtended(f *testing.F) {
	seeds(func(_, value []byte) { f.Add(value) })
	trees, tasks, nests := must(newEncoder[sampletypes.Tree]()), must(newEncoder[sampletypes.Task]()), must(newEncoder[sampletypes.Nest]())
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
