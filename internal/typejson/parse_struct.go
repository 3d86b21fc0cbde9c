package typejson

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/casement/casement/internal/layout"
)

// A parsedField is where a field's encoding lies, from the start of its struct's encoding.
type parsedField struct {
	isGiven  bool
	from, to int
}

// object appends the fields as they come, and then arranges them if they did not come in their
// stored order.
func (p *parser) object(t *layout.Type, first json.Token) error {
	start, parsed := len(p.out), make([]parsedField, len(t.Fields()))
	expected, isInOrder := nextMattering(t, 0), true
	err := p.members(first, func(name string) error {
		i, err := fieldNamed(t, name, expected, parsed)
		if err != nil {
			return err
		}
		from := len(p.out) - start
		if err := p.nextValue(t.Fields()[i].Type); err != nil {
			return layout.Within("."+name, err)
		}
		parsed[i] = parsedField{true, from, len(p.out) - start}
		isInOrder = isInOrder && i == expected
		expected = nextMattering(t, i+1)
		return nil
	})
	isPadded := t.IsFlat() && p.as == layout.AsValue && len(p.out)-start != t.Size()
	if err != nil || isInOrder && expected == len(t.Fields()) && !isPadded {
		return err
	}
	return p.arrange(t, start, parsed)
}

// nextMattering returns the index of the first field from i on that matters, or the number of fields.
func nextMattering(t *layout.Type, i int) int {
	for i < len(t.Fields()) && !t.Fields()[i].Matters() {
		i++
	}
	return i
}

// fieldNamed returns the index of a field that has not been given yet. It looks at the likely field
// first.
func fieldNamed(t *layout.Type, name string, likely int, parsed []parsedField) (int, error) {
	isRepeated := false
	for n := range t.Fields() {
		i := (likely + n) % len(t.Fields())
		if f := t.Fields()[i]; f.Name == name && f.Matters() {
			if !parsed[i].isGiven {
				return i, nil
			}
			isRepeated = true
		}
	}
	if isRepeated {
		return 0, layout.Within("."+name, invalidf("given twice"))
	}
	return 0, invalidf("unknown field %s (%s)", quoteShort(name), listFields(t))
}

func listFields(t *layout.Type) string {
	const most = 20
	var names []string
	for _, f := range layout.Mattering(t.Fields()) {
		names = append(names, f.Name)
	}
	if len(names) == 0 {
		return "there are no fields"
	}
	if len(names) > most {
		names = append(names[:most], "...")
	}
	return "the fields are " + strings.Join(names, ", ")
}

// arrange rewrites the struct at out[start:] in the order of its fields, with padding, and with the
// fields that were left out.
func (p *parser) arrange(t *layout.Type, start int, parsed []parsedField) error {
	given := slices.Clone(p.out[start:])
	p.out = p.out[:start]
	if t.IsFlat() && p.as == layout.AsValue {
		if err := p.zeros(t.Size()); err != nil {
			return err
		}
		for i, f := range t.Fields() {
			copy(p.out[start+f.Offset:], given[parsed[i].from:parsed[i].to])
		}
		return nil
	}
	for i, f := range t.Fields() {
		var err error
		switch {
		case parsed[i].isGiven:
			p.out = append(p.out, given[parsed[i].from:parsed[i].to]...)
		case !f.Matters():
		case p.as == layout.AsKey:
			err = invalidf("missing")
		default:
			err = p.zeroValue(f.Type)
		}
		if err != nil {
			return layout.Within("."+f.Name, err)
		}
	}
	return nil
}

// zeroValue appends what stands for a field that was left out.
func (p *parser) zeroValue(t *layout.Type) (err error) {
	switch {
	case t.HasNoBytes():
	case t.IsFlat():
		return p.zeros(t.Size())
	case t.Kind() == layout.KindArray:
		for i := 0; i < t.Count() && err == nil; i++ {
			err = p.zeroValue(t.Elem())
		}
		return err
	case t.Kind() == layout.KindStruct || t.Kind() == layout.KindPackedStruct:
		for _, f := range layout.Mattering(t.Fields()) {
			if err := p.zeroValue(f.Type); err != nil {
				return layout.Within("."+f.Name, err)
			}
		}
	case t.Kind() == layout.KindMarshaler && t.Name() != layout.NameURL && t.Name() != layout.NamePrefix:
		return invalidf("missing, and only %v's own MarshalBinary knows its zero value", t)
	case t.Kind() == layout.KindMarshaler || t.Kind() == layout.KindAddrPort:
		err = p.leaf(t, "")
	default:
		p.out = t.AppendZero(p.out)
	}
	if err != nil {
		return err
	}
	return layout.RequireFit(len(p.out), p.largest)
}
