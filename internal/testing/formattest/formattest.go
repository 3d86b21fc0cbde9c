// Package formattest lets tests pin what docs/format.md says. Segments outlive
// releases, so a pin that fails calls for a new version, not for a new number.
package formattest

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// Struct fails unless a T has this size, has these fields, and holds no Go pointer.
// The fields are given as "name@offset ...", without the blank ones.
func Struct[T any](t *testing.T, size uintptr, fields string) {
	t.Helper()
	typ := reflect.TypeFor[T]()
	var found []string
	for f := range typ.Fields() {
		if f.Name != "_" {
			found = append(found, fmt.Sprintf("%s@%d", f.Name, f.Offset))
		}
	}
	if got := strings.Join(found, " "); got != fields || typ.Size() != size {
		t.Errorf("%v has %d bytes, with %s; the format says %d, with %s", typ, typ.Size(), got, size, fields)
	}
	pointerFree(t, typ.String(), typ)
}

// pointerFree matters since an address means nothing to other processes, and the
// garbage collector does not look in a segment.
func pointerFree(t *testing.T, path string, typ reflect.Type) {
	t.Helper()
	switch kind := typ.Kind(); {
	case kind == reflect.Struct:
		for f := range typ.Fields() {
			pointerFree(t, path+"."+f.Name, f.Type)
		}
	case kind == reflect.Array && typ.Len() > 0:
		pointerFree(t, path+"[0]", typ.Elem())
	case kind > reflect.Array:
		t.Errorf("%s is a %v, which holds a Go pointer", path, typ)
	}
}

// Number fails unless a constant or a packed word has its recorded value.
func Number[T ~int | ~uint8 | ~uint32 | ~uint64](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#x; the format says %#x", what, uint64(got), uint64(want))
	}
}
