//go:build !sim

package segment

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// raised returns the geometry of a segment that was made with one ceiling and now has another.
func raised(t *testing.T, from, to uint64) Geometry {
	t.Helper()
	g := NewGeometry(from)
	g, err := g.WithPagesAt(to, g.Heap.PagesAt)
	check(t, err)
	return g
}

func closeAtEnd(t *testing.T, s *Segment) {
	t.Cleanup(func() {
		s.Close()
		s.Release()
	})
}

func buildAnonymous(t *testing.T, size int64, g Geometry) *Segment {
	file, err := sys.CreateAnonymous()
	check(t, err)
	s, err := build("", file, size, g, Config{})
	check(t, err)
	closeAtEnd(t, s)
	return s
}

func attachAgain(t *testing.T, s *Segment) (*Segment, error) {
	f, err := s.File()
	check(t, err)
	defer f.Close()
	again, err := FromFile(f, Config{})
	if err == nil {
		closeAtEnd(t, again)
	}
	return again, err
}

func TestHigherCeilingKeepsThePagesAndLosesNone(t *testing.T) {
	for _, made := range []uint64{MinSize, 9_000_001, 1 << 30, 64 << 30} {
		first := NewGeometry(made).Heap
		pages := first.PageCount
		for size := made; size <= MaxSize; size += max((size-made)/16, 4096) {
			g := raised(t, made, size).Heap
			if g.PagesAt != first.PagesAt || g.PageCount < pages {
				t.Fatalf("raised from %d to %d, %d pages became %+v", made, size, pages, g)
			}
			pages = g.PageCount
			if room := size - uint64(g.PagesAt); uint64(pages+2)*heap.PageSize < room-room/500 {
				t.Fatalf("raised from %d to %d, it has only %d pages", made, size, pages)
			}
		}
	}
}

func TestPagesCannotBeginJustAnywhere(t *testing.T) {
	g := NewGeometry(MinSize)
	for _, pagesAt := range []shm.Offset{0, heap.PageSize, g.Heap.PagesAt + 64, MinSize - heap.PageSize, 2 * MinSize} {
		if _, err := g.WithPagesAt(MinSize, pagesAt); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("pages at %d: %v", pagesAt, err)
		}
	}
}

func TestHeapWorksWithItsDescriptorsOnEitherSide(t *testing.T) {
	for size, wantAfter := range map[int64]bool{2 << 20: false, 80 << 20: true} {
		g := raised(t, MinSize, uint64(size))
		if isAfter := g.Heap.GroupsAt > g.Heap.PagesAt; isAfter != wantAfter {
			t.Fatalf("a ceiling of %d gives %+v", size, g.Heap)
		}
		s, err := attachAgain(t, buildAnonymous(t, size, g))
		check(t, err)
		if s.Geometry != g {
			t.Fatalf("the geometry %+v is read as %+v", g, s.Geometry)
		}
		for range 2 { // the second time from hollow pages
			fillAndTrim(t, s)
		}
	}
}

// fillAndTrim overwrites every page but the reserve, and then gives them back.
func fillAndTrim(t *testing.T, s *Segment) {
	size := s.Heap.Capacity()
	if size != s.Heap.Largest() {
		t.Fatalf("the capacity is %d, of %d", size, s.Heap.Largest())
	}
	block, err := s.Heap.Alloc(nil, heap.Request{Size: size, State: heap.LooseState})
	check(t, err)
	copy(s.Mem.Bytes(block, size), bytes.Repeat([]byte{0xff}, int(size)))
	check(t, fault.Try(s.Heap.Check))
	if !s.Heap.Free(block, heap.LooseState) {
		t.Fatal("the block could not be freed")
	}
	check(t, s.Heap.Trim())
	check(t, fault.Try(s.Heap.Check))
	committed, err := s.Committed()
	check(t, err)
	if committed > MinSize {
		t.Fatalf("%d bytes have storage after Trim", committed)
	}
}

func TestImpossibleGeometryIsRefused(t *testing.T) {
	const size = 80 << 20
	for _, g := range []Geometry{NewGeometry(size), raised(t, MinSize, size)} {
		s := buildAnonymous(t, size, g)
		for name, damage := range map[string]func(*header){
			"no slots":               func(h *header) { h.Slots = 0 },
			"slots over the buckets": func(h *header) { h.SlotsAt += 8 },
			"slots over the guards":  func(h *header) { h.SlotsAt -= 8 },
			"slots that wrap":        func(h *header) { h.SlotsAt = math.MaxUint64 - 7 },
			"no buckets":             func(h *header) { h.Buckets = 0 },
			"a count that wraps":     func(h *header) { h.Buckets = 1 << 61 },
			"buckets over the heap":  func(h *header) { h.BucketsAt = h.Heap.PagesAt },
			"summaries over groups":  func(h *header) { h.Heap.GroupsAt = h.Heap.SummariesAt },
			"groups over the pages":  func(h *header) { h.Heap.GroupsAt = h.Heap.PagesAt },
			"groups past the end":    func(h *header) { h.Heap.GroupsAt = size - 64 },
			"misaligned groups":      func(h *header) { h.Heap.GroupsAt += 4 },
			"misaligned pages":       func(h *header) { h.Heap.PagesAt, h.Heap.PageCount = h.Heap.PagesAt+64, 100 },
			"no pages":               func(h *header) { h.Heap.PageCount = 0 },
			"a page too many":        func(h *header) { h.Heap.PageCount++ },
			"pages that wrap":        func(h *header) { h.Heap.PageCount += 1 << 50 },
		} {
			h := s.header
			damage(&h)
			copy(s.Mem.Bytes(0, headerSize), h.encode())
			if _, err := attachAgain(t, s); !errors.Is(err, fault.ErrCorrupt) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
