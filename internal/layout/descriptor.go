package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// The versions of a descriptor. A type has the lowest version that can record it.
const (
	basicVersion    = 1
	extendedVersion = 2
)

func (t *Type) version() byte {
	if t.extended {
		return extendedVersion
	}
	return basicVersion
}

// entries lists every type that t reaches, each type after the types that it contains. The parts of
// an indirect kind may lie anywhere in the list.
func (t *Type) entries() []*Type {
	var entries []*Type
	seen := map[*Type]bool{}
	var add func(*Type)
	add = func(t *Type) {
		if t == nil || seen[t] {
			return
		}
		seen[t] = true
		if !t.kind.indirect() {
			add(t.elem)
		}
		for _, f := range t.fields {
			add(f.Type)
		}
		entries = append(entries, t)
	}
	add(t)
	for i := 0; i < len(entries); i++ {
		if entries[i].kind.indirect() {
			add(entries[i].key)
			add(entries[i].elem)
		}
	}
	return entries
}

// Marshal returns t's descriptor. One layout can have several descriptors, so compare with Diff.
func (t *Type) Marshal() []byte {
	entries := t.entries()
	index := make(map[*Type]int, len(entries))
	for i, e := range entries {
		index[e] = i
	}
	b := appendNumbers([]byte{t.version()}, len(entries), index[t])
	for _, e := range entries {
		b = append(b, byte(e.kind))
		switch {
		case e.kind == KindMap:
			b = appendNumbers(b, index[e.key], index[e.elem])
		case e.kind == KindSlice || e.kind.indirect():
			b = appendNumbers(b, index[e.elem])
		case e.kind == KindArray:
			b = appendNumbers(b, e.count, index[e.elem])
		case e.kind == KindOpaque:
			b = append(appendNumbers(b, e.size, len(e.name)), e.name...)
		case e.kind == KindStruct:
			b = appendNumbers(b, e.size, len(e.fields))
			for _, f := range e.fields {
				b = append(appendNumbers(b, f.Offset, index[f.Type], len(f.Name)), f.Name...)
			}
		case e.kind == KindPackedStruct:
			b = appendNumbers(b, len(e.fields))
			for _, f := range e.fields {
				b = append(appendNumbers(b, index[f.Type], len(f.Name)), f.Name...)
			}
		case e.kind == KindMarshaler || e.kind == KindCodec:
			b = append(appendNumbers(b, len(e.name)), e.name...)
		}
	}
	return b
}

func appendNumbers(b []byte, numbers ...int) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

// Parse reads a descriptor, which may be damaged. Its time and memory are linear in len(b), and it keeps none of b.
func Parse(b []byte) (*Type, error) {
	t, err := parse(b)
	if err != nil {
		return nil, fmt.Errorf("%w of a type: %w", ErrMalformed, err)
	}
	return t, nil
}

func parse(b []byte) (*Type, error) {
	if len(b) == 0 || b[0] != basicVersion && b[0] != extendedVersion {
		return nil, errors.New("unknown version")
	}
	p := parser{rest: b[1:]}
	n := p.number(min(maxTypes, len(p.rest)))
	root := p.number(n - 1)
	if p.err != nil {
		return nil, p.err
	}
	entries := make([]Type, n)
	for i := range entries {
		p.entry(entries, i)
		if p.err == nil {
			p.err = entries[i].finish()
		}
		if p.err != nil {
			return nil, fmt.Errorf("entry %d: %w", i, p.err)
		}
	}
	if len(p.rest) > 0 {
		return nil, errors.New("bytes left over")
	}
	if i := slices.IndexFunc(entries, func(t Type) bool { return t.kind.pointer() && !t.elem.flat }); i >= 0 {
		return nil, fmt.Errorf("entry %d: %s", i, inTarget)
	}
	if entries[root].version() != b[0] {
		return nil, errors.New("the version is not that of the type")
	}
	return &entries[root], nil
}

// A parser consumes a descriptor. After its first error it yields zeros.
type parser struct {
	rest []byte
	err  error
}

func (p *parser) number(limit int) int {
	if p.err != nil {
		return 0
	}
	v, n := binary.Uvarint(p.rest)
	if n <= 0 || limit < 0 || v > uint64(limit) {
		p.err = errors.New("a number is cut short or out of range")
		return 0
	}
	p.rest = p.rest[n:]
	return int(v)
}

// text takes a length and that many bytes.
func (p *parser) text() string {
	n := p.number(min(maxName, len(p.rest)))
	if p.err == nil && (n == 0 || n > len(p.rest)) {
		p.err = errors.New("a name is empty or cut short")
	}
	if p.err != nil {
		return ""
	}
	text := string(p.rest[:n])
	p.rest = p.rest[n:]
	return text
}

// name accepts only what Go names are made of, so that names can be printed and put into JSON as they are.
func (p *parser) name() string {
	name := p.text()
	odd := func(r rune) bool { return r != '_' && r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if strings.ContainsFunc(name, odd) {
		p.err = errors.New("a name is no identifier")
	}
	return name
}

// unrecordedSize stands for the size of a type whose encoding does not depend on its size.
const unrecordedSize = 1

func (p *parser) entry(entries []Type, i int) {
	t := &entries[i]
	t.kind = Kind(p.number(int(kindEnd) - 1))
	switch {
	case t.kind == 0:
		p.err = errors.New("unknown kind")
	case t.kind == KindMap:
		t.key = &entries[p.number(len(entries)-1)]
		t.elem = &entries[p.number(len(entries)-1)]
	case t.kind.indirect():
		t.elem = &entries[p.number(len(entries)-1)]
	case t.kind == KindSlice:
		t.elem = &entries[p.number(i-1)]
	case t.kind == KindArray:
		t.count = p.number(maxSize)
		t.elem = &entries[p.number(i-1)]
	case t.kind == KindOpaque:
		t.size = p.number(maxSize)
		t.name = p.name()
	case t.kind == KindStruct:
		t.size = p.number(maxSize)
		for n := p.number(maxWeight); n > 0 && p.err == nil; n-- {
			t.fields = append(t.fields, Field{Offset: p.number(maxSize), Type: &entries[p.number(i-1)], Name: p.name()})
		}
	case t.kind == KindPackedStruct:
		t.size = unrecordedSize
		for n := p.number(maxWeight); n > 0 && p.err == nil; n-- {
			t.fields = append(t.fields, Field{Type: &entries[p.number(i-1)], Name: p.name()})
		}
	case t.kind == KindMarshaler:
		t.size, t.name = unrecordedSize, p.name()
	case t.kind == KindCodec && len(entries) > 1:
		p.err = errors.New("a codec is not alone")
	case t.kind == KindCodec:
		t.size, t.name = unrecordedSize, p.text()
	}
}
