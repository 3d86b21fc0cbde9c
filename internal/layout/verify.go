package layout

// Verify returns an error if encoded is not an encoding of a t. It does not look into the bytes of
// a codec or a marshaler. It allocates nothing for counts, and its time is bounded by the bytes.
func (t *Type) Verify(encoded []byte) error {
	if unit := t.Unit(); unit > 0 {
		if len(encoded)%unit != 0 {
			return ErrShort
		}
		return nil
	}
	rest, err := t.Skip(encoded, 0)
	if err == nil && len(rest) > 0 {
		return ErrLong
	}
	return err
}

// Skip returns what follows the t at the start of src, which lies behind depth references.
func (t *Type) Skip(src []byte, depth int) (rest []byte, err error) {
	rest = src
	switch {
	case depth > MaxNesting:
		err = errNesting
	case t.flat:
		_, rest, err = Cut(src, t.size)
	case t.kind == KindString || t.kind == KindMarshaler:
		_, rest, err = CutText(src)
	case t.kind == KindSlice:
		_, rest, err = CutCounted(src, t.elem.size)
	case t.kind.reference():
		return t.skipReference(src, depth)
	case t.empty:
	case t.kind == KindArray:
		for i := 0; i < t.count && err == nil; i++ {
			rest, err = t.elem.Skip(rest, depth)
		}
	case t.kind == KindTime:
		_, rest, err = CutTime(src)
	case t.kind == KindAddr:
		_, rest, err = CutAddr(src)
	case t.kind == KindAddrPort:
		_, rest, err = CutAddrPort(src)
	default:
		for i := 0; i < len(t.fields) && err == nil; i++ {
			if f := &t.fields[i]; f.Matters() {
				rest, err = f.Type.Skip(rest, depth)
			}
		}
	}
	return rest, err
}

func (t *Type) skipReference(src []byte, depth int) (rest []byte, err error) {
	count, _, rest, err := t.CutReference(src)
	if t.NeedsFiller() {
		return rest, err
	}
	for i := 0; i < count && err == nil; i++ {
		if t.key != nil {
			rest, err = t.key.Skip(rest, depth+1)
		}
		if err == nil {
			rest, err = t.elem.Skip(rest, depth+1)
		}
	}
	return rest, err
}
