package keyed

import "github.com/casement/casement/internal/object"

// Raw is a list or map for callers without its Go types. It refuses to store bytes that
// are not a key and a value of the recorded types, which would look like damage to a reader.
type Raw struct{ *Handle }

// AsRaw turns the results of opening a list or map into those of object.Kind.Open.
func AsRaw(h *Handle, err error) (object.Container, error) {
	if err != nil {
		return nil, err
	}
	return &Raw{h}, nil
}

// Load shows read the value of a key, in place, if there is one.
func (r *Raw) Load(k Key, read func(value []byte)) (found bool, err error) {
	err = r.handle.Do(func(c *Call) error {
		var value []byte
		value, found = r.load(c, k)
		if found {
			read(value)
		}
		return nil
	})
	return found, err
}

// Update does what decide says, in one atomic step. If that would store something
// malformed, it changes nothing and fails with layout.ErrMalformed.
func (r *Raw) Update(k Key, decide Decision) error {
	var malformed error
	err := r.handle.Do(func(c *Call) error {
		return r.update(c, k, nil, func(old []byte, found bool) ([]byte, Op) {
			value, op := decide(old, found)
			if op == Set && found { // a key that is there is sound
				malformed = r.ValueType.Verify(value)
			} else if op == Set {
				malformed = r.Verify(k, value)
			}
			if malformed != nil {
				return nil, Keep
			}
			return value, op
		})
	})
	if err != nil {
		return err
	}
	return r.Wrap(malformed)
}

// Verify returns the error that Update would for a malformed key or value. It checks the key
// by printing it, which parses it and needs no Go type.
func (v *View) Verify(k Key, value []byte) error {
	if _, err := v.AppendKeyJSON(nil, k); err != nil {
		return err
	}
	return v.ValueType.Verify(value)
}

// Range calls visit, in order, with each key from the given one on and its value, in place,
// until it returns false.
func (r *Raw) Range(from Key, visit func(k Key, value []byte) bool) error {
	return r.handle.Do(func(c *Call) error {
		r.each(c.Guard, from, visit)
		return nil
	})
}
