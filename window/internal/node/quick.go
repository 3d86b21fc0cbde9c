package node

import (
	"sync/atomic"

	"github.com/casement/casement/internal/shm"
)

// Quick finds a word of a region in a dozen instructions, where going through
// slices takes several times as long as the operation. It covers regions that are
// not private, on nodes whose ranks are consecutive.
type Quick struct {
	// A flush of a rank below Calm needs only a barrier, unless somebody may be asleep.
	// Adding zero to this member's own Alert word is both the barrier and the test,
	// and is little enough to inline. Both are accessed atomically.
	Calm  uint64
	Alert *uint64

	first        int           // the rank of member 0
	count        atomic.Uint64 // of members; zero if not covered, or shut
	parts        shm.Memory
	watch        []control
	each, stride shm.Offset
	spans        []span
}

// Consecutive says that member i is rank first+i of the window's group. It is
// called before the region is in use.
func (r *Region) Consecutive(first int) {
	if r.private != nil {
		return
	}
	q := &r.Quick
	q.first, q.each, q.stride, q.spans = first, r.plan.each, r.plan.stride, r.plan.spans
	q.parts, q.watch = r.mapping.Memory, r.controls
	q.count.Store(uint64(len(r.controls)))
	if first == 0 && shm.AtomicsAreFences {
		atomic.StoreUint64(&q.Calm, uint64(len(r.controls)))
	}
}

// Index returns a rank's member, if it is covered.
func (q *Quick) Index(rank int) (i uint64, ok bool) {
	i = uint64(rank - q.first)
	return i, i < q.count.Load()
}

// Eight returns the eight bytes at disp for a result of Index, or nil if they are
// out of range.
func (q *Quick) Eight(i uint64, disp int64) *[8]byte {
	s := span{shm.Offset(i) * q.stride, q.each}
	if q.spans != nil {
		s = q.spans[i]
	}
	if disp < 0 || shm.Offset(disp)+8 > s.size {
		return nil
	}
	return (*[8]byte)(q.parts.Part(s.at+shm.Offset(disp), 8).Base())
}

// Watchers returns, for a result of Index, a word that is not zero if a change
// needs Region.Changed.
func (q *Quick) Watchers(i uint64) *shm.Word[watch] { return &q.watch[i].watched }
