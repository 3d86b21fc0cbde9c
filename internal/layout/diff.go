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
	case kindPtr, kindAtomicPtr, kindSlicePtr:
		p.WriteString(kinds[t.kind].name + "[")
		p.print(t.elem)
		p.WriteString("]")
	case kindGoPointer:
		p.WriteString("*")
		p.print(t.elem)
	case kindMap:
		p.WriteString("map[")
		p.print(t.key)
		p.WriteString("]")
		p.print(t.elem)
	case kindSlice, kindNestedSlice:
		p.WriteString("[]")
		p.print(t.elem)
	case kindArray:
		fmt.Fprintf(p, "[%d]", t.count)
		p.print(t.elem)
	case kindStruct, kindPackedStruct:
		p.WriteString("struct{")
		for i, f := range t.fields {
			if i > 0 {
				p.WriteString("; ")
			}
			if p.Len() > maxPrinted {
				p.WriteString("...")
				break
			}
			p.WriteString(f.name + " ")
			p.print(f.typ)
		}
		p.WriteString("}")
	case kindOpaque, kindMarshaler:
		p.WriteString(t.name)
	case kindCodec:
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
func (t *Type) IsRawFormOf(recorded *Type) bool { return t.isByteSlice() && recorded.kind == kindCodec }

// A differ holds the pairs met so far. Meeting one again shows nothing new, which ends the walk round a cycle.
type differ map[[2]*Type]bool

// goKind is the same for two kinds that differ only because their parts do.
func (k kind) goKind() kind {
	switch k {
	case kindNestedSlice:
		return kindSlice
	case kindPackedStruct:
		return kindStruct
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
	case t.kind == kindGoPointer:
		return path, what
	}
	return "[]" + path, what
}

func (d differ) diffFields(t, recorded *Type) (path, what string) {
	fields, recordedFields := t.fields, recorded.fields
	haveOffsets := t.kind == kindStruct && recorded.kind == kindStruct
	if !haveOffsets {
		fields, recordedFields = mattering(fields), mattering(recordedFields)
	}
	for i, f := range fields {
		if i == len(recordedFields) {
			return "." + f.name, "not in the recorded type"
		}
		r := recordedFields[i]
		if f.name != r.name {
			return "." + f.name, "the recorded type has " + r.name + " in its place"
		}
		path, what = d.diff(f.typ, r.typ)
		if what != "" {
			return "." + f.name + path, what
		}
		if haveOffsets && f.offset != r.offset {
			return "." + f.name, fmt.Sprintf("at offset %d here, but recorded at %d", f.offset, r.offset)
		}
	}
	if len(fields) < len(recordedFields) {
		return "." + recordedFields[len(fields)].name, "recorded, but missing here"
	}
	return "", ""
}

func mattering(fields []field) []field {
	return slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return !f.matters() })
}
