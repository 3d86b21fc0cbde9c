package core

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/casement/casement/internal/chain"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// The range of a segment's size.
const (
	MinSize = 1 << 20
	MaxSize = 1 << 40
)

// Version is the version of the format that this release writes.
const Version = 1

var magic = [8]byte{'C', 'A', 'S', 'E', 'M', 'E', 'N', 'T'}

// ErrNotSegment is what a file without the magic number gives. It is an ErrCorrupt.
var ErrNotSegment = fmt.Errorf("not a Casement segment, or %w", fault.ErrCorrupt)

// Placement is package segment's, which documents it.
type Placement uint32

// The placements.
const (
	Anywhere Placement = iota
	PreferSymmetric
	RequireSymmetric
)

// header begins the file, and never changes.
type header struct {
	Magic     [8]byte
	Version   uint32
	Placement Placement
	Required  uint64 // features that a reader must know; there are none yet
	Optional  uint64 // features that it may ignore
	Size      uint64
	Address   uint64 // agreed for symmetric mappings, else zero
	_         [76]byte
	Checksum  uint32 // CRC-32 (IEEE) of all before it
}

const headerSize = 128

func (h header) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, h)
	return binary.LittleEndian.AppendUint32(b[:headerSize-4], crc32.ChecksumIEEE(b[:headerSize-4]))
}

// readHeader verifies all that must be right before the file is mapped.
func readHeader(f *sys.File) (h header, err error) {
	b := make([]byte, headerSize)
	n, err := f.ReadStart(b)
	if err != nil {
		return h, err
	}
	length, _, err := f.Size()
	if err != nil {
		return h, err
	}
	_, _ = binary.Decode(b, binary.LittleEndian, &h)
	switch {
	case !bytes.HasPrefix(b, magic[:]):
		return h, ErrNotSegment
	case n < headerSize:
		return h, fault.Damage(fmt.Sprintf("the file is cut short, at %d bytes", n))
	case h.Version != Version:
		return h, fmt.Errorf("%w: it has version %d, and this release knows version %d", fault.ErrVersion, h.Version, Version)
	case h.Checksum != crc32.ChecksumIEEE(b[:headerSize-4]):
		return h, fault.Damage("the header does not match its checksum")
	case h.Required != 0:
		return h, fmt.Errorf("%w: it needs features %#x of a later release", fault.ErrVersion, h.Required)
	case h.Size < MinSize || h.Size > MaxSize || h.Placement > RequireSymmetric || (h.Address == 0) != (h.Placement == Anywhere):
		return h, fault.Damage("the header holds impossible values")
	case uint64(length) < h.Size:
		return h, fault.Damage(fmt.Sprintf("the file is cut short, at %d of %d bytes", length, h.Size))
	}
	return h, nil
}

// root follows the header, and holds the headers of the parts.
type root struct {
	_       [headerSize]byte
	peers   peer.Shared
	heap    heap.Shared
	writers hazard.Shared // the directory's guards
	eyes    hazard.Shared
}

const (
	rootSize = 4096 // the rest is reserved, and zero
	// poolSize is the number of writers, and of eyes. Each is lent for one call.
	poolSize = 128
)

// geometry says where the parts lie. It follows from the size alone.
type geometry struct {
	writersAt, eyesAt, slotsAt, bucketsAt, heapAt shm.Offset
	slots, buckets                                int
}

func lay(size uint64) (g geometry) {
	g.slots = shm.Tuned(min(max(int(size/4096), 1088), peer.MaxSlots), 8)
	g.buckets = min(int(size/4096), shm.Tuned(16384, 2))
	g.writersAt = rootSize
	g.eyesAt = g.writersAt + poolSize*hazard.RecordSize
	g.slotsAt = g.eyesAt + poolSize*hazard.RecordSize
	g.bucketsAt = g.slotsAt + shm.Offset(g.slots)*shm.SizeOf[peer.Slot]()
	g.heapAt = shm.Align(g.bucketsAt+shm.Offset(g.buckets)*shm.SizeOf[chain.Link](), shm.CacheLine)
	return g
}
