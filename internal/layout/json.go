package layout

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"
)

// AppendJSON appends an encoded value as one line of JSON. After an error it returns dst as it was.
func (t *Type) AppendJSON(dst, encoded []byte) ([]byte, error) {
	if t.extended { // it bounds the recursion
		if err := t.Verify(encoded); err != nil {
			return dst, err
		}
	}
	return t.appendJSON(dst, encoded, asValue)
}

// AppendKeyJSON is AppendJSON for what Key.Bytes returns.
func (t *Type) AppendKeyJSON(dst, b []byte) ([]byte, error) {
	if _, part := t.notKey(); part != nil {
		return dst, fmt.Errorf("%w: %v cannot be part of a key", ErrMalformed, part)
	}
	return t.appendJSON(dst, b, asKey)
}

// AppendOrderedJSON is AppendJSON for what Ordered.Split returns.
func (t *Type) AppendOrderedJSON(dst []byte, order uint64, rest []byte) ([]byte, error) {
	var scratch [8]byte
	b, err := t.join(order, rest, &scratch)
	if err != nil {
		return dst, err
	}
	return t.AppendJSON(dst, b)
}

func (t *Type) appendJSON(dst, src []byte, as encoding) ([]byte, error) {
	w := jsonWriter{out: dst, as: as}
	var err error
	if t.unit() > 0 {
		err = w.sequence(t, src)
	} else {
		src, err = w.value(t, src)
		if err == nil && len(src) > 0 {
			err = errLong
		}
	}
	if err != nil {
		return dst, err
	}
	return w.out, nil
}

type jsonWriter struct {
	out []byte
	as  encoding
}

// value writes the t at the start of src and returns what follows it.
func (w *jsonWriter) value(t *Type, src []byte) (rest []byte, err error) {
	var b []byte
	switch t.kind {
	case kindStruct, kindPackedStruct:
		return w.object(t, src)
	case kindArray:
		if t.size == 0 { // however long it is, it says nothing
			return w.array(t.elem, 0, src)
		}
		return w.array(t.elem, t.count, src)
	case kindString, kindSlice:
		b, rest, err = cutCounted(src, t.unit())
		if err == nil {
			err = w.sequence(t, b)
		}
	case kindGoPointer, kindNestedSlice, kindMap:
		return w.reference(t, src)
	case kindAddr, kindAddrPort, kindMarshaler:
		return w.marshaled(t, src)
	case kindTime:
		var instant time.Time
		instant, rest, err = cutTime(src)
		w.out = appendTime(w.out, instant)
	default:
		b, rest, err = cut(src, t.size)
		if err == nil {
			w.out = appendLeaf(w.out, t.leafKind(), b)
		}
	}
	return rest, err
}

func (w *jsonWriter) object(t *Type, src []byte) (rest []byte, err error) {
	padded := t.flat && w.as == asValue
	rest = src
	if padded && t.size > len(src) {
		return nil, errShort
	}
	w.out = append(w.out, '{')
	comma := ""
	for _, f := range t.fields {
		if !f.matters() {
			continue
		}
		if padded {
			rest = src[f.offset:]
		}
		w.out = append(appendText(append(w.out, comma...), []byte(f.name)), ':')
		rest, err = w.value(f.typ, rest)
		if err != nil {
			return nil, err
		}
		comma = ","
	}
	w.out = append(w.out, '}')
	if padded {
		rest = src[t.size:]
	}
	return rest, nil
}

func (w *jsonWriter) array(elem *Type, count int, src []byte) (rest []byte, err error) {
	w.out = append(w.out, '[')
	for i := range count {
		mark, before := len(w.out), len(src)
		if i > 0 {
			w.out = append(w.out, ',')
		}
		src, err = w.value(elem, src)
		if err != nil {
			return nil, err
		}
		if len(src) == before { // a key's elements with only blank fields: no input would bound the loop
			w.out = w.out[:mark]
			break
		}
	}
	w.out = append(w.out, ']')
	return src, nil
}

// sequence writes the string or slice whose elements are all of b.
func (w *jsonWriter) sequence(t *Type, b []byte) (err error) {
	switch {
	case t.kind == kindString:
		w.out = appendString(w.out, b)
	case t.IsJSON():
		w.out = appendStoredJSON(w.out, b)
	case t.IsBytes():
		w.out = appendBase64(w.out, b)
	case len(b)%t.elem.size != 0:
		err = errShort
	default:
		_, err = w.array(t.elem, len(b)/t.elem.size, b)
	}
	return err
}

// leafKind returns the kind to show t as: an atomic number is shown as its number.
func (t *Type) leafKind() kind {
	for _, a := range atomics {
		if t.name == a.name && t.size == int(a.typ.Size()) {
			return a.holds
		}
	}
	return t.kind
}

func appendLeaf(dst []byte, k kind, b []byte) []byte {
	switch {
	case k == kindBool:
		return strconv.AppendBool(dst, loadUint(b) != 0)
	case k.signed():
		return strconv.AppendInt(dst, loadInt(b), 10)
	case k.unsigned():
		return strconv.AppendUint(dst, loadUint(b), 10)
	case k.float():
		return appendFloat(dst, b)
	case k.complex():
		dst = appendFloat(append(dst, '['), b[:len(b)/2])
		return append(appendFloat(append(dst, ','), b[len(b)/2:]), ']')
	case k == kindPtr:
		return fmt.Appendf(dst, `{"offset":%d}`, loadUint(b))
	case k == kindAtomicPtr:
		return fmt.Appendf(dst, `{"offset":%d,"marked":%t}`, loadUint(b)&^signBit, loadInt(b) < 0)
	case k == kindSlicePtr:
		return fmt.Appendf(dst, `{"offset":%d,"len":%d}`, loadUint(b[:8]), loadUint(b[8:]))
	}
	return appendBase64(dst, b)
}

// The bits of math.NaN() and of float32(math.NaN()).
const (
	plainNaN64 = 0x7ff8000000000001
	plainNaN32 = 0x7fc00000
)

func appendFloat(dst, b []byte) []byte {
	f, bits := loadFloat(b), loadUint(b)
	switch {
	case math.IsNaN(f) && bits != plainNaN64 && bits != plainNaN32:
		return fmt.Appendf(dst, `"NaN(%#x)"`, bits)
	case math.IsNaN(f) || math.IsInf(f, 0):
		return fmt.Appendf(dst, `"%v"`, f)
	case f != 0 && (math.Abs(f) < 1e-6 || math.Abs(f) >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, 8*len(b))
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 8*len(b))
}

// The Unix times at which the years 0 and 10000 begin: RFC 3339 reaches from one to the other.
const (
	year0     = -62167219200
	year10000 = 253402300800
)

func appendTime(dst []byte, t time.Time) []byte {
	if s := t.Unix(); s < year0 || s >= year10000 {
		return fmt.Appendf(dst, `{"unix":%d,"nanos":%d}`, s, t.Nanosecond())
	}
	return append(t.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

func appendBase64(dst, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), b), '"')
}

// AppendJSONString appends text as a string is shown.
func AppendJSONString(dst, text []byte) []byte { return appendString(dst, text) }

// appendString shows bytes as text if they are that.
func appendString(dst, b []byte) []byte {
	if utf8.Valid(b) {
		return appendText(dst, b)
	}
	return appendBytesObject(dst, b)
}

// appendBytesObject shows bytes in a place where a plain JSON string would be taken for text.
func appendBytesObject(dst, b []byte) []byte {
	return append(appendBase64(append(dst, `{"base64":`...), b), '}')
}

// appendText quotes valid UTF-8.
func appendText(dst, text []byte) []byte {
	dst = append(dst, '"')
	for {
		plain := 0
		for plain < len(text) && isPlain[text[plain]] {
			plain++
		}
		dst = append(dst, text[:plain]...)
		if plain == len(text) {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRune(text[plain:])
		text = text[plain+size:]
		switch r {
		case '"', '\\':
			dst = append(dst, '\\', byte(r))
		case '\n':
			dst = append(dst, `\n`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = appendRune(dst, r)
		}
	}
}

// isPlain is true of the bytes that stand for themselves in a JSON string.
var isPlain = func() (plain [256]bool) {
	for b := ' '; b <= '~'; b++ {
		plain[b] = b != '"' && b != '\\'
	}
	return plain
}()

// appendRune escapes, beyond what JSON asks, what could steer a terminal or end a line.
func appendRune(dst []byte, r rune) []byte {
	if unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
		return fmt.Appendf(dst, `\u%04x`, r)
	}
	return utf8.AppendRune(dst, r)
}
