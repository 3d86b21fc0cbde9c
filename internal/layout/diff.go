package layout

import (
	"fmt"
	"slices"
	"strings"
)

// maxPrinted is the length after which String leaves out what remains.
const maxPrinted = 2048

// String returns t in Go's notation, such as "struct{ID int64; Path string}". A part that is already
// being printed stands as "...", and so does the rest of a very long type.
func (t *Type) String() string {
	p := printer{open: map[*Type]bool{}}
	p.print(t)
	return p.String()
}

type printer struct {
	strings.Builder
	open map[*Type]bool
}

func (p *printer) print(t *Type) {
	// An indirect kind is spelled out again, so that it is its part that stands as "...", unless that is indirect too.
	if p.open[t] && (!t.kind.indirect() || t.elem.kind.indirect() || t.key != nil && t.key.kind.indirect()) || p.Len() > maxPrinted {
		p.WriteString("...")
		return
	}
	p.open[t] = true
	defer delete(p.open, t)
	switch t.kind {
	case KindPtr, KindAtomicPtr, KindSlicePtr:
		p.WriteString(kinds[t.kind].name + "[")
		p.print(t.elem)
		p.WriteString("]")
	case KindGoPointer:
		p.WriteString("*")
		p.print(t.elem)
	case KindMap:
		p.WriteString("map[")
		p.print(t.key)
		p.WriteString("]")
		p.print(t.elem)
	case KindSlice, KindNestedSlice:
		p.WriteString("[]")
		p.print(t.elem)
	case KindArray:
		fmt.Fprintf(p, "[%d]", t.count)
		p.print(t.elem)
	case KindStruct, KindPackedStruct:
		p.WriteString("struct{")
		for i, f := range t.fields {
			if i > 0 {
				p.WriteString("; ")
			}
			if p.Len() > maxPrinted {
				p.WriteString("...")
				break
			}
			p.WriteString(f.Name + " ")
			p.print(f.Type)
		}
		p.WriteString("}")
	case KindOpaque, KindMarshaler:
		p.WriteString(t.name)
	case KindCodec:
		fmt.Fprintf(p, "codec %q", t.name)
	default:
		p.WriteString(kinds[t.kind].name)
	}
}

// Diff returns "" if t and recorded are the same layout, and otherwise their first difference.
func (t *Type) Diff(recorded *Type) string {
	path, what := differ{}.diff(t, recorded)
	if what == "" {
		return ""
	}
	return locate(path, what)
}

// IsRawFormOf reports whether t is a []byte and recorded stands for a codec, whose bytes t may have as they are.
func (t *Type) IsRawFormOf(recorded *Type) bool { return t.IsByteSlice() && recorded.kind == KindCodec }

// A differ holds the pairs met so far. Meeting one again shows nothing new, which ends the walk round a cycle.
type differ map[[2]*Type]bool

// goKind is the same for two kinds that differ only because their parts do.
func (k Kind) goKind() Kind {
	switch k {
	case KindNestedSlice:
		return KindSlice
	case KindPackedStruct:
		return KindStruct
	}
	return k
}

func (d differ) diff(t, recorded *Type) (path, what string) {
	pair := [2]*Type{t, recorded}
	if d[pair] {
		return "", ""
	}
	d[pair] = true
	if t.kind.goKind() != recorded.kind.goKind() || t.count != recorded.count || t.name != recorded.name {
		return "", fmt.Sprintf("%v here, but recorded as %v", t, recorded)
	}
	path, what = d.diffParts(t, recorded)
	switch {
	case what != "":
		return path, what
	case t.kind != recorded.kind:
		return "", fmt.Sprintf("version %d here, but recorded as version %d: one has a field that is left out",
			t.version(), recorded.version())
	case !t.extended && t.size != recorded.size:
		return "", fmt.Sprintf("%d bytes here, but recorded as %d", t.size, recorded.size)
	}
	return "", ""
}

func (d differ) diffParts(t, recorded *Type) (path, what string) {
	if t.key != nil {
		path, what = d.diff(t.key, recorded.key)
		if what != "" {
			return "[key]" + path, what
		}
	}
	if t.elem == nil {
		return d.diffFields(t, recorded)
	}
	path, what = d.diff(t.elem, recorded.elem)
	switch {
	case t.kind.pointer():
		return "->" + path, what
	case t.kind == KindGoPointer:
		return path, what
	}
	return "[]" + path, what
}

func (d differ) diffFields(t, recorded *Type) (path, what string) {
	fields, recordedFields := t.fields, recorded.fields
	haveOffsets := t.kind == KindStruct && recorded.kind == KindStruct
	if !haveOffsets {
		fields, recordedFields = Mattering(fields), Mattering(recordedFields)
	}
	for i, f := range fields {
		if i == len(recordedFields) {
			return "." + f.Name, "not in the recorded type"
		}
		r := recordedFields[i]
		if f.Name != r.Name {
			return "." + f.Name, "the recorded type has " + r.Name + " in its place"
		}
		path, what = d.diff(f.Type, r.Type)
		if what != "" {
			return "." + f.Name + path, what
		}
		if haveOffsets && f.Offset != r.Offset {
			return "." + f.Name, fmt.Sprintf("at offset %d here, but recorded at %d", f.Offset, r.Offset)
		}
	}
	if len(fields) < len(recordedFields) {
		return "." + recordedFields[len(fields)].Name, "recorded, but missing here"
	}
	return "", ""
}

// Mattering returns the fields that carry a value.
func Mattering(fields []Field) []Field {
	return slices.DeleteFunc(slices.Clone(fields), func(f Field) bool { return !f.Matters() })
}
