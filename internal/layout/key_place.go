package layout

// A caller without the Go type gives every key in a hash map's encoding. These turn that into the
// order and the rest by which a list sorts it.

import "fmt"

// VerifyKey returns an error unless b is a hash map's encoding of a key of type t. It prints
// the key and parses it again, which also tells a second spelling, such as −0, from the stored one.
func (t *Type) VerifyKey(b []byte) error {
	if err := RequireKeyFits(len(b)); err != nil {
		return err
	}
	if t.kind == kindString || (t.kind.signed() || t.kind.unsigned()) && len(b) == t.size {
		return nil
	}
	text, err := t.AppendKeyJSON(nil, b)
	if err != nil {
		return err
	}
	canonical, err := t.ParseKeyJSON(text)
	if err != nil || string(canonical) != string(b) {
		return errRange
	}
	return nil
}

// SplitOrdered is Ordered.Split for a key that VerifyKey has passed.
func (t *Type) SplitOrdered(key []byte) (order uint64, rest []byte, err error) {
	switch k := t.kind; {
	case k == kindString:
		return prefix(key), key, nil
	case k.signed(), k.unsigned(), k.float():
		order, err = numberOrder(k, key)
		return order, nil, err
	}
	return 0, nil, fmt.Errorf("%w: %v has no order", ErrMalformed, t)
}
