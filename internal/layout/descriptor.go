package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const descriptorVersion = 1

// entries lists every type that t reaches, each after those that it contains. Pointers' targets may lie anywhere.
func (t *Type) entries() []*Type {
	var entries []*Type
	seen := map[*Type]bool{}
	var add func(*Type)
	add = func(t *Type) {
		if seen[t] {
			return
		}
		seen[t] = true
		if t.elem != nil && !t.kind.pointer() {
			add(t.elem)
		}
		for _, f := range t.fields {
			add(f.typ)
		}
		entries = append(entries, t)
	}
	add(t)
	for i := 0; i < len(entries); i++ {
		if entries[i].kind.pointer() {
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
	b := appendNumbers([]byte{descriptorVersion}, len(entries), index[t])
	for _, e := range entries {
		b = append(b, byte(e.kind))
		switch {
		case e.kind == kindSlice || e.kind.pointer():
			b = appendNumbers(b, index[e.elem])
		case e.kind == kindArray:
			b = appendNumbers(b, e.count, index[e.elem])
		case e.kind == kindOpaque:
			b = append(appendNumbers(b, e.size, len(e.name)), e.name...)
		case e.kind == kindStruct:
			b = appendNumbers(b, e.size, len(e.fields))
			for _, f := range e.fields {
				b = append(appendNumbers(b, f.offset, index[f.typ], len(f.name)), f.name...)
			}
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
	if len(b) == 0 || b[0] != descriptorVersion {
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

// name accepts only what Go names are made of, so that names can be printed and put into JSON as they are.
func (p *parser) name() string {
	n := p.number(maxName)
	if p.err != nil {
		return ""
	}
	name := string(p.rest[:min(n, len(p.rest))])
	p.rest = p.rest[len(name):]
	odd := func(r rune) bool { return r != '_' && r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if n == 0 || len(name) < n || strings.ContainsFunc(name, odd) {
		p.err = errors.New("a name is cut short or is no identifier")
	}
	return name
}

func (p *parser) entry(entries []Type, i int) {
	t := &entries[i]
	t.kind = kind(p.number(int(kindEnd) - 1))
	switch {
	case t.kind == 0:
		p.err = errors.New("unknown kind")
	case t.kind.pointer():
		t.elem = &entries[p.number(len(entries)-1)]
	case t.kind == kindSlice:
		t.elem = &entries[p.number(i-1)]
	case t.kind == kindArray:
		t.count = p.number(maxSize)
		t.elem = &entries[p.number(i-1)]
	case t.kind == kindOpaque:
		t.size = p.number(maxSize)
		t.name = p.name()
	case t.kind == kindStruct:
		t.size = p.number(maxSize)
		for n := p.number(maxWeight); n > 0 && p.err == nil; n-- {
			t.fields = append(t.fields, field{offset: p.number(maxSize), typ: &entries[p.number(i-1)], name: p.name()})
		}
	}
}
