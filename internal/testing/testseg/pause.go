package testseg

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// The words of the root that a restore sets anew. See docs/format.md.
const serialAt, usedAt, usageAt, requestAt = 144, 152, 384, 448

// Image returns what a backup of s would hold, without the words that may change during a pause.
func Image(s *segment.Segment) (image []byte) {
	mapped := object.Of(s).Segment
	g := mapped.Geometry
	image = append(image, mapped.Mem.Bytes(0, g.Heap.SummariesAt.Minus(0))...)
	for part := range mapped.Heap.Contents() {
		image = append(image, mapped.Mem.Bytes(part.At, part.Size)...)
	}
	clear(image[g.SlotsAt:g.BucketsAt])
	for _, at := range []int{serialAt, usedAt, usageAt, requestAt} {
		clear(image[at:][:shm.WordSize])
	}
	return image
}

// IsPauseRequested reports whether a backup's request for a pause stands.
func IsPauseRequested(s *segment.Segment) bool {
	const stage = 0b11
	return shm.At[shm.Word[uint64]](object.Of(s).Segment.Mem, requestAt).Load()&stage != 0
}
