package layout

import (
	"fmt"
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
	// A type of an indirect kind is spelled out again, so that "..." stands for its part, unless
	// that part is indirect too.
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
