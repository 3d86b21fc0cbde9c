package layout

// These tests use the JSON as a second reader of each encoding. They cannot import package typejson,
// which imports this one, so json_link_test.go hands them its functions.

var JSON struct {
	Append, AppendKey, AppendSorted func(t *Type, dst, b []byte) ([]byte, error)
	Parse                           func(t *Type, text []byte, largest int) ([]byte, error)
	ParseKey                        func(t *Type, text []byte) ([]byte, error)
}

func (t *Type) AppendJSON(dst, b []byte) ([]byte, error)       { return JSON.Append(t, dst, b) }
func (t *Type) AppendKeyJSON(dst, b []byte) ([]byte, error)    { return JSON.AppendKey(t, dst, b) }
func (t *Type) AppendSortedJSON(dst, b []byte) ([]byte, error) { return JSON.AppendSorted(t, dst, b) }
func (t *Type) ParseJSON(text []byte, largest int) ([]byte, error) {
	return JSON.Parse(t, text, largest)
}
func (t *Type) ParseKeyJSON(text []byte) ([]byte, error) { return JSON.ParseKey(t, text) }
