package node

import (
	"sync/atomic"

	"github.com/casement/casement/internal/shm"
)

// FastPath finds a word of a region in a dozen instructions, where going through
// slices takes several times as long as the operation. It covers regions that are
// not private, on nodes whose ranks are consecutive.
type FastPath struct {
	// FastFlushRanks and SlowFlush let a flush be small enough to inline. A flush adds zero to
	// *SlowFlush, which is both its memory barrier and a load, and is done if the result, ORed with
	// the rank, is below FastFlushRanks. Both are accessed atomically.
	FastFlushRanks uint64  // the number of members, or zero if every flush takes the slow path
	SlowFlush      *uint64 // this member's control.slowFlush

	first        int           // the rank of member 0
	count        atomic.Uint64 // the number of members; zero if the region is not covered, or disabled
	parts        shm.Memory
	partControls []control

	// Copies of the Plan's fields.
	partSize, stride shm.Size
	spans            []span
}

// EnableFastPath says that member i is rank first+i of the window's group. It is
// called before the region is in use.
func (r *Region) EnableFastPath(first int) {
	if r.private != nil {
		return
	}
	f := &r.FastPath
	f.first, f.partSize, f.stride, f.spans = first, r.plan.partSize, r.plan.stride, r.plan.spans
	f.parts, f.partControls = r.mapping.Memory, r.controls
	f.count.Store(uint64(len(r.controls)))
	if first == 0 && shm.AtomicsAreFences {
		atomic.StoreUint64(&f.FastFlushRanks, uint64(len(r.controls)))
	}
}

// Index returns a rank's member index, if the fast path covers that rank.
func (f *FastPath) Index(rank int) (i uint64, ok bool) {
	i = uint64(rank - f.first)
	return i, i < f.count.Load()
}

// Bytes8 returns the eight bytes at disp for a result of Index, or nil if they are
// out of range.
func (f *FastPath) Bytes8(i uint64, disp int64) *[8]byte {
	s := span{shm.Offset(shm.Size(i) * f.stride), f.partSize}
	if f.spans != nil {
		s = f.spans[i]
	}
	if disp < 0 || shm.Size(disp)+8 > s.size {
		return nil
	}
	return (*[8]byte)(f.parts.Part(s.at+shm.Offset(disp), 8).Base())
}

// Watched returns, for a result of Index, a word that is not zero if a change
// needs Region.NotifyChange.
func (f *FastPath) Watched(i uint64) *shm.Word[watch] { return &f.partControls[i].watched }
