package layout

// A caller without the Go type gives every key in a hash map's encoding. These turn that into the
// order and the rest by which a list sorts it.

import "fmt"

// SplitOrdered is Ordered.Split for a key that typejson.VerifyKey has passed.
func (t *Type) SplitOrdered(key []byte) (order uint64, rest []byte, err error) {
	switch k := t.kind; {
	case k == KindString:
		return prefix(key), key, nil
	case k.IsSigned(), k.IsUnsigned(), k.IsFloat():
		order, err = numberOrder(k, key)
		return order, nil, err
	}
	return 0, nil, fmt.Errorf("%w: %v has no order", ErrMalformed, t)
}
