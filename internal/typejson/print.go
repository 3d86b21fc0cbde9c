package typejson

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/casement/casement/internal/layout"
)

// Append appends an encoded value as one line of JSON. After an error it returns dst as it was.
func Append(t *layout.Type, dst, encoded []byte) ([]byte, error) {
	if t.IsExtended() { // Verify bounds the recursion
		if err := t.Verify(encoded); err != nil {
			return dst, err
		}
	}
	return appendAs(t, dst, encoded, layout.AsValue)
}

// AppendKey is Append for what layout.Key.Append gives.
func AppendKey(t *layout.Type, dst, b []byte) ([]byte, error) {
	if _, part := t.NotKey(); part != nil {
		return dst, fmt.Errorf("%w: %v cannot be part of a key", layout.ErrMalformed, part)
	}
	return appendAs(t, dst, b, layout.AsKey)
}

// AppendOrdered is Append for what Ordered.Split returns.
func AppendOrdered(t *layout.Type, dst []byte, order uint64, rest []byte) ([]byte, error) {
	b, err := t.JoinOrdered(order, rest)
	if err != nil {
		return dst, err
	}
	return Append(t, dst, b)
}

// AppendSorted is Append for what Sorted.Append gives. It refuses anything else.
func AppendSorted(t *layout.Type, dst, sorted []byte) ([]byte, error) {
	plain, err := t.UnsortKey(sorted)
	if err != nil {
		return dst, err
	}
	return AppendKey(t, dst, plain)
}

func appendAs(t *layout.Type, dst, src []byte, as layout.Encoding) ([]byte, error) {
	w := printer{out: dst, as: as}
	var err error
	if t.Unit() > 0 {
		err = w.sequence(t, src)
	} else {
		src, err = w.value(t, src)
		if err == nil && len(src) > 0 {
			err = layout.ErrLong
		}
	}
	if err != nil {
		return dst, err
	}
	return w.out, nil
}

type printer struct {
	out []byte
	as  layout.Encoding
}

// value writes the t at the start of src and returns what follows it.
func (w *printer) value(t *layout.Type, src []byte) (rest []byte, err error) {
	var b []byte
	switch t.Kind() {
	case layout.KindStruct, layout.KindPackedStruct:
		return w.object(t, src)
	case layout.KindArray:
		if t.Size() == 0 { // however many elements it has, they hold nothing
			return w.array(t.Elem(), 0, src)
		}
		return w.array(t.Elem(), t.Count(), src)
	case layout.KindString, layout.KindSlice:
		b, rest, err = layout.CutCounted(src, t.Unit())
		if err == nil {
			err = w.sequence(t, b)
		}
	case layout.KindGoPointer, layout.KindNestedSlice, layout.KindMap:
		return w.reference(t, src)
	case layout.KindAddr, layout.KindAddrPort, layout.KindMarshaler:
		return w.marshaled(t, src)
	case layout.KindTime:
		var instant time.Time
		instant, rest, err = layout.CutTime(src)
		w.out = appendTime(w.out, instant)
	default:
		b, rest, err = layout.Cut(src, t.Size())
		if err == nil {
			w.out = appendLeaf(w.out, t.LeafKind(), b)
		}
	}
	return rest, err
}

func (w *printer) object(t *layout.Type, src []byte) (rest []byte, err error) {
	padded := t.IsFlat() && w.as == layout.AsValue
	rest = src
	if padded && t.Size() > len(src) {
		return nil, layout.ErrShort
	}
	w.out = append(w.out, '{')
	comma := ""
	for _, f := range t.Fields() {
		if !f.Matters() {
			continue
		}
		if padded {
			rest = src[f.Offset:]
		}
		w.out = append(appendText(append(w.out, comma...), []byte(f.Name)), ':')
		rest, err = w.value(f.Type, rest)
		if err != nil {
			return nil, err
		}
		comma = ","
	}
	w.out = append(w.out, '}')
	if padded {
		rest = src[t.Size():]
	}
	return rest, nil
}

func (w *printer) array(elem *layout.Type, count int, src []byte) (rest []byte, err error) {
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
		if len(src) == before { // a key's elements with only blank fields take no bytes, so no input would bound the loop
			w.out = w.out[:mark]
			break
		}
	}
	w.out = append(w.out, ']')
	return src, nil
}

// sequence writes the string or slice whose elements are all of b.
func (w *printer) sequence(t *layout.Type, b []byte) (err error) {
	switch {
	case t.Kind() == layout.KindString:
		w.out = AppendString(w.out, b)
	case t.IsJSON():
		w.out = appendStoredJSON(w.out, b)
	case t.IsBytes():
		w.out = appendBase64(w.out, b)
	case len(b)%t.Elem().Size() != 0:
		err = layout.ErrShort
	default:
		_, err = w.array(t.Elem(), len(b)/t.Elem().Size(), b)
	}
	return err
}

// markBit is the mark of an offptr.Atomic.
const markBit = 1 << 63

func appendLeaf(dst []byte, k layout.Kind, b []byte) []byte {
	switch {
	case k == layout.KindBool:
		return strconv.AppendBool(dst, layout.LoadUint(b) != 0)
	case k.IsSigned():
		return strconv.AppendInt(dst, layout.LoadInt(b), 10)
	case k.IsUnsigned():
		return strconv.AppendUint(dst, layout.LoadUint(b), 10)
	case k.IsFloat():
		return appendFloat(dst, b)
	case k.IsComplex():
		dst = appendFloat(append(dst, '['), b[:len(b)/2])
		return append(appendFloat(append(dst, ','), b[len(b)/2:]), ']')
	case k == layout.KindPtr:
		return fmt.Appendf(dst, `{"offset":%d}`, layout.LoadUint(b))
	case k == layout.KindAtomicPtr:
		return fmt.Appendf(dst, `{"offset":%d,"marked":%t}`, layout.LoadUint(b)&^markBit, layout.LoadInt(b) < 0)
	case k == layout.KindSlicePtr:
		return fmt.Appendf(dst, `{"offset":%d,"len":%d}`, layout.LoadUint(b[:8]), layout.LoadUint(b[8:]))
	}
	return appendBase64(dst, b)
}

// The bits of math.NaN() and of float32(math.NaN()).
const (
	plainNaN64 = 0x7ff8000000000001
	plainNaN32 = 0x7fc00000
)

func appendFloat(dst, b []byte) []byte {
	f, bits := layout.LoadFloat(b), layout.LoadUint(b)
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

// AppendString appends bytes as a JSON string if they are valid UTF-8, and otherwise as an object
// with their base64.
func AppendString(dst, b []byte) []byte {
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
