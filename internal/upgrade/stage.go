package upgrade

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// stage is the header's word at versionAt: a version in its low half, and an argument in its
// high half. The argument of a real version is the placement.
type stage uint64

// The versions of a file in mid-upgrade, which no release will have.
const (
	copying = 0x8000_0001 // the argument is the plan's offset, in units of minAlignment
	copied  = 0x8000_0002 // the argument is the placement
)

func stageOf(version uint32, argument uint64) stage { return stage(argument<<32) | stage(version) }

func (s stage) version() uint32  { return uint32(s) }
func (s stage) argument() uint64 { return uint64(s >> 32) }

// header is the first bytes of a file.
type header [headerSize]byte

// readHeader gives zeros for a file that is too short to have a header.
func readHeader(file *sys.File, at shm.Offset) (h header, err error) {
	n, err := file.ReadAt(h[:], at)
	if n < len(h) {
		return header{}, err
	}
	return h, err
}

func (h header) stage() stage   { return stage(wordIn(h[:], versionAt)) }
func (h header) size() shm.Size { return shm.Size(wordIn(h[:], sizeAt)) }

// awaitsUpgrade reports whether the file has format 1, or is in mid-upgrade.
func (h header) awaitsUpgrade() bool {
	version := h.stage().version()
	return bytes.HasPrefix(h[:], []byte("CASEMENT")) && (version == oldVersion || version == copying || version == copied)
}

// verify returns an error unless a header of either format is whole, and a file holds the segment from an offset on.
func (h header) verify(file *sys.File, at shm.Offset) error {
	length, _, err := file.Size()
	switch {
	case err != nil:
		return err
	case binary.LittleEndian.Uint32(h[checksumAt:]) != crc32.ChecksumIEEE(h[:checksumAt]):
		return fault.Damage("the header does not match its checksum")
	case h.size() < segment.MinSize || h.size() > segment.MaxSize:
		return fault.Damage("the header holds impossible values")
	case shm.Offset(length) < at.Plus(h.size()):
		return fault.Damage(fmt.Sprintf("the file is cut short, at %d of %d bytes", length, at.Plus(h.size())))
	}
	return nil
}

// final returns the header that replaces a header whose stage is "copied".
func (h header) final() header {
	binary.LittleEndian.PutUint32(h[versionAt:], segment.Version)
	return h
}

// setStage stores the stage of a mapped file. The store needs a mapping, since hugetlbfs has no other way to write.
func setStage(mem shm.Memory, s stage) { shm.At[shm.Word[stage]](mem, versionAt).Store(s) }

func mapFile(file *sys.File, at shm.Offset, size shm.Size) (shm.Memory, error) {
	mem, err := file.MapRange(0, at, size)
	if err != nil {
		return mem, fmt.Errorf("mapping %d bytes: %w", size, err)
	}
	return mem, nil
}

// withMapping runs f on a mapping of an extent.
func withMapping(file *sys.File, e sys.Extent, f func(shm.Memory) error) error {
	mem, err := mapFile(file, e.At, e.Size)
	if err != nil {
		return err
	}
	defer unmap(mem)
	return f(mem)
}

func unmap(mem shm.Memory) { _ = sys.Unmap(mem) }
