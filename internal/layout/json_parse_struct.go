package layout

import (
	"encoding/json"
	"slices"
	"strings"
)

// A parsedField is where a field's encoding lies, from the start of its struct's.
type parsedField struct {
	isGiven  bool
	from, to int
}

// object appends the fields as they come, and then arranges them if that was not as they are stored.
func (p *jsonParser) object(t *Type, first json.Token) error {
	start, parsed := len(p.out), make([]parsedField, len(t.fields))
	expected, isInOrder := t.nextMattering(0), true
	err := p.members(first, func(name string) error {
		i, err := t.fieldNamed(name, expected, parsed)
		if err != nil {
			return err
		}
		from := len(p.out) - start
		if err := p.nextValue(t.fields[i].typ); err != nil {
			return within("."+name, err)
		}
		parsed[i] = parsedField{true, from, len(p.out) - start}
		isInOrder = isInOrder && i == expected
		expected = t.nextMattering(i + 1)
		return nil
	})
	isPadded := t.flat && p.as == asValue && len(p.out)-start != t.size
	if err != nil || isInOrder && expected == len(t.fields) && !isPadded {
		return err
	}
	return p.arrange(t, start, parsed)
}

// nextMattering returns the index of the first field from i on that matters, or the number of fields.
func (t *Type) nextMattering(i int) int {
	for i < len(t.fields) && !t.fields[i].matters() {
		i++
	}
	return i
}

// fieldNamed returns the index of a field that has not been given yet. It looks at the likely one first.
func (t *Type) fieldNamed(name string, likely int, parsed []parsedField) (int, error) {
	isRepeated := false
	for n := range t.fields {
		i := (likely + n) % len(t.fields)
		if f := t.fields[i]; f.name == name && f.matters() {
			if !parsed[i].isGiven {
				return i, nil
			}
			isRepeated = true
		}
	}
	if isRepeated {
		return 0, within("."+name, invalidf("given twice"))
	}
	return 0, invalidf("unknown field %s (%s)", quoteShort(name), t.listFields())
}

func (t *Type) listFields() string {
	const most = 20
	var names []string
	for _, f := range mattering(t.fields) {
		names = append(names, f.name)
	}
	if len(names) == 0 {
		return "there are no fields"
	}
	if len(names) > most {
		names = append(names[:most], "...")
	}
	return "the fields are " + strings.Join(names, ", ")
}

// arrange rewrites the struct at out[start:] in the order of its fields, with padding, and with those that were left out.
func (p *jsonParser) arrange(t *Type, start int, parsed []parsedField) error {
	given := slices.Clone(p.out[start:])
	p.out = p.out[:start]
	if t.flat && p.as == asValue {
		if err := p.zeros(t.size); err != nil {
			return err
		}
		for i, f := range t.fields {
			copy(p.out[start+f.offset:], given[parsed[i].from:parsed[i].to])
		}
		return nil
	}
	for i, f := range t.fields {
		var err error
		switch {
		case parsed[i].isGiven:
			p.out = append(p.out, given[parsed[i].from:parsed[i].to]...)
		case !f.matters():
		case p.as == asKey:
			err = invalidf("missing")
		default:
			err = p.zeroValue(f.typ)
		}
		if err != nil {
			return within("."+f.name, err)
		}
	}
	return nil
}

// zeroValue appends what stands for a field that was left out.
func (p *jsonParser) zeroValue(t *Type) (err error) {
	switch {
	case t.empty:
	case t.flat:
		return p.zeros(t.size)
	case t.kind == kindArray:
		for i := 0; i < t.count && err == nil; i++ {
			err = p.zeroValue(t.elem)
		}
		return err
	case t.kind == kindStruct || t.kind == kindPackedStruct:
		for _, f := range mattering(t.fields) {
			if err := p.zeroValue(f.typ); err != nil {
				return within("."+f.name, err)
			}
		}
	case t.kind == kindMarshaler && t.name != nameURL && t.name != namePrefix:
		return invalidf("missing, and only %v's own MarshalBinary knows its zero value", t)
	case t.kind == kindMarshaler || t.kind == kindAddrPort:
		err = p.leaf(t, "")
	default:
		p.out = t.appendZero(p.out)
	}
	if err != nil {
		return err
	}
	return requireFit(len(p.out), p.largest)
}
