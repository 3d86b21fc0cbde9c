package offptr

// A teardown frees the blocks of an object that nobody can reach any more, and then retires the object's guards. Only
// the guard that has retired the object's entry makes the teardown, so it has the object to itself.
//
// Invariant: each block that is left lies in the span of one of the guards, or is named by an intent.
//
// The teardown goes through those pages and frees the blocks whose states name the guards. It narrows the span as
// it goes, so it can end after any slice, and another guard can go on. A small object's blocks may lie far apart
// among other objects' blocks, and it is quicker to have the structure list them. Listing works only while the
// structure is whole, so the teardown first counts an orphan that does not exist. After a death, that count makes
// the next teardown go by the pages.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

const (
	// slicePages is how many pages one slice goes through, in a few milliseconds.
	slicePages = 512*shm.Normal + 16*shm.Tiny
	// listedPerPage is how many bytes of an object are listed in the time that one page takes.
	listedPerPage = 1 << 10
)

// Teardown does a slice of the teardown, or all of it if by is thorough. by is one of the directory's guards. list
// returns all or some of the blocks that the structure links.
func (d *Domain) Teardown(by *Guard, list func(reader *Guard) []Ptr[Block]) (isDone bool) {
	if d.Guards.first.Load() == 0 {
		return true
	}
	isWhole := d.isAtRest()
	span := d.gatherSpans()
	if isWhole && d.isWorthListing(span.Load(), by.IsThorough) && d.freeListed(list) {
		span.Store(0)
	}
	for guards := d.GuardSet(); span.Load() != 0; {
		d.freeSlice(guards, span)
		if span.Load() != 0 && !by.IsThorough {
			return false
		}
	}
	for at, r := range d.Guards.All(d.Mem) {
		if !by.Unlink(at.Block(), func() bool { return d.Guards.first.CompareAndSwap(at, r.next.Load()) }) {
			fault.Corrupt("the guards of a removed object are still changing")
		}
	}
	return true
}

// isAtRest reports whether every block of the domain is linked.
func (d *Domain) isAtRest() bool {
	for _, r := range d.Guards.All(d.Mem) {
		if r.owner.Load() != 0 {
			return false
		}
	}
	return !d.MayHaveOrphans()
}

// gatherSpans merges all spans into the first guard's span, which it returns, and marks the structure as not whole.
func (d *Domain) gatherSpans() *shm.Word[pageSpan] {
	d.Guards.orphans.Store(1)
	first := d.objectRecordAt(d.Guards.first.Load())
	for at, r := range d.Guards.All(d.Mem) {
		for i := range r.allocating {
			if block := blockOf(r.allocating[i].Load()); block != 0 { // its owner may have died before widening the span
				first.span.Store(first.span.Load().with(min(d.Heap.PageOf(block.Offset()), d.Heap.PageCount)))
				r.allocating[i].Store(0)
			}
		}
		if other := d.objectRecordAt(at); other != first && other.span.Load() != 0 {
			first.span.Store(first.span.Load().with(other.span.Load().first()).with(other.span.Load().end() - 1))
			other.span.Store(0)
		}
	}
	return &first.span
}

func (d *Domain) isWorthListing(span pageSpan, isThorough bool) bool {
	pages := span.end() - span.first()
	if !isThorough {
		pages = min(pages, slicePages)
	}
	linked, _ := d.Sum()
	return span != 0 && linked.Bytes <= max(int64(pages)*listedPerPage, heap.PageSize*slicePages/16)
}

// freeListed frees the listed blocks, and reports whether the tallies show that the object has no other blocks.
func (d *Domain) freeListed(list func(reader *Guard) []Ptr[Block]) (areAll bool) {
	reader := d.ReadOnly.tryTake()
	if reader == nil {
		return false
	}
	defer reader.Release()
	var blocks []Ptr[Block]
	if fault.Try(func() { blocks = list(reader) }) != nil { // a damaged object too can be removed
		return false
	}
	guards := d.GuardSet()
	left, _ := d.Sum()
	for _, block := range blocks {
		state, size := d.Heap.LookupUnprotected(block.Offset())
		if state.Status() == heap.Live && guards[GuardOf(state)] && d.Heap.Free(block.Offset(), state) {
			left.Bytes -= int64(size)
		}
	}
	return left.Bytes == 0
}

func (d *Domain) freeSlice(guards map[Ptr[Record]]bool, span *shm.Word[pageSpan]) {
	first, end := span.Load().first(), min(span.Load().end(), d.Heap.PageCount)
	next := min(first+slicePages, end)
	last, isOurs := heap.Free, false // neighbours often have one state
	for b := range d.Heap.Blocks(first, max(next, 1)-1) {
		if b.State != last {
			last, isOurs = b.State, b.State.Status() != heap.Loose && guards[GuardOf(b.State)]
		}
		if isOurs {
			d.Heap.Free(b.At, b.State)
		}
	}
	if next >= end {
		span.Store(0)
	} else {
		span.Store(pageSpan(0).with(next).with(end - 1))
	}
}
