package upgrade

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures"
	"github.com/casement/casement/internal/sys"
)

// image is a finished segment of today's format, to which nobody is attached.
type image struct {
	sys.Extent              // in its file
	backed     []sys.Extent // the parts that need storage, counted from its start
}

// site makes room for an image of some size in a file, as a hole, and returns its offset. It discards any earlier image.
type site func(size shm.Size) (shm.Offset, error)

// buildImage builds an image with all the contents. The ceiling stays, unless they need more room in today's
// format. Then it is raised by about what was left over, as often as that takes.
func (f *oldFile) buildImage(file *sys.File, makeRoom site) (image, error) {
	unit := max(file.SizeUnit(), heap.PageSize)
	for size := f.mem.Size(); ; {
		at, err := makeRoom(size)
		if err != nil {
			return image{}, err
		}
		part := file.Part(at)
		r, err := f.fill(part, size)
		switch {
		case err == nil:
			return image{sys.Extent{At: at, Size: size}, r.backed}, nil
		case !errors.Is(err, fault.ErrNoSpace):
			return image{}, err
		case part.Refusal() != nil: // the heap may have blamed its ceiling for that
			return image{}, errNoRoom(max(total(r.backed), f.heapAt.Minus(0))+r.leftOver, part.Refusal())
		case size == segment.MaxSize:
			return image{}, fmt.Errorf("upgrading it: %w", err)
		}
		raised := size - f.mem.Size()
		size = min(size+shm.Align(max(r.leftOver, raised/2, 1), unit), segment.MaxSize)
	}
}

func total(extents []sys.Extent) (sum shm.Size) {
	for _, e := range extents {
		sum += e.Size
	}
	return sum
}

func errNoRoom(needed shm.Size, cause error) error {
	const mebibyte = 1 << 20
	return fmt.Errorf("upgrading it from format %d needs about %d MiB more for a while; make room, or upgrade a copy elsewhere: %w",
		oldVersion, ceil(uint64(needed), mebibyte), cause)
}

// fill makes one attempt at an image of some size.
func (f *oldFile) fill(part *sys.File, size shm.Size) (r *refiller, err error) {
	objects := f.readDirectory()
	r = &refiller{oldFile: f}
	draft, err := f.draft(size)
	if err != nil {
		return r, err
	}
	r.put(0, func() error {
		s, err := draft.Build(part)
		if err == nil {
			r.target = object.AttachAlone(s, structures.Kinds)
		}
		return err
	})
	if r.target != nil {
		defer r.target.Close()
	}
	r.refill(objects)
	if r.target == nil {
		return r, r.err
	}
	r.put(0, r.finish)
	r.backed = r.target.Segment.Backed()
	return r, r.err
}

// draft keeps the pages in their places, for the sake of users' offsets, and the slots, for the sake of the fence.
func (f *oldFile) draft(size shm.Size) (segment.Draft, error) {
	g := segment.NewGeometry(uint64(f.mem.Size()))
	g.SlotsAt, g.Slots = slotsAt, int(f.slots)
	g.BucketsAt, g.Buckets = f.bucketsAt, min(g.Buckets, int(f.buckets))
	g, err := g.WithPagesAt(uint64(size), f.pagesAt)
	return segment.Draft{
		Size: uint64(size), Geometry: g, Placement: segment.Placement(f.placement), Address: f.address, LastSerial: f.serial(),
	}, err
}

// finish verifies the image, since the original is about to go.
func (r *refiller) finish() error {
	if !r.target.Segment.Heap.ReserveIsAmple() { // or else the segment might not open, or not drain
		return fmt.Errorf("%w outside the reserve", fault.ErrNoSpace)
	}
	if shm.Simulated { // it would only add steps that read
		return nil
	}
	return r.target.Check()
}

// setLength is Truncate for a file that is to hold an image. Past the process's limit the kernel would send a signal.
func setLength(file *sys.File, length shm.Offset) error {
	if limit := sys.FileLimit(); int64(length) > limit {
		return fmt.Errorf("%w: upgrading it from format %d needs a file of %d bytes for a while, and this process may make %d (ulimit -f)",
			fault.ErrNoSpace, oldVersion, length, limit)
	}
	if err := file.Truncate(int64(length)); err != nil {
		return fmt.Errorf("upgrading it from format %d needs a file of %d bytes for a while: %w", oldVersion, length, err)
	}
	return nil
}
