package layout

import (
	"fmt"
	"strings"
)

// maxPrinted is the length after which String leaves out what remains.
const maxPrinted = 2048

// String returns t in Go's notation, such as "struct{ID int64; Path string}". A pointer's target that is already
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
	// A pointer is spelled out again, so that it is the target that stands as "...", unless that is a pointer too.
	if p.open[t] && (!t.kind.pointer() || t.elem.kind.pointer()) || p.Len() > maxPrinted {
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
	case kindSlice:
		p.WriteString("[]")
		p.print(t.elem)
	case kindArray:
		fmt.Fprintf(p, "[%d]", t.count)
		p.print(t.elem)
	case kindStruct:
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
	case kindOpaque:
		p.WriteString(t.name)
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

// A differ holds the pairs met so far. Meeting one again shows nothing new, which ends the walk round a cycle.
type differ map[[2]*Type]bool

func (d differ) diff(t, recorded *Type) (path, what string) {
	pair := [2]*Type{t, recorded}
	if d[pair] {
		return "", ""
	}
	d[pair] = true
	if t.kind != recorded.kind || t.count != recorded.count || t.name != recorded.name {
		return "", fmt.Sprintf("%v here, but recorded as %v", t, recorded)
	}
	if t.elem != nil {
		path, what = d.diff(t.elem, recorded.elem)
		if t.kind.pointer() {
			return "->" + path, what
		}
		return "[]" + path, what
	}
	for i, f := range t.fields {
		if i == len(recorded.fields) {
			return "." + f.name, "not in the recorded type"
		}
		r := recorded.fields[i]
		if f.name != r.name {
			return "." + f.name, "the recorded type has " + r.name + " in its place"
		}
		path, what = d.diff(f.typ, r.typ)
		if what != "" {
			return "." + f.name + path, what
		}
		if f.offset != r.offset {
			return "." + f.name, fmt.Sprintf("at offset %d here, but recorded at %d", f.offset, r.offset)
		}
	}
	if len(t.fields) < len(recorded.fields) {
		return "." + recorded.fields[len(t.fields)].name, "recorded, but missing here"
	}
	if t.size != recorded.size {
		return "", fmt.Sprintf("%d bytes here, but recorded as %d", t.size, recorded.size)
	}
	return "", ""
}
