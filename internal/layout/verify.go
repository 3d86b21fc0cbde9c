package layout

// Verify returns an error if a Codec of this layout could not decode encoded.
func (t *Type) Verify(encoded []byte) error {
	if unit := t.unit(); unit > 0 {
		if len(encoded)%unit != 0 {
			return errShort
		}
		return nil
	}
	rest, err := t.skip(encoded)
	if err == nil && len(rest) > 0 {
		return errLong
	}
	return err
}

// skip returns what follows the t at the start of src.
func (t *Type) skip(src []byte) (rest []byte, err error) {
	rest = src
	switch {
	case t.flat:
		_, rest, err = cut(src, t.size)
	case t.kind == kindStruct:
		for _, f := range t.fields {
			if err == nil && f.matters() {
				rest, err = f.typ.skip(rest)
			}
		}
	case t.kind == kindArray:
		for i := 0; i < t.count && err == nil; i++ {
			before := len(rest)
			rest, err = t.elem.skip(rest)
			if len(rest) == before { // nor will the others take any
				break
			}
		}
	case t.kind == kindTime:
		_, rest, err = cutTime(src)
	default:
		_, rest, err = cutCounted(src, t.unit())
	}
	return rest, err
}
