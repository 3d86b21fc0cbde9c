package layout

import (
	"fmt"
)

// Diff returns "" if t and recorded are the same layout, and otherwise their first difference.
func (t *Type) Diff(recorded *Type) string {
	path, what := differ{}.diff(t, recorded)
	if what == "" {
		return ""
	}
	return locate(path, what)
}

// IsRawFormOf reports whether t is a []byte and recorded stands for a codec. Such a t may read and
// write the codec's bytes as they are.
func (t *Type) IsRawFormOf(recorded *Type) bool { return t.IsByteSlice() && recorded.kind == KindCodec }

// A differ holds the pairs of types that it has compared so far. Comparing a pair again shows
// nothing new, so the walk round a cycle ends.
type differ map[[2]*Type]bool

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
