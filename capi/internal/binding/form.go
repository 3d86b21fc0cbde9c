package binding

import (
	"bytes"
	"fmt"
	"io/fs"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/typejson"
)

// Type is casement_type: how messages, values or keys pass to and from the caller.
type Type int32

// The types, with casement.h's numbers.
const (
	Any Type = iota
	Bytes
	String
	JSON
	GoType
	Int64
	Pickle
)

// recorded has what an object that is made with each type records.
var recorded = map[Type]*layout.Type{
	Bytes: layout.MustDescribe[[]byte](nil), String: layout.MustDescribe[string](nil), JSON: layout.MustDescribe[[]byte](codec.JSON),
	Int64: layout.MustDescribe[int64](nil), Pickle: layout.MustDescribe[[]byte](pickleCodec{}),
}

// pickleCodec is only a name.
type pickleCodec struct{ codec.Codec }

func (pickleCodec) Name() string { return "pickle" }

// layouts returns the types with which to open an object of a kind: nil for Any.
func (t Type) layouts(kind object.Kind) ([]*layout.Type, error) {
	value, isCreatable := recorded[t]
	switch {
	case t == Any:
		return nil, nil
	case !isCreatable:
		return nil, fmt.Errorf("%w: the type %d is not CASEMENT_ANY, _BYTES, _STRING, _JSON, _INT64 or _PICKLE", fs.ErrInvalid, t)
	case kind.Roles()[0] == object.Key:
		return []*layout.Type{recorded[String], value}, nil
	}
	return []*layout.Type{value}, nil
}

// form converts between what the caller has and what is stored.
type form struct {
	Type
	layout  *layout.Type
	largest int // of the segment's blocks
}

// formOf returns the form for a recorded type that was opened as asked.
func formOf(a *object.Attachment, t *layout.Type, asked Type) form {
	f := form{asked, t, int(a.Segment.Heap.Largest())}
	switch {
	case asked != Any:
	case t.IsJSON():
		f.Type = JSON
	case t.Diff(recorded[String]) == "":
		f.Type = String
	case t.IsBytes():
		f.Type = Bytes
	default:
		f.Type = GoType
	}
	return f
}

// isBytes reports whether any bytes are a message.
func (f form) isBytes() bool { return f.Type != GoType && f.Type != Int64 }

const int64Size = 8

func (f form) encode(given []byte) ([]byte, error) {
	switch {
	case f.Type == GoType:
		return typejson.Parse(f.layout, given, f.largest)
	case f.Type == Int64 && len(given) != int64Size:
		return nil, fmt.Errorf("%w: %d bytes are not an int64", fs.ErrInvalid, len(given))
	}
	return given, nil
}

func (f form) encodeKey(given []byte) ([]byte, error) {
	if f.Type != GoType {
		return given, nil
	}
	key, err := typejson.ParseKey(f.layout, given)
	if err != nil {
		return nil, fmt.Errorf("the key: %w", err)
	}
	return key, nil
}

// decode returns a stored message or value as the caller gets it, which may be the same bytes.
func (f form) decode(stored []byte) ([]byte, error) {
	switch {
	case f.Type == GoType:
		return damaged(typejson.Append(f.layout, nil, stored))
	case f.Type == Int64 && len(stored) != int64Size:
		return nil, fmt.Errorf("%w: an int64 has %d bytes", fault.ErrCorrupt, len(stored))
	}
	return stored, nil
}

// isPrintedAs reports whether a stored value of a Go type has this JSON. Parsing the JSON need not give the same bytes.
func (f form) isPrintedAs(stored, text []byte) bool {
	if f.Type != GoType {
		return false
	}
	printed, err := f.decode(stored)
	return err == nil && bytes.Equal(printed, text)
}

func (f form) decodeKey(stored []byte) ([]byte, error) {
	if f.Type != GoType {
		return stored, nil
	}
	return damaged(typejson.AppendKey(f.layout, nil, stored))
}

// damaged takes the results of printing what is stored, which only damage can make fail.
func damaged(text []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, fmt.Errorf("%w: %w", fault.ErrCorrupt, err)
	}
	return text, nil
}
