package layout

import "testing"

// These tests use the JSON as a second reader of each encoding. They cannot import package typejson,
// which imports this one, so json_link_test.go hands them its functions.

var JSON struct {
	Append, AppendKey, AppendSorted func(t *Type, dst, b []byte) ([]byte, error)
	AppendOrdered                   func(t *Type, dst []byte, order uint64, rest []byte) ([]byte, error)
	Parse                           func(t *Type, text []byte, largest int) ([]byte, error)
	ParseKey                        func(t *Type, text []byte) ([]byte, error)
	VerifyKey                       func(t *Type, b []byte) error
}

func (t *Type) AppendJSON(dst, b []byte) ([]byte, error)       { return JSON.Append(t, dst, b) }
func (t *Type) AppendKeyJSON(dst, b []byte) ([]byte, error)    { return JSON.AppendKey(t, dst, b) }
func (t *Type) AppendSortedJSON(dst, b []byte) ([]byte, error) { return JSON.AppendSorted(t, dst, b) }
func (t *Type) ParseJSON(text []byte, largest int) ([]byte, error) {
	return JSON.Parse(t, text, largest)
}
func (t *Type) ParseKeyJSON(text []byte) ([]byte, error) { return JSON.ParseKey(t, text) }
func (t *Type) VerifyKey(b []byte) error                 { return JSON.VerifyKey(t, b) }

func (t *Type) AppendOrderedJSON(dst []byte, order uint64, rest []byte) ([]byte, error) {
	return JSON.AppendOrdered(t, dst, order, rest)
}

func jsonOf[T any](v T) string {
	c := must(newEncoder[T]())
	return string(must(must(Parse(c.Type().Marshal())).AppendJSON(nil, encode(c, &v))))
}

func TestExtendedValuesSurviveTheirJSON(t *testing.T) {
	for text, typ := range map[string]*Type{jsonOf(sampleTree()): typeOf[tree](), jsonOf(sampleTask()): typeOf[task]()} {
		typ = must(Parse(typ.Marshal()))
		if again := must(typ.AppendJSON(nil, must(typ.ParseJSON([]byte(text), maxSize)))); string(again) != text {
			t.Errorf("got  %s\nwant %s", again, text)
		}
	}
}
