package main

import (
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// A churn is the workload of peers/sets.cc: 1,000 live blocks of 64 bytes, of which a step checks and frees a
// random one, then allocates and fills another.
type churn struct {
	segment *segment.Segment
	rng     rng
	live    [1000]taggedBlock
}

type taggedBlock struct {
	ptr   offptr.Ptr[message64]
	words *message64
	tag   uint64
}

func newChurn(w *worker) *churn {
	c := &churn{segment: w.attach(), rng: newRNG(w.Index)}
	for i := range c.live {
		b := &c.live[i]
		var err error
		b.ptr, err = offptr.New[message64](c.segment)
		must(err)
		b.words = b.ptr.Deref(c.segment) // zeroed, as its tag is
	}
	w.pin()
	return c
}

// run takes steps while the run lasts, and counts them in done.
func (c *churn) run(control *control, done *uint64) {
	for s := c.segment; control.more(); *done++ {
		b := &c.live[c.rng.next()%uint64(len(c.live))]
		m, t := b.words, b.tag
		check((m[0]^t)|(m[1]^t)|(m[2]^t)|(m[3]^t)|(m[4]^t)|(m[5]^t)|(m[6]^t)|(m[7]^t) == 0, "block overwritten")
		must(offptr.Free(s, b.ptr))

		p, err := offptr.New[message64](s)
		must(err)
		m, t = p.Deref(s), c.rng.next()
		m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7] = t, t, t, t, t, t, t, t
		b.ptr, b.words, b.tag = p, m, t
	}
}

func alloc64(w *worker) {
	c := newChurn(w)
	w.start()
	var n uint64
	c.run(w.control, &n)
	w.finish(totals{ops: n})
	for _, b := range c.live {
		must(offptr.Free(c.segment, b.ptr))
	}
	w.barrier()
	if w.Index == 0 {
		must(c.segment.Check())
	}
	w.barrier()
}
