package layout

// Verify returns an error if encoded is not an encoding of a t. It looks into the bytes of no
// codec or marshaler. It allocates nothing for counts, and its time is bounded by the bytes.
func (t *Type) Verify(encoded []byte) error {
	if unit := t.unit(); unit > 0 {
		if len(encoded)%unit != 0 {
			return errShort
		}
		return nil
	}
	rest, err := t.skip(encoded, 0)
	if err == nil && len(rest) > 0 {
		return errLong
	}
	return err
}

// skip returns what follows the t at the start of src, which lies behind depth references.
func (t *Type) skip(src []byte, depth int) (rest []byte, err error) {
	rest = src
	switch {
	case depth > maxNesting:
		err = errNesting
	case t.flat:
		_, rest, err = cut(src, t.size)
	case t.kind == kindString || t.kind == kindMarshaler:
		_, rest, err = cutText(src)
	case t.kind == kindSlice:
		_, rest, err = cutCounted(src, t.elem.size)
	case t.kind.reference():
		return t.skipReference(src, depth)
	case t.empty:
	case t.kind == kindArray:
		for i := 0; i < t.count && err == nil; i++ {
			rest, err = t.elem.skip(rest, depth)
		}
	case t.kind == kindTime:
		_, rest, err = cutTime(src)
	case t.kind == kindAddr:
		_, rest, err = cutAddr(src)
	case t.kind == kindAddrPort:
		_, rest, err = cutAddrPort(src)
	default:
		for i := 0; i < len(t.fields) && err == nil; i++ {
			if f := &t.fields[i]; f.matters() {
				rest, err = f.typ.skip(rest, depth)
			}
		}
	}
	return rest, err
}

func (t *Type) skipReference(src []byte, depth int) (rest []byte, err error) {
	count, _, rest, err := t.cutReference(src)
	if t.needsFiller() {
		return rest, err
	}
	for i := 0; i < count && err == nil; i++ {
		if t.key != nil {
			rest, err = t.key.skip(rest, depth+1)
		}
		if err == nil {
			rest, err = t.elem.skip(rest, depth+1)
		}
	}
	return rest, err
}
