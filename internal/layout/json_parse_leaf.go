package layout

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// The objects that stand for leaves, as structs.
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

func objectType[T any]() func() *Type {
	return sync.OnceValue(func() *Type {
		t, _ := describe(reflect.TypeFor[T](), anywhere) // each is basic
		return t
	})
}

// fieldsOf returns the encodings of all the fields of such an object, without padding.
func (p *jsonParser) fieldsOf(object *Type, first json.Token) ([]byte, error) {
	inner := jsonParser{jsonTokens: p.jsonTokens, as: asKey}
	err := inner.object(object, first)
	return inner.out, err
}

// leaf appends a value that has no recorded parts.
func (p *jsonParser) leaf(t *Type, first json.Token) (err error) {
	var b []byte
	switch k := t.leafKind(); {
	case t.kind == kindMarshaler:
		b, err = p.marshaled(t, first)
		p.out = binary.AppendUvarint(p.out, uint64(len(b)))
	case k == kindBool:
		return p.boolean(t.size, first)
	case k.signed() || k.unsigned():
		return p.integer(k, first)
	case k.float():
		return p.float(t.size, first)
	case k.complex():
		part := func(first json.Token) error { return p.float(t.size/2, first) }
		return p.pair(first, "[real,imaginary]", part, part)
	case k == kindTime:
		b, err = p.instant(first)
	case k == kindAddr || k == kindAddrPort:
		b, err = p.address(k, first)
	case k == kindPtr:
		b, err = p.fieldsOf(ptrObject(), first)
	case k == kindSlicePtr:
		b, err = p.fieldsOf(sliceObject(), first)
	case k == kindAtomicPtr:
		b, err = p.markedPointer(first)
	default:
		b, err = parseBase64(first)
		if err == nil && len(b) != t.size {
			err = invalidf("want %d bytes for a %v, not %d", t.size, t, len(b))
		}
	}
	p.out = append(p.out, b...)
	return err
}

// number appends the low bytes of bits.
func (p *jsonParser) number(size int, bits uint64) {
	p.out = appendUint(p.out, size, bits)
}

func (p *jsonParser) boolean(size int, first json.Token) error {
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

func (p *jsonParser) integer(k kind, first json.Token) (err error) {
	number, _ := first.(json.Number)
	digits := strings.TrimSuffix(string(number), ".0") // as from a program that has held it in a float
	size := kinds[k].size
	var bits uint64
	if k.signed() {
		var n int64
		n, err = strconv.ParseInt(digits, 10, 8*size)
		bits = uint64(n)
	} else {
		bits, err = strconv.ParseUint(digits, 10, 8*size)
	}
	if err != nil {
		return mismatch("an integer that fits "+kinds[k].name, first)
	}
	p.number(size, bits)
	return nil
}

func (p *jsonParser) float(size int, first json.Token) error {
	bits, ok := floatBits(size, first)
	if !ok {
		return mismatch(fmt.Sprintf(`a number that fits float%d, "NaN", "+Inf" or "-Inf"`, 8*size), first)
	}
	start := len(p.out)
	p.number(size, bits)
	f := loadFloat(p.out[start:])
	if math.IsNaN(f) && p.refusesNaN {
		return ErrNaN
	}
	if f == 0 && p.as == asKey {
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
	isNaN := math.IsNaN(loadFloat(appendUint(nil, size, bits)))
	return bits, hasPrefix && hasSuffix && err == nil && isNaN
}

// timeLayouts are RFC 3339's, and the same with a space for the T or with an offset as strftime's %z gives it.
var timeLayouts = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z0700"}

func (p *jsonParser) instant(first json.Token) ([]byte, error) {
	if first == json.Delim('{') {
		b, err := p.fieldsOf(timeObject(), first)
		if err == nil && loadUint(b[8:]) >= 1e9 {
			err = within(".nanos", invalidf("want less than a second, not %d", loadUint(b[8:])))
		}
		return b, err
	}
	text, _ := first.(string)
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return appendInstant(nil, &t), nil
		}
	}
	return nil, mismatch(`an RFC 3339 time, such as "2006-01-02T15:04:05Z"`, first)
}

func (p *jsonParser) markedPointer(first json.Token) ([]byte, error) {
	b, err := p.fieldsOf(atomicObject(), first)
	if err != nil {
		return nil, err
	}
	offset, mark := loadUint(b[:8]), loadUint(b[8:])
	if offset >= signBit {
		return nil, within(".offset", invalidf("want less than 2^63, not %d", offset))
	}
	return appendUint(nil, 8, offset|mark*signBit), nil
}

// text is the inverse of appendString.
func (p *jsonParser) text(first json.Token) ([]byte, error) {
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
	b, _, err := cutText(counted)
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

func (p *jsonParser) address(k kind, first json.Token) ([]byte, error) {
	text, err := p.text(first)
	if err != nil {
		return nil, err
	}
	if k == kindAddr {
		var a netip.Addr
		if a.UnmarshalText(text) != nil {
			return nil, mismatch("an IP address", string(text))
		}
		return appendAddr(nil, a), nil
	}
	a, err := parseAddrPort(text)
	if err != nil {
		return nil, mismatch("an IP address and a port", string(text))
	}
	return appendAddrPort(nil, a), nil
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
func (p *jsonParser) marshaled(t *Type, first json.Token) ([]byte, error) {
	if t.name != nameURL && t.name != namePrefix {
		return parseBase64(first)
	}
	text, isString := first.(string)
	if t.name == nameURL || !isString {
		return p.text(first)
	}
	var prefix netip.Prefix
	if prefix.UnmarshalText([]byte(text)) != nil {
		return nil, mismatch("an IP prefix", first)
	}
	return prefix.MarshalBinary()
}

// storedJSON is the inverse of appendStoredJSON.
func (p *jsonParser) storedJSON() {
	p.out = bytes.Clone(bytes.TrimSpace(p.rest))
	if raw, ok := cutNonJSON(p.out); ok {
		p.out = raw
	}
}

// cutNonJSON returns the bytes that are no JSON, if text is how appendStoredJSON shows those.
func cutNonJSON(text []byte) (raw []byte, ok bool) {
	digits, hasPrefix := bytes.CutPrefix(text, []byte(`{"base64":"`))
	digits, hasSuffix := bytes.CutSuffix(digits, []byte(`"}`))
	if !hasPrefix || !hasSuffix {
		return nil, false
	}
	raw, err := base64.StdEncoding.Strict().AppendDecode([]byte{}, digits)
	return raw, err == nil && (!utf8.Valid(raw) || !json.Valid(raw))
}
