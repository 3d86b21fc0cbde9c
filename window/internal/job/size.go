package job

import (
	"cmp"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/sys"
)

// DefaultSegmentSize returns the ceiling of a node's segment, if nobody has chosen a ceiling. A
// rank maps two segments of that size, and its windows need addresses too.
func DefaultSegmentSize() int64 {
	const most, perAddressSpace, unit = 64 << 30, 8, 1 << 20
	return max(min(most, sys.AddressLimit()/perAddressSpace, sys.FileLimit())/unit, 1) * unit
}

func (o Options) segmentSize() int64 { return cmp.Or(o.SegmentSize, DefaultSegmentSize()) }

// requireSegmentSize checks that a segment which a launcher has made is as large as the rank wants.
func requireSegmentSize(has, wanted int64) error {
	if has < wanted {
		return fmt.Errorf("%w: the launcher made the node's segment with a ceiling of %d bytes, not %d (see casement run --segment-size)",
			fault.ErrNoSpace, has, wanted)
	}
	return nil
}
