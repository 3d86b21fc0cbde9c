package upgrade

// The plan follows the image in the file, and says what to copy down. It is a row of words:
//
//	| the image's offset | n | n times an offset in the image, and a size | CRC-32 of all before |
//
// It is needed because the file system cannot tell storage that has never been written from a hole.

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

const (
	// minAlignment is a multiple of every kernel's page size.
	minAlignment   = 64 << 10
	planHeaderSize = 2 * shm.WordSize
	planExtentSize = 2 * shm.WordSize
)

// alignFor rounds an offset up to one at which a file can be mapped, and can end.
func alignFor(file *sys.File, at shm.Offset) shm.Offset {
	return shm.Align(at, shm.Offset(max(file.SizeUnit(), minAlignment)))
}

// merged sorts extents, and joins the extents that meet.
func merged(extents []sys.Extent) (joined []sys.Extent) {
	slices.SortFunc(extents, func(a, b sys.Extent) int { return cmp.Compare(a.At, b.At) })
	for _, e := range extents {
		if last := len(joined) - 1; last >= 0 && e.At <= joined[last].End() {
			joined[last] = sys.Between(joined[last].At, max(joined[last].End(), e.End()))
		} else {
			joined = append(joined, e)
		}
	}
	return joined
}

// writePlan appends the plan for an image, and returns the stage that points to it.
func writePlan(file *sys.File, im image) (stage, error) {
	words := []uint64{uint64(im.At), uint64(len(im.backed))}
	for _, e := range im.backed {
		words = append(words, uint64(e.At), uint64(e.Size))
	}
	plan, _ := binary.Append(nil, binary.LittleEndian, words)
	plan = binary.LittleEndian.AppendUint64(plan, uint64(crc32.ChecksumIEEE(plan)))

	at := alignFor(file, im.End())
	room := sys.Between(at, alignFor(file, at+shm.Offset(len(plan))))
	if err := setLength(file, room.End()); err != nil {
		return 0, err
	}
	if err := file.Commit(at, shm.Size(len(plan))); err != nil {
		return 0, err
	}
	return stageOf(copying, uint64(at/minAlignment)), withMapping(file, room, func(mem shm.Memory) error {
		shm.Copy(mem.Bytes(0, shm.Size(len(plan))), plan)
		return nil
	})
}

var errPlan = fault.Damage("an upgrade has begun, and the end of the file, which held the contents, is damaged or cut off")

// readPlan returns the image to which the stage "copying" points, and its header.
func readPlan(file *sys.File, s stage) (im image, h header, err error) {
	const mostExtents = 1 << 26 // one for each page
	at := shm.Offset(s.argument() * minAlignment)
	length, _, err := file.Size()
	if err != nil {
		return im, h, err
	}
	plan := make([]byte, planHeaderSize)
	if _, err := file.ReadAt(plan, at); err != nil {
		return im, h, err
	}
	count := min(wordIn(plan, shm.WordSize), mostExtents)
	end := planHeaderSize + int(count)*planExtentSize
	if count == 0 || int64(at)+int64(end) >= length {
		return im, h, errPlan
	}
	plan = make([]byte, end+shm.WordSize)
	if _, err := file.ReadAt(plan, at); err != nil {
		return im, h, err
	}
	if wordIn(plan, end) != uint64(crc32.ChecksumIEEE(plan[:end])) {
		return im, h, errPlan
	}
	im.At = shm.Offset(wordIn(plan, 0))
	for i := planHeaderSize; i < end; i += planExtentSize {
		im.backed = append(im.backed, sys.Extent{At: shm.Offset(wordIn(plan, i)), Size: shm.Size(wordIn(plan, i+shm.WordSize))})
	}
	if h, err = readHeader(file, im.At); err != nil {
		return im, h, err
	}
	im.Size = h.size()
	return im, h, h.verify(file, im.At)
}
