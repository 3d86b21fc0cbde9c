package typejson

// The inverse of print.go: from JSON to the encoding of a recorded type, without the Go type. This
// file has sequences and references, parse_struct.go and parse_leaf.go the other types,
// and tokens.go the syntax.

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/casement/casement/internal/layout"
)

// Parse is the inverse of Append. A field that is left out is zero. An error names the
// part at fault, and matches fs.ErrInvalid, or fault.ErrNeverFits if the encoding would have more
// than largest bytes.
func Parse(t *layout.Type, text []byte, largest int) ([]byte, error) {
	return parseAs(t, text, layout.AsValue, largest)
}

// ParseKey is the inverse of AppendKey. It refuses a key that lacks a field, which would
// name another entry.
func ParseKey(t *layout.Type, text []byte) ([]byte, error) {
	if _, part := t.NotKey(); part != nil {
		return nil, fmt.Errorf("%w: %v cannot be part of a key", layout.ErrMalformed, part)
	}
	return parseAs(t, text, layout.AsKey, math.MaxInt) // a key has no padding and no field left out, so the text bounds its size
}

// VerifyKey returns an error unless b is a hash map's encoding of a key of type t. It prints the
// key and parses it again, which also refuses bytes that are not canonical, such as those of −0.
func VerifyKey(t *layout.Type, b []byte) error {
	if err := layout.RequireKeyFits(len(b)); err != nil {
		return err
	}
	if t.Kind() == layout.KindString || (t.Kind().IsSigned() || t.Kind().IsUnsigned()) && len(b) == t.Size() {
		return nil
	}
	text, err := AppendKey(t, nil, b)
	if err != nil {
		return err
	}
	canonical, err := ParseKey(t, text)
	if err != nil || string(canonical) != string(b) {
		return layout.ErrRange
	}
	return nil
}

func parseAs(t *layout.Type, text []byte, as layout.Encoding, largest int) ([]byte, error) {
	tokens, err := newTokenizer(text)
	if err != nil {
		return nil, err
	}
	p := parser{tokenizer: tokens, out: []byte{}, as: as, refusesNaN: as == layout.AsKey, largest: largest}
	if err := p.whole(t); err != nil {
		return nil, err
	}
	if err := layout.RequireFit(len(p.out), largest); err != nil {
		return nil, err
	}
	return p.out, nil
}

// A parser appends encodings to out. A method that takes a token is given a value's first token,
// and consumes the value's other tokens.
type parser struct {
	*tokenizer
	out        []byte
	as         layout.Encoding
	refusesNaN bool // in a key, of a container or of a Go map
	depth      int  // the references that it has followed
	largest    int
}

func (p *parser) whole(t *layout.Type) error {
	if t.IsJSON() {
		p.storedJSON()
		return nil
	}
	first, err := p.next()
	if err != nil {
		return err
	}
	switch {
	case t.IsByteSlice(): // null is refused here, as for a string, since jq prints null for a missing field
		p.out, err = parseBase64(first)
	case t.Unit() > 0:
		_, err = p.sequence(t, first)
	default:
		err = p.value(t, first)
	}
	return err
}

func (p *parser) nextValue(t *layout.Type) error {
	first, err := p.next()
	if err != nil {
		return err
	}
	return p.value(t, first)
}

func (p *parser) value(t *layout.Type, first json.Token) error {
	if p.depth > layout.MaxNesting {
		return invalidf("nested more than %d deep", layout.MaxNesting)
	}
	switch t.Kind() {
	case layout.KindStruct, layout.KindPackedStruct:
		return p.object(t, first)
	case layout.KindArray:
		return p.array(t, first)
	case layout.KindString, layout.KindSlice:
		start := len(p.out)
		count, err := p.sequence(t, first)
		p.insertNumber(start, count)
		return err
	case layout.KindGoPointer, layout.KindNestedSlice, layout.KindMap:
		return p.reference(t, first)
	}
	return p.leaf(t, first)
}

// insertNumber puts a count in front of what it counts.
func (p *parser) insertNumber(at, n int) {
	var varint [binary.MaxVarintLen64]byte
	p.out = slices.Insert(p.out, at, binary.AppendUvarint(varint[:0], uint64(n))...)
}

// zeros appends n zero bytes. Only through them can an encoding be much longer than its JSON.
func (p *parser) zeros(n int) error {
	if err := layout.RequireFit(len(p.out)+n, p.largest); err != nil {
		return err
	}
	p.out = append(p.out, make([]byte, n)...)
	return nil
}

// sequence appends the elements of a string, a basic slice or a codec, and counts them.
func (p *parser) sequence(t *layout.Type, first json.Token) (count int, err error) {
	var b []byte
	switch {
	case t.Kind() == layout.KindString:
		b, err = p.text(first)
	case t.Kind() == layout.KindSlice && first == nil && p.as == layout.AsValue: // as encoding/json prints a nil slice
	case t.IsBytes():
		b, err = parseBase64(first)
	default:
		return p.elements(first, func(first json.Token) error { return p.value(t.Elem(), first) })
	}
	p.out = append(p.out, b...)
	return len(b), err
}

func (p *parser) array(t *layout.Type, first json.Token) error {
	count, err := p.elements(first, func(first json.Token) error { return p.value(t.Elem(), first) })
	if err != nil || count == t.Count() || count == 0 && takesNoBytes(t, p.as) {
		return err
	}
	return invalidf("want %d elements, not %d", t.Count(), count)
}

func takesNoBytes(t *layout.Type, as layout.Encoding) bool {
	switch {
	case as == layout.AsValue || t.HasNoBytes():
		return t.HasNoBytes()
	case t.Kind() == layout.KindArray:
		return takesNoBytes(t.Elem(), as)
	case t.Kind() == layout.KindStruct || t.Kind() == layout.KindPackedStruct:
		return !slices.ContainsFunc(t.Fields(), func(f layout.Field) bool { return f.Matters() && !takesNoBytes(f.Type, as) })
	}
	return false
}

func (p *parser) reference(t *layout.Type, first json.Token) error {
	if first == nil {
		p.out = append(p.out, 0)
		return nil
	}
	inner := *p
	inner.refusesNaN = false
	if !t.NeedsFiller() { // as Verify counts
		inner.depth++
	}
	err := inner.referent(t, first)
	p.out = inner.out
	return err
}

func (p *parser) referent(t *layout.Type, first json.Token) (err error) {
	start, count := len(p.out), 0
	switch t.Kind() {
	case layout.KindGoPointer:
		p.out = append(p.out, 1)
		return p.value(t.Elem(), first)
	case layout.KindNestedSlice:
		count, err = p.elements(first, func(first json.Token) error { return p.value(t.Elem(), first) })
		p.insertNumber(start, count)
	default:
		count, err = p.entries(t, first)
		p.insertNumber(start, count+1)
	}
	if err != nil || !t.NeedsFiller() {
		return err
	}
	return p.zeros(count)
}

// entries appends a map's keys and values, from an object or from an array of pairs.
func (p *parser) entries(t *layout.Type, first json.Token) (count int, err error) {
	isNumber := t.KeyType().Kind().IsSigned() || t.KeyType().Kind().IsUnsigned()
	if first == json.Delim('[') || !isNumber && !IsShownAsText(t.KeyType()) {
		return p.elements(first, func(first json.Token) error {
			return p.pair(first, "[key,value]",
				func(first json.Token) error { return p.mapKey(t.KeyType(), first) },
				func(first json.Token) error { return p.value(t.Elem(), first) })
		})
	}
	err = p.members(first, func(name string) error {
		count++
		var key json.Token = name
		if isNumber {
			key = json.Number(name)
		}
		if err := p.mapKey(t.KeyType(), key); err != nil {
			return layout.Within("[key]", err)
		}
		if err := p.nextValue(t.Elem()); err != nil {
			return layout.Within("["+quoteShort(name)+"]", err)
		}
		return nil
	})
	return count, err
}

func (p *parser) mapKey(t *layout.Type, first json.Token) error {
	p.refusesNaN = true
	err := p.value(t, first)
	p.refusesNaN = false
	return err
}
