package segment

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// The range of a segment's size.
const (
	MinSize = 1 << 20
	MaxSize = 1 << 40
)

// Version is the version of the format that this release writes.
const Version = 2

var magic = [8]byte{'C', 'A', 'S', 'E', 'M', 'E', 'N', 'T'}

// ErrNotSegment is what a file without the magic number gives. It is an ErrCorrupt.
var ErrNotSegment = fmt.Errorf("not a Casement segment, or %w", fault.ErrCorrupt)

// Placement says where a segment may be mapped. The public package documents it.
type Placement uint32

// The placements.
const (
	Anywhere Placement = iota
	PreferSymmetric
	RequireSymmetric
)

// header begins the file. The creator writes it before the file has a name, and only an upgrade changes it.
type header struct {
	Magic     [8]byte
	Version   uint32
	Placement Placement
	Required  uint64 // features that a reader must know; there are none yet
	Optional  uint64 // features that a reader may ignore
	Size      uint64 // the ceiling
	Address   uint64 // at which to map a symmetric segment; otherwise zero
	SlotsAt   shm.Offset
	Slots     uint64
	BucketsAt shm.Offset
	Buckets   uint64
	Heap      heap.Geometry
	_         [12]byte
	Checksum  uint32 // CRC-32 (IEEE) of all before it
}

const (
	headerSize = 128
	checksumAt = headerSize - 4
)

func newHeader(size uint64, g Geometry) header {
	return header{
		Magic: magic, Version: Version, Size: size,
		SlotsAt: g.SlotsAt, Slots: uint64(g.Slots), BucketsAt: g.BucketsAt, Buckets: uint64(g.Buckets), Heap: g.Heap,
	}
}

func (h header) geometry() Geometry {
	g := poolsOnly()
	g.SlotsAt, g.Slots = h.SlotsAt, int(h.Slots)
	g.BucketsAt, g.Buckets = h.BucketsAt, int(h.Buckets)
	g.Heap = h.Heap
	return g
}

// withCeiling returns the header of the same contents under a ceiling that is no lower.
func (h header) withCeiling(size uint64) (header, error) {
	if size < h.Size {
		return h, fmt.Errorf("%w: size %d is below the backup's ceiling of %d bytes, and a segment cannot shrink", fs.ErrInvalid, size, h.Size)
	}
	if size == h.Size {
		return h, nil
	}
	g, err := h.geometry().WithPagesAt(size, h.Heap.PagesAt)
	if err == nil && g.Heap.PageCount < h.Heap.PageCount {
		err = badBackup("the backup is damaged: its segment has more pages than fit")
	}
	h.Size, h.Heap = size, g.Heap
	return h, err
}

func (h header) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, h)
	return binary.LittleEndian.AppendUint32(b[:checksumAt], crc32.ChecksumIEEE(b[:checksumAt]))
}

// readHeader verifies all that must be right before the file is mapped.
func readHeader(f sys.Backing) (h header, err error) {
	b := make([]byte, headerSize)
	n, err := f.ReadAt(b, 0)
	if err != nil {
		return h, err
	}
	length, _, err := f.Size()
	if err != nil {
		return h, err
	}
	h, err = parseHeader(b[:n])
	if err == nil && uint64(length) < h.Size {
		err = fault.Damage(fmt.Sprintf("the file is cut short, at %d of %d bytes", length, h.Size))
	}
	return h, err
}

// parseHeader takes the first bytes of a segment, up to headerSize.
func parseHeader(b []byte) (h header, err error) {
	_, _ = binary.Decode(b, binary.LittleEndian, &h)
	switch {
	case !bytes.HasPrefix(b, magic[:]):
		return h, ErrNotSegment
	case len(b) < headerSize:
		return h, fault.Damage(fmt.Sprintf("the file is cut short, at %d bytes", len(b)))
	case h.Version != Version:
		return h, fmt.Errorf("%w: it has version %d, and this release knows version %d", fault.ErrVersion, h.Version, Version)
	case h.Checksum != crc32.ChecksumIEEE(b[:checksumAt]):
		return h, fault.Damage("the header does not match its checksum")
	case h.Required != 0:
		return h, fmt.Errorf("%w: it needs features %#x of a later release", fault.ErrVersion, h.Required)
	case h.Size < MinSize || h.Size > MaxSize || h.Placement > RequireSymmetric || (h.Address == 0) != (h.Placement == Anywhere):
		return h, fault.Damage("the header holds impossible values")
	case !h.geometry().fits(h.Size):
		return h, fault.Damage("the header holds an impossible geometry")
	}
	return h, nil
}
