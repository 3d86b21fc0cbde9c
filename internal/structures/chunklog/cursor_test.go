//go:build !sim

package chunklog

import (
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
)

// This file cannot use testenv, which imports the package.
func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestHeaderFieldsDoNotOverlap(t *testing.T) {
	type fields struct {
		phase        Phase
		first, count int
		size         shm.Size
	}
	unpack := func(h Header) fields { return fields{h.Phase(), h.First(), h.Count(), h.Size()} }
	for _, f := range []fields{{phase: Sealed}, {first: MaxIndex}, {count: MaxIndex}, {size: 1<<33 - 1}, {Reserved, 5, 6, 7}} {
		h := MakeHeader(f.phase, f.first, f.count, f.size)
		equal(t, "fields", unpack(h), f)
		f.phase = Published
		equal(t, "fields once published", unpack(h.In(Published)), f)
	}
}

func TestCursorFieldsDoNotOverlap(t *testing.T) {
	type fields struct {
		position Position
		index    int
		tag      uint64
	}
	for _, f := range []fields{{position: MaxRecordsSize - shm.WordSize}, {index: MaxIndex}, {tag: segment.MaxSize/shm.CacheLine - 1}} {
		plain := MakeCursor(f.position, f.index)
		c := plain.WithTag(f.tag)
		equal(t, "fields", fields{c.Position(), c.Index(), c.Tag()}, f)
		equal(t, "without its tag", c.Untagged(), plain)
	}
}

func TestRecordsEndOnAWord(t *testing.T) {
	for size, want := range map[shm.Size]Position{0: 24, 1: 32, 8: 32, 9: 40} {
		equal(t, "end", Position(16).After(size), want)
	}
}

func TestCursorStaysInARecordUntilItsLastMessage(t *testing.T) {
	h := MakeHeader(Published, 10, 3, 3*4)
	first, next := MakeCursor(16, 10).WithTag(1), MakeCursor(40, 13)
	equal(t, "past two", first.PastMessages(h, 2), MakeCursor(16, 12))
	equal(t, "past two and one", first.PastMessages(h, 2).PastMessages(h, 1), next)
	equal(t, "past the record", first.PastRecord(h), next)
	equal(t, "past a cancelled record", first.PastRecord(h.In(Cancelled)), next)
}

func TestImpossibleHeadersAreDamage(t *testing.T) {
	for name, h := range map[string]Header{
		"vacant, with a size":   MakeHeader(Vacant, 0, 1, 8),
		"sealed, with a size":   MakeHeader(Sealed, 0, 1, 8),
		"no room for a seal":    MakeHeader(Published, 0, 1, MaxRecordsSize-shm.WordSize),
		"beyond the last index": MakeHeader(Published, MaxIndex, 1, 8),
	} {
		equal(t, name+" is damage", fault.Try(func() { Cursor(0).PastRecord(h) }) != nil, true)
	}
}
