package typejson

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/casement/casement/internal/layout"
)

// Some leaves are shown as JSON objects. These structs describe the objects.
var (
	timeObject = objectType[struct {
		unix  int64
		nanos uint32
	}]()
	ptrObject    = objectType[struct{ offset uint64 }]()
	atomicObject = objectType[struct {
		offset uint64
		marked bool
	}]()
	sliceObject = objectType[struct{ offset, len uint64 }]()
	bytesObject = objectType[struct{ base64 []byte }]()
)

func objectType[T any]() func() *layout.Type {
	return sync.OnceValue(func() *layout.Type { return layout.MustDescribe[T](nil) })
}

// fieldsOf returns the encodings of all the fields of such an object, without padding.
func (p *parser) fieldsOf(object *layout.Type, first json.Token) ([]byte, error) {
	inner := parser{tokenizer: p.tokenizer, as: layout.AsKey}
	err := inner.object(object, first)
	return inner.out, err
}

// leaf appends a value that has no recorded parts.
func (p *parser) leaf(t *layout.Type, first json.Token) (err error) {
	var b []byte
	switch k := t.LeafKind(); {
	case t.Kind() == layout.KindMarshaler:
		b, err = p.marshaled(t, first)
		p.out = binary.AppendUvarint(p.out, uint64(len(b)))
	case k == layout.KindBool:
		return p.boolean(t.Size(), first)
	case k.IsSigned() || k.IsUnsigned():
		return p.integer(k, first)
	case k.IsFloat():
		return p.float(t.Size(), first)
	case k.IsComplex():
		part := func(first json.Token) error { return p.float(t.Size()/2, first) }
		return p.pair(first, "[real,imaginary]", part, part)
	case k == layout.KindTime:
		b, err = p.instant(first)
	case k == layout.KindAddr || k == layout.KindAddrPort:
		b, err = p.address(k, first)
	case k == layout.KindPtr:
		b, err = p.fieldsOf(ptrObject(), first)
	case k == layout.KindSlicePtr:
		b, err = p.fieldsOf(sliceObject(), first)
	case k == layout.KindAtomicPtr:
		b, err = p.markedPointer(first)
	default:
		b, err = parseBase64(first)
		if err == nil && len(b) != t.Size() {
			err = invalidf("want %d bytes for a %v, not %d", t.Size(), t, len(b))
		}
	}
	p.out = append(p.out, b...)
	return err
}

// number appends the low bytes of bits.
func (p *parser) number(size int, bits uint64) {
	p.out = layout.AppendUint(p.out, size, bits)
}

func (p *parser) boolean(size int, first json.Token) error {
	switch first {
	case true:
		p.number(size, 1)
	case false:
		p.number(size, 0)
	default:
		return mismatch("true or false", first)
	}
	return nil
}

func (p *parser) integer(k layout.Kind, first json.Token) (err error) {
	number, _ := first.(json.Number)
	digits := strings.TrimSuffix(string(number), ".0") // as from a program that has held it in a float
	size := k.Size()
	var bits uint64
	if k.IsSigned() {
		var n int64
		n, err = strconv.ParseInt(digits, 10, 8*size)
		bits = uint64(n)
	} else {
		bits, err = strconv.ParseUint(digits, 10, 8*size)
	}
	if err != nil {
		return mismatch("an integer that fits "+k.Name(), first)
	}
	p.number(size, bits)
	return nil
}

func (p *parser) float(size int, first json.Token) error {
	bits, ok := floatBits(size, first)
	if !ok {
		return mismatch(fmt.Sprintf(`a number that fits float%d, "NaN", "+Inf" or "-Inf"`, 8*size), first)
	}
	start := len(p.out)
	p.number(size, bits)
	f := layout.LoadFloat(p.out[start:])
	if math.IsNaN(f) && p.refusesNaN {
		return layout.ErrNaN
	}
	if f == 0 && p.as == layout.AsKey {
		clear(p.out[start:])
	}
	return nil
}

func floatBits(size int, first json.Token) (bits uint64, ok bool) {
	text, isString := first.(string)
	if isString && text != "+Inf" && text != "-Inf" {
		return nanBits(size, text)
	}
	if number, ok := first.(json.Number); ok {
		text = string(number)
	}
	f, err := strconv.ParseFloat(text, 8*size)
	if size == 4 {
		return uint64(math.Float32bits(float32(f))), err == nil
	}
	return math.Float64bits(f), err == nil
}

// nanBits makes no float of the bits, since a conversion may change a NaN.
func nanBits(size int, text string) (bits uint64, ok bool) {
	switch {
	case text == "NaN" && size == 4:
		return plainNaN32, true
	case text == "NaN":
		return plainNaN64, true
	}
	digits, hasPrefix := strings.CutPrefix(text, "NaN(0x")
	digits, hasSuffix := strings.CutSuffix(digits, ")")
	bits, err := strconv.ParseUint(digits, 16, 8*size)
	isNaN := math.IsNaN(layout.LoadFloat(layout.AppendUint(nil, size, bits)))
	return bits, hasPrefix && hasSuffix && err == nil && isNaN
}

// timeLayouts are the layout of RFC 3339, and its variants with a space for the T or with an offset
// as strftime's %z gives it.
var timeLayouts = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z0700"}

func (p *parser) instant(first json.Token) ([]byte, error) {
	if first == json.Delim('{') {
		b, err := p.fieldsOf(timeObject(), first)
		if err == nil && layout.LoadUint(b[8:]) >= 1e9 {
			err = layout.Within(".nanos", invalidf("want less than a second, not %d", layout.LoadUint(b[8:])))
		}
		return b, err
	}
	text, _ := first.(string)
	for _, format := range timeLayouts {
		if t, err := time.Parse(format, text); err == nil {
			return layout.AppendInstant(nil, &t), nil
		}
	}
	return nil, mismatch(`an RFC 3339 time, such as "2006-01-02T15:04:05Z"`, first)
}

func (p *parser) markedPointer(first json.Token) ([]byte, error) {
	b, err := p.fieldsOf(atomicObject(), first)
	if err != nil {
		return nil, err
	}
	offset, mark := layout.LoadUint(b[:8]), layout.LoadUint(b[8:])
	if offset >= markBit {
		return nil, layout.Within(".offset", invalidf("want less than 2^63, not %d", offset))
	}
	return layout.AppendUint(nil, 8, offset|mark*markBit), nil
}

// text is the inverse of AppendString.
func (p *parser) text(first json.Token) ([]byte, error) {
	if s, ok := first.(string); ok {
		return []byte(s), nil
	}
	if first != json.Delim('{') {
		return nil, mismatch("a string", first)
	}
	counted, err := p.fieldsOf(bytesObject(), first)
	if err != nil {
		return nil, invalidf(`want a string, or {"base64":"..."}: %v`, err)
	}
	b, _, err := layout.CutText(counted)
	return b, err
}

func parseBase64(first json.Token) ([]byte, error) {
	text, isString := first.(string)
	b, err := base64.StdEncoding.DecodeString(text)
	if !isString || err != nil {
		return nil, mismatch("bytes as a base64 string", first)
	}
	return b, nil
}

func (p *parser) address(k layout.Kind, first json.Token) ([]byte, error) {
	text, err := p.text(first)
	if err != nil {
		return nil, err
	}
	if k == layout.KindAddr {
		var a netip.Addr
		if a.UnmarshalText(text) != nil {
			return nil, mismatch("an IP address", string(text))
		}
		return layout.AppendAddr(nil, a), nil
	}
	a, err := parseAddrPort(text)
	if err != nil {
		return nil, mismatch("an IP address and a port", string(text))
	}
	return layout.AppendAddrPort(nil, a), nil
}

// parseAddrPort is the inverse of addrPortText.
func parseAddrPort(text []byte) (a netip.AddrPort, err error) {
	if digits, hasNoAddress := bytes.CutPrefix(text, []byte(":")); hasNoAddress {
		port, err := strconv.ParseUint(string(digits), 10, 16)
		return netip.AddrPortFrom(netip.Addr{}, uint16(port)), err
	}
	err = a.UnmarshalText(text)
	return a, err
}

// marshaled is the inverse of appendMarshaled.
func (p *parser) marshaled(t *layout.Type, first json.Token) ([]byte, error) {
	if t.Name() != layout.NameURL && t.Name() != layout.NamePrefix {
		return parseBase64(first)
	}
	text, isString := first.(string)
	if t.Name() == layout.NameURL || !isString {
		return p.text(first)
	}
	var prefix netip.Prefix
	if prefix.UnmarshalText([]byte(text)) != nil {
		return nil, mismatch("an IP prefix", first)
	}
	return prefix.MarshalBinary()
}

// storedJSON is the inverse of appendStoredJSON.
func (p *parser) storedJSON() {
	p.out = bytes.Clone(bytes.TrimSpace(p.rest))
	if raw, ok := cutNonJSON(p.out); ok {
		p.out = raw
	}
}

// cutNonJSON reports whether text is how appendStoredJSON shows stored bytes that are not JSON, and
// if so returns those bytes.
func cutNonJSON(text []byte) (raw []byte, ok bool) {
	digits, hasPrefix := bytes.CutPrefix(text, []byte(`{"base64":"`))
	digits, hasSuffix := bytes.CutSuffix(digits, []byte(`"}`))
	if !hasPrefix || !hasSuffix {
		return nil, false
	}
	raw, err := base64.StdEncoding.Strict().AppendDecode([]byte{}, digits)
	return raw, err == nil && (!utf8.Valid(raw) || !json.Valid(raw))
}
