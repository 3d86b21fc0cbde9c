package binding

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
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
)

// recorded has what an object that is made with each type records.
var recorded = map[Type]*layout.Type{Bytes: layoutOf[[]byte](nil), String: layoutOf[string](nil), JSON: layoutOf[[]byte](codec.JSON)}

func layoutOf[T any](c codec.Codec) *layout.Type {
	encoder, err := layout.NewEncoder[T](c, 0)
	if err != nil {
		panic(err)
	}
	return encoder.Type()
}

// layouts returns the types with which to open an object of a kind: nil for Any.
func (t Type) layouts(kind object.Kind) ([]*layout.Type, error) {
	value, isCreatable := recorded[t]
	switch {
	case t == Any:
		return nil, nil
	case !isCreatable:
		return nil, fmt.Errorf("%w: the type %d is not CASEMENT_ANY, CASEMENT_BYTES, CASEMENT_STRING or CASEMENT_JSON", fs.ErrInvalid, t)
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

func (f form) encode(given []byte) ([]byte, error) {
	if f.Type != GoType {
		return given, nil
	}
	return f.layout.ParseJSON(given, f.largest)
}

func (f form) encodeKey(given []byte) ([]byte, error) {
	if f.Type != GoType {
		return given, nil
	}
	key, err := f.layout.ParseKeyJSON(given)
	if err != nil {
		return nil, fmt.Errorf("the key: %w", err)
	}
	return key, nil
}

// appendValue appends a stored message or value as the caller gets it.
func (f form) appendValue(dst, stored []byte) ([]byte, error) {
	if f.Type != GoType {
		return append(dst, stored...), nil
	}
	return damaged(f.layout.AppendJSON(dst, stored))
}

func (f form) decodeKey(stored []byte) ([]byte, error) {
	if f.Type != GoType {
		return stored, nil
	}
	return damaged(f.layout.AppendKeyJSON(nil, stored))
}

// damaged takes the results of printing what is stored, which only damage can make fail.
func damaged(text []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, fmt.Errorf("%w: %w", fault.ErrCorrupt, err)
	}
	return text, nil
}
