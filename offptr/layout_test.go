package offptr_test

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/typejson"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/sync"
)

type chained struct {
	Next offptr.Atomic[chained]
	N    int
}

func flat[T any](t *testing.T) *layout.Type {
	t.Helper()
	typ, err := layout.Flat[T]()
	if err != nil {
		t.Fatal(err)
	}
	recorded, err := layout.Parse(typ.Marshal())
	if err != nil || typ.Diff(recorded) != "" {
		t.Fatalf("%v came back as %v, %v", typ, recorded, err)
	}
	return recorded
}

// Package layout knows these types by shape and name only, so this test ties it to the real ones.
func TestLeaves(t *testing.T) {
	type ptr offptr.Ptr[int]
	type link offptr.Atomic[int8]
	type run offptr.Slice[bool]
	type self offptr.Ptr[self]
	for want, typ := range map[string]*layout.Type{
		"offptr.Ptr[int]":                                    flat[ptr](t),
		"offptr.Atomic[int8]":                                flat[link](t),
		"offptr.Slice[bool]":                                 flat[run](t),
		"offptr.Ptr[...]":                                    flat[self](t),
		"sync.Event":                                         flat[sync.Event](t),
		"struct{Mutex sync.Mutex}":                           flat[struct{ sync.Mutex }](t),
		"struct{Ptr offptr.Ptr[int]}":                        flat[struct{ offptr.Ptr[int] }](t),
		"struct{Next offptr.Atomic[...]; N int}":             flat[chained](t),
		"offptr.Ptr[struct{Next offptr.Atomic[...]; N int}]": flat[offptr.Ptr[chained]](t),
	} {
		if got := typ.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestLeafRefusals(t *testing.T) {
	type named struct {
		Next offptr.Ptr[named]
		Name string
	}
	type lock sync.Mutex
	for want, err := range map[string]error{
		"field Next->Name: string holds a Go pointer": errorOf(layout.NewEncoder[named](nil, 0)),
		"embed that type instead":                     errorOf(layout.Flat[lock]()),
		"field Next: offptr.Atomic":                   errorOf(layout.NewKey[chained]()),
	} {
		if !errors.Is(err, layout.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDiffFollowsCycles(t *testing.T) {
	type unrolled struct {
		Next offptr.Atomic[chained]
		N    int
	}
	type other struct {
		Next offptr.Atomic[other]
		N    uint
	}
	type turning struct {
		Next offptr.Atomic[other]
		N    int
	}
	if diff := flat[chained](t).Diff(flat[unrolled](t)); diff != "" {
		t.Error(diff)
	}
	if diff := flat[chained](t).Diff(flat[turning](t)); diff != "field Next->N: int here, but recorded as uint" {
		t.Errorf("got %q", diff)
	}
}

func TestPointersAsJSON(t *testing.T) {
	typ := flat[struct {
		P offptr.Ptr[int]
		A offptr.Atomic[int]
		S offptr.Slice[int]
	}](t)
	memory, _ := binary.Append(nil, binary.NativeEndian, []uint64{8, 1<<63 | 16, 24, 3})
	got, err := typejson.Append(typ, nil, memory)
	if string(got) != `{"P":{"offset":8},"A":{"offset":16,"marked":true},"S":{"offset":24,"len":3}}` {
		t.Errorf("got %s, %v", got, err)
	}
	if parsed, err := typejson.Parse(typ, got, len(memory)); string(parsed) != string(memory) {
		t.Errorf("it was parsed as %x, %v", parsed, err)
	}
}
