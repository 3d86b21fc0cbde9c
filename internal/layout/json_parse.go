package layout

// The inverse of json.go: from JSON to the encoding of a recorded type, without the Go type. This
// file has sequences and references, json_parse_struct.go and json_parse_leaf.go the other types,
// and json_tokens.go the syntax.

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
)

// ParseJSON is the inverse of AppendJSON. A field that is left out is zero. An error names the
// part at fault, and matches fs.ErrInvalid, or fault.ErrNeverFits if the encoding would have more
// than largest bytes.
func (t *Type) ParseJSON(text []byte, largest int) ([]byte, error) {
	return t.parseJSON(text, asValue, largest)
}

// ParseKeyJSON is the inverse of AppendKeyJSON. It refuses a key that lacks a field, which would
// name another entry.
func (t *Type) ParseKeyJSON(text []byte) ([]byte, error) {
	if _, part := t.notKey(); part != nil {
		return nil, fmt.Errorf("%w: %v cannot be part of a key", ErrMalformed, part)
	}
	return t.parseJSON(text, asKey, math.MaxInt) // with no padding and no field left out, the text bounds it
}

func (t *Type) parseJSON(text []byte, as encoding, largest int) ([]byte, error) {
	tokens, err := newJSONTokens(text)
	if err != nil {
		return nil, err
	}
	p := jsonParser{jsonTokens: tokens, out: []byte{}, as: as, refusesNaN: as == asKey, largest: largest}
	if err := p.whole(t); err != nil {
		return nil, err
	}
	if err := requireFit(len(p.out), largest); err != nil {
		return nil, err
	}
	return p.out, nil
}

// A jsonParser appends encodings to out. A method that takes a token is given the first of a
// value, and consumes the rest.
type jsonParser struct {
	*jsonTokens
	out        []byte
	as         encoding
	refusesNaN bool // in a key, of a container or of a Go map
	depth      int  // the references that it has followed
	largest    int
}

func (p *jsonParser) whole(t *Type) error {
	if t.IsJSON() {
		p.storedJSON()
		return nil
	}
	first, err := p.next()
	if err != nil {
		return err
	}
	switch {
	case t.isByteSlice(): // for which null is refused, as for a string: it is what jq prints for a missing field
		p.out, err = parseBase64(first)
	case t.unit() > 0:
		_, err = p.sequence(t, first)
	default:
		err = p.value(t, first)
	}
	return err
}

func (p *jsonParser) nextValue(t *Type) error {
	first, err := p.next()
	if err != nil {
		return err
	}
	return p.value(t, first)
}

func (p *jsonParser) value(t *Type, first json.Token) error {
	if p.depth > maxNesting {
		return invalidf("nested more than %d deep", maxNesting)
	}
	switch t.kind {
	case kindStruct, kindPackedStruct:
		return p.object(t, first)
	case kindArray:
		return p.array(t, first)
	case kindString, kindSlice:
		start := len(p.out)
		count, err := p.sequence(t, first)
		p.insertNumber(start, count)
		return err
	case kindGoPointer, kindNestedSlice, kindMap:
		return p.reference(t, first)
	}
	return p.leaf(t, first)
}

// insertNumber puts a count in front of what it counts.
func (p *jsonParser) insertNumber(at, n int) {
	var varint [binary.MaxVarintLen64]byte
	p.out = slices.Insert(p.out, at, binary.AppendUvarint(varint[:0], uint64(n))...)
}

// zeros appends n zero bytes. Only through them can an encoding be much longer than its JSON.
func (p *jsonParser) zeros(n int) error {
	if err := requireFit(len(p.out)+n, p.largest); err != nil {
		return err
	}
	p.out = append(p.out, make([]byte, n)...)
	return nil
}

// sequence appends the elements of a string, a basic slice or a codec, and counts them.
func (p *jsonParser) sequence(t *Type, first json.Token) (count int, err error) {
	var b []byte
	switch {
	case t.kind == kindString:
		b, err = p.text(first)
	case t.kind == kindSlice && first == nil && p.as == asValue: // as encoding/json prints a nil slice
	case t.IsBytes():
		b, err = parseBase64(first)
	default:
		return p.elements(first, func(first json.Token) error { return p.value(t.elem, first) })
	}
	p.out = append(p.out, b...)
	return len(b), err
}

func (p *jsonParser) array(t *Type, first json.Token) error {
	count, err := p.elements(first, func(first json.Token) error { return p.value(t.elem, first) })
	if err != nil || count == t.count || count == 0 && t.takesNoBytes(p.as) {
		return err
	}
	return invalidf("want %d elements, not %d", t.count, count)
}

func (t *Type) takesNoBytes(as encoding) bool {
	switch {
	case as == asValue || t.empty:
		return t.empty
	case t.kind == kindArray:
		return t.elem.takesNoBytes(as)
	case t.kind == kindStruct || t.kind == kindPackedStruct:
		return !slices.ContainsFunc(t.fields, func(f field) bool { return f.matters() && !f.typ.takesNoBytes(as) })
	}
	return false
}

func (p *jsonParser) reference(t *Type, first json.Token) error {
	if first == nil {
		p.out = append(p.out, 0)
		return nil
	}
	inner := *p
	inner.refusesNaN = false
	if !t.needsFiller() { // as Verify counts
		inner.depth++
	}
	err := inner.referent(t, first)
	p.out = inner.out
	return err
}

func (p *jsonParser) referent(t *Type, first json.Token) (err error) {
	start, count := len(p.out), 0
	switch t.kind {
	case kindGoPointer:
		p.out = append(p.out, 1)
		return p.value(t.elem, first)
	case kindNestedSlice:
		count, err = p.elements(first, func(first json.Token) error { return p.value(t.elem, first) })
		p.insertNumber(start, count)
	default:
		count, err = p.entries(t, first)
		p.insertNumber(start, count+1)
	}
	if err != nil || !t.needsFiller() {
		return err
	}
	return p.zeros(count)
}

// entries appends a map's keys and values, from an object or from an array of pairs.
func (p *jsonParser) entries(t *Type, first json.Token) (count int, err error) {
	isNumber := t.key.kind.signed() || t.key.kind.unsigned()
	if first == json.Delim('[') || !isNumber && !t.key.IsShownAsText() {
		return p.elements(first, func(first json.Token) error {
			return p.pair(first, "[key,value]",
				func(first json.Token) error { return p.mapKey(t.key, first) },
				func(first json.Token) error { return p.value(t.elem, first) })
		})
	}
	err = p.members(first, func(name string) error {
		count++
		var key json.Token = name
		if isNumber {
			key = json.Number(name)
		}
		if err := p.mapKey(t.key, key); err != nil {
			return within("[key]", err)
		}
		if err := p.nextValue(t.elem); err != nil {
			return within("["+quoteShort(name)+"]", err)
		}
		return nil
	})
	return count, err
}

func (p *jsonParser) mapKey(t *Type, first json.Token) error {
	p.refusesNaN = true
	err := p.value(t, first)
	p.refusesNaN = false
	return err
}
