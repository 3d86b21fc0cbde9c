package main

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Large messages, written and read in place, beside the least that could carry them.

// frameLimit is how many frames Casement's queue holds.
const frameLimit = 32

func framesRow(name string, size int) row {
	open := func(w *worker) pipe { return inPlace{openQueue[[]byte](w.attach(), "stream", frameLimit), size} }
	rate := func(open func(*worker) pipe) measurer {
		return stream{open: open, pairs: 1, warmUp: 64}.workerGroup().rate
	}
	var rings []side
	for _, slots := range []int{4, frameLimit} {
		open := func(*worker) pipe { return openBareRing(slots, size) }
		rings = append(rings, side{name: fmt.Sprintf("bare ring (%d)", slots), measure: rate(open)})
	}
	return row{name: name, unit: thousandsPerSecond, ours: casement(rate(open)), rivals: []rival{{sides: rings, must: 0.7, aim: 0.9}}}
}

// A bareRing has fixed slots, one producer and one consumer, who poll. It zeroes nothing.
type bareRing struct {
	*ringCounts
	slots [][]uint64
}

type ringCounts struct {
	written atomic.Uint64
	closed  atomic.Bool
	_       [116]byte
	read    atomic.Uint64
}

// openBareRing maps a ring in the place of the worker group's segment.
func openBareRing(slots, size int) pipe {
	const page, beyondSegmentData = 4096, segmentCeiling / 2
	mem, err := unix.Mmap(firstInherited+segmentFile, beyondSegmentData, page+slots*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(err)
	r := bareRing{ringCounts: (*ringCounts)(unsafe.Pointer(&mem[0]))}
	for i := range slots {
		r.slots = append(r.slots, wordsIn(mem[page+i*size:][:size]))
	}
	return r
}

func (r bareRing) produce(c *control, producer int, limit uint64) (n, sum uint64) {
	slots := uint64(len(r.slots))
	for ; n < limit && c.more(); n++ {
		at := r.written.Load()
		for attempts := 0; at-r.read.Load() == slots; attempts++ {
			relax(attempts)
		}
		v, slot := valueOf(producer, n), r.slots[at%slots]
		fillWords(slot, v)
		r.written.Store(at + 1)
		sum += sumOf(v, uint64(len(slot)))
	}
	return n, sum
}

func (r bareRing) consume(limit uint64) (n, sum uint64) {
	for ; n < limit; n++ {
		at := r.read.Load()
		for attempts := 0; r.written.Load() == at; attempts++ {
			if r.closed.Load() && r.written.Load() == at {
				return n, sum
			}
			relax(attempts)
		}
		sum += sumWords(r.slots[at%uint64(len(r.slots))])
		r.read.Store(at + 1)
	}
	return n, sum
}

func (r bareRing) CloseSend() error {
	r.closed.Store(true)
	return nil
}
