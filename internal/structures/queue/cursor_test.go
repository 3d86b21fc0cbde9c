//go:build !sim

package queue

import (
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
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
		phase        phase
		first, count int
		size         shm.Size
	}
	unpack := func(h header) fields { return fields{h.phase(), h.first(), h.count(), h.size()} }
	for _, f := range []fields{{phase: sealed}, {first: maxIndex}, {count: maxIndex}, {size: 1<<33 - 1}, {reserved, 5, 6, 7}} {
		h := makeHeader(f.phase, f.first, f.count, f.size)
		equal(t, "fields", unpack(h), f)
		f.phase = published
		equal(t, "fields once published", unpack(h.in(published)), f)
	}
}

func TestCursorFieldsDoNotOverlap(t *testing.T) {
	type fields struct {
		position position
		index    int
		lease    offptr.Ptr[lease]
	}
	for _, f := range []fields{{position: maxRecordsSize - shm.WordSize}, {index: maxIndex}, {lease: segment.MaxSize - leaseSize}} {
		plain := makeCursor(f.position, f.index)
		c := plain.withLease(f.lease)
		equal(t, "fields", fields{c.position(), c.index(), c.lease()}, f)
		equal(t, "without its lease", c.withoutLease(), plain)
	}
}

func TestRecordsEndOnAWord(t *testing.T) {
	for size, want := range map[shm.Size]position{0: 24, 1: 32, 8: 32, 9: 40} {
		equal(t, "end", position(16).after(size), want)
	}
}

func TestCursorStaysInARecordUntilItsLastMessage(t *testing.T) {
	h := makeHeader(published, 10, 3, 3*4)
	first, next := makeCursor(16, 10).withLease(leaseSize), makeCursor(40, 13)
	equal(t, "past two", first.pastMessages(h, 2), makeCursor(16, 12))
	equal(t, "past two and one", first.pastMessages(h, 2).pastMessages(h, 1), next)
	equal(t, "past the record", first.pastRecord(h), next)
	equal(t, "past a cancelled record", first.pastRecord(h.in(cancelled)), next)
}

func TestImpossibleHeadersAreDamage(t *testing.T) {
	for name, h := range map[string]header{
		"vacant, with a size":   makeHeader(vacant, 0, 1, 8),
		"sealed, with a size":   makeHeader(sealed, 0, 1, 8),
		"no room for a seal":    makeHeader(published, 0, 1, maxRecordsSize-shm.WordSize),
		"beyond the last index": makeHeader(published, maxIndex, 1, 8),
	} {
		equal(t, name+" is damage", fault.Try(func() { cursor(0).pastRecord(h) }) != nil, true)
	}
}
