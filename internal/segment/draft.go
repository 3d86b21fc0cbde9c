package segment

import (
	"fmt"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Draft describes a segment that is to replace an old segment, in an upgrade.
type Draft struct {
	Size      uint64
	Geometry  Geometry
	Placement Placement
	Address   uint64
	// LastSerial is the last serial number that the old segment has given to a peer. The peer IDs that its users have
	// stored, as in a mutex, must not be given to new peers.
	LastSerial uint64
}

// Build makes the segment in a file that holds zeros and is long enough, and joins it. It
// maps the file anywhere, whatever the placement.
func (d Draft) Build(file *sys.File) (*Segment, error) {
	if err := commitFixed(file, d.Geometry); err != nil {
		return nil, err
	}
	mem, err := file.Map(0, shm.Size(d.Size))
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", d.Size, err)
	}
	shm.At[root](mem, 0).peers.SkipSerials(d.LastSerial)
	h := newHeader(d.Size, d.Geometry)
	h.Placement, h.Address = d.Placement, d.Address
	return format("", file, mem, h, Config{})
}

// Backed returns the parts of a segment at rest that must have storage. The rest may hold anything, except for the
// heap's other descriptors, which must be zeros.
func (s *Segment) Backed() []sys.Extent {
	return append(s.Heap.Backed(), sys.Between(0, s.Geometry.fixedEnd()))
}
