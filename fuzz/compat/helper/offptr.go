package main

import (
	"bytes"
	"io/fs"
	"strconv"
	"sync/atomic"
	"unsafe"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
)

func init() {
	workloads["values"] = func() workload { return &valuesLoad{openLedger[[slots][4]versioned]("values")} }
	workloads["domain"] = func() workload { return &domainLoad{openCounter("domain"), openLedger[tally]("domain")} }
	workloads["blocks"] = func() workload { return openLedger[blocksLoad]("blocks") }
	workloads["directory"] = func() workload { return directoryLoad{} }
}

// valuesLoad constructs and removes named values, of which each slot has its own.
type valuesLoad struct{ notes *[slots][4]versioned }

type value [40]uint64 // each word is the version

func (v *valuesLoad) lookup(slot, i int) (name string, version uint64) {
	name = "value " + strconv.Itoa(i*slots+slot)
	p, err := offptr.Lookup[value](seg, name)
	if succeeded(err, fs.ErrNotExist) {
		version = p.Deref(seg)[0]
		for _, word := range p.Deref(seg) {
			require(word == version && word != 0, "%s is half initialised", name)
		}
	}
	v.notes[slot][i].confirm(name, version)
	return name, version
}

func (v *valuesLoad) step(w *worker) {
	i, version := w.IntN(len(v.notes[0])), w.Uint64()|1
	name, had := v.lookup(w.slot, i)
	if had != 0 {
		v.notes[w.slot][i].change(0, func() { check(offptr.RemoveNamed(seg, name)) })
		return
	}
	v.notes[w.slot][i].change(version, func() {
		must(offptr.Named(seg, name, func(words *value) error {
			for i := range words {
				words[i] = version
			}
			return nil
		}))
	})
}

func (v *valuesLoad) present() (names []string) {
	for slot := range v.notes {
		for i := range v.notes[slot] {
			name, version := v.lookup(slot, i)
			if version != 0 {
				names = append(names, name)
			}
		}
	}
	return names
}

func (v *valuesLoad) audit()       { v.present() }
func (v *valuesLoad) Close() error { return nil }

func (v *valuesLoad) remove() {
	for _, name := range v.present() {
		check(offptr.RemoveNamed(seg, name))
	}
}

// counter is the least structure in a domain: one root, whose node is replaced whole.
type counter struct{ *offptr.Domain[fixed] }

type guard = offptr.Guard[fixed]

func openCounter(name string) counter {
	return counter{must(offptr.OpenDomain(seg, name, func(g *guard, p offptr.Ptr[fixed]) bool { return g.Root(0).Load() == p }))}
}

func (c counter) increment() (n uint64) {
	check(c.Do(func(g *guard) error {
		created := must(g.New())
		for linked := false; !linked; {
			old, _ := g.Protect(0, g.Root(0))
			if old.IsNil() {
				n = 1
				*g.Deref(created) = encodeFixed(n)
				linked = g.Link(g.Root(0), old, created)
			} else {
				n = g.Deref(old).decode() + 1
				*g.Deref(created) = encodeFixed(n)
				linked = g.Unlink(g.Root(0), old, created)
			}
		}
		return nil
	}))
	return n
}

type domainLoad struct {
	counter
	increments *tally
}

func (d *domainLoad) step(*worker) { d.increments.count(d.increment) }
func (d *domainLoad) remove()      { check(offptr.RemoveDomain(seg, "domain")) }

func (d *domainLoad) audit() {
	d.increments.count(func() uint64 {
		n := d.increment()
		d.increments.audit(n)
		return n
	})
}

// blocksLoad passes loose blocks through shared cells, so that one process frees what another made.
type blocksLoad struct {
	atRisk atomic.Int64      // at least the bytes of the blocks that are in no cell, which die with their holder
	cells  [64]atomic.Uint64 // zero, or a block's offset above its size
}

const sizeBits = 20

// rounded is at least what the heap takes for a block.
func rounded(size int) int64 { return 2*int64(size) + 16 }

func (b *blocksLoad) step(w *worker) {
	const largest = 70_000
	size := 1 + sizeFor(w.Uint64(), largest)
	b.atRisk.Add(rounded(size))
	block := must(offptr.MakeSlice[byte](seg, size)).Deref(seg)
	require(bytes.Count(block, []byte{0}) == size, "a new block is not zeroed")
	contents := must(offptr.Of(seg, &block[0])).Offset()<<sizeBits | uint64(size)
	copy(block, pattern(contents, size))
	b.replace(&b.cells[w.IntN(len(b.cells))], contents)
	b.atRisk.Add(-rounded(size))
}

// replace frees the block that was in a cell.
func (b *blocksLoad) replace(cell *atomic.Uint64, contents uint64) {
	for replaced := false; !replaced; {
		old := cell.Load()
		size := int(old % (1 << sizeBits))
		b.atRisk.Add(rounded(size))
		replaced = cell.CompareAndSwap(old, contents)
		if replaced && old != 0 {
			p := must(offptr.At[byte](seg, old>>sizeBits))
			require(bytes.Equal(unsafe.Slice(p.Deref(seg), size), pattern(old, size)), "the block at %#x was overwritten", p.Offset())
			check(offptr.Free(seg, p))
		}
		b.atRisk.Add(-rounded(size))
	}
}

func (b *blocksLoad) audit() {
	for i := range b.cells {
		b.replace(&b.cells[i], 0)
	}
	loose := must(seg.Stats()).Loose
	require(loose <= b.atRisk.Load(), "%d loose bytes are left, and the killed held at most %d", loose, b.atRisk.Load())
}

func (b *blocksLoad) Close() error { return nil }
func (b *blocksLoad) remove()      {}

// directoryLoad constructs, fills and removes objects whose names all processes share.
type directoryLoad struct{}

func (d directoryLoad) step(w *worker) {
	switch w.IntN(4) {
	case 0:
		q := must(queue.Open[int](seg, "scratch queue"))
		check(q.TryPush(1))
		_, err := q.TryReceive()
		succeeded(err, queue.ErrEmpty)
		check(q.Close())
	case 1:
		m := must(hashmap.Open[int, int](seg, "scratch map"))
		check(m.Store(w.IntN(64), 1))
		check(m.Close())
	case 2:
		c := openCounter("scratch domain")
		c.increment()
		check(c.Close())
	case 3:
		d.removeUnless(fs.ErrNotExist, segment.ErrBusy)
	}
}

func (directoryLoad) removeUnless(allowed ...error) {
	succeeded(queue.Remove(seg, "scratch queue"), allowed...)
	succeeded(hashmap.Remove(seg, "scratch map"), allowed...)
	succeeded(offptr.RemoveDomain(seg, "scratch domain"), allowed...)
}

// audit removes them, because only a process that has an object open recovers it.
func (d directoryLoad) audit()     { d.remove() }
func (d directoryLoad) remove()    { d.removeUnless(fs.ErrNotExist) }
func (directoryLoad) Close() error { return nil }
