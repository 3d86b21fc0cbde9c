package upgrade

// The files old_*.go read a segment of format 1 at rest. They use their own constants and plain
// reads, change nothing, and report damage by fault.Corrupt. Commit a70a88f specifies the format,
// in docs/format.md and docs/format-cache.md, and the fields here have the names that it gives them.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sort"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// The header and the root.
const (
	oldVersion = 1

	versionAt  = 8
	requiredAt = 16
	sizeAt     = 32
	addressAt  = 40
	checksumAt = 124
	headerSize = 128

	anywhere         = 0
	requireSymmetric = 2

	serialAt          = 128
	committedAt       = 256
	directoryGuardsAt = 320
	askedAt           = 352

	guardPoolAt   = 4096
	guardPoolSize = 16384
)

// The peers.
const (
	slotsAt       = 36864
	slotSize      = 48
	slotPIDAt     = 16
	slotProgramAt = 24

	firstPeerID = 1 << 12
	endOfPeerID = 1 << 62
	maxSerial   = endOfPeerID/firstPeerID - 1
)

// oldFile is a mapped segment of format 1.
type oldFile struct {
	file *sys.File
	mem  shm.Memory
	data []sys.Extent // the parts of the file that are no holes, in order

	placement uint64
	address   uint64

	slots, buckets    uint64
	bucketsAt, heapAt shm.Offset
	groupsAt, pagesAt shm.Offset
	pages             uint64
}

// withOld verifies the header of a file of format 1, and runs read on the mapped file.
func withOld(file *sys.File, h header, read func(*oldFile) error) error {
	f := &oldFile{file: file, placement: h.stage().argument(), address: wordIn(h[:], addressAt)}
	switch err := h.verify(file, 0); {
	case err != nil:
		return err
	case wordIn(h[:], requiredAt) != 0:
		return fmt.Errorf("%w: it needs the unknown features %#x", fault.ErrVersion, wordIn(h[:], requiredAt))
	case f.placement > requireSymmetric || (f.address == 0) != (f.placement == anywhere):
		return fault.Damage("the header holds impossible values")
	}
	f.layOut(uint64(h.size()))
	return withMapping(file, sys.Extent{Size: h.size()}, func(mem shm.Memory) error {
		f.mem = mem
		return read(f)
	})
}

// layOut works out where the parts of the file lie.
func (f *oldFile) layOut(size uint64) {
	f.slots = min(max(size/4096, 1088), 4096)
	f.buckets = min(size/4096, 16384)
	f.bucketsAt = slotsAt + shm.Offset(f.slots*slotSize)
	f.heapAt = shm.Align(f.bucketsAt+shm.Offset(f.buckets*shm.WordSize), 64)
	most := (size - uint64(f.heapAt)) / pageSize
	f.groupsAt = f.heapAt + shm.Offset(summarySize*ceil(most, regionPages))
	f.pagesAt = shm.Align(f.groupsAt+shm.Offset(groupSize*ceil(most, groupPages)), pageSize)
	f.pages = (size - uint64(f.pagesAt)) / pageSize
}

func ceil(n, unit uint64) uint64 { return (n + unit - 1) / unit }

// findData must precede the reads, and follow the last change of the file.
func (f *oldFile) findData() (err error) {
	f.data, err = f.file.Data(sys.Extent{Size: f.mem.Size()})
	return err
}

// dataFrom returns the data that ends after an offset.
func (f *oldFile) dataFrom(at shm.Offset) []sys.Extent {
	return f.data[sort.Search(len(f.data), func(i int) bool { return f.data[i].End() > at }):]
}

// bytes returns n bytes of the file, for reading only. It touches no hole, which in memory would take storage.
func (f *oldFile) bytes(at shm.Offset, n shm.Size) []byte {
	inPlace := f.mem.Bytes(at, n)
	if data := f.dataFrom(at); len(data) > 0 && data[0].At <= at && at.Plus(n) <= data[0].End() {
		return inPlace
	}
	copied := make([]byte, n)
	f.copyData(copied, at)
	return copied
}

// copyData copies the bytes at an offset to a place that holds zeros, but for the holes among them.
func (f *oldFile) copyData(to []byte, at shm.Offset) {
	end := at + shm.Offset(len(to))
	for _, data := range f.dataFrom(at) {
		if data.At >= end {
			return
		}
		from := max(data.At, at)
		shm.Copy(to[from-at:], f.mem.Bytes(from, min(data.End(), end).Minus(from)))
	}
}

func (f *oldFile) word(at shm.Offset) uint64 { return wordIn(f.bytes(at, shm.WordSize), 0) }

func (f *oldFile) link(at shm.Offset) shm.Offset { return shm.Offset(f.word(at)) }

func wordIn(b []byte, at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }

// serial returns the last serial number that a peer was given.
func (f *oldFile) serial() uint64 {
	serial := f.word(serialAt) &^ serialFence
	if serial >= maxSerial {
		fault.Corrupt("the peer counter is out of range")
	}
	return serial
}

// Process is a process that is attached.
type Process struct {
	PID     int
	Program string
}

// processes returns the peers that have a slot and are alive. The file need not be at rest.
func (f *oldFile) processes() (alive []Process) {
	for i := range shm.Offset(f.slots) {
		slot := f.bytes(slotsAt+i*slotSize, slotSize)
		id := wordIn(slot, 0)
		if id >= firstPeerID && id < endOfPeerID && f.file.Locked(id) {
			program := bytes.TrimRight(slot[slotProgramAt:], "\x00")
			alive = append(alive, Process{int(wordIn(slot, slotPIDAt)), string(program)})
		}
	}
	return alive
}
