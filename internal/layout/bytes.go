package layout

import (
	"encoding/binary"
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Cut takes n bytes from the start of src.
func Cut(src []byte, n int) (b, rest []byte, err error) {
	if n > len(src) {
		return nil, nil, ErrShort
	}
	return src[:n], src[n:], nil
}

// CutCounted takes a count, then that many elements of the given size.
func CutCounted(src []byte, size int) (b, rest []byte, err error) {
	count, n := binary.Uvarint(src)
	if n <= 0 || count > uint64((len(src)-n)/size) {
		return nil, nil, ErrShort
	}
	return Cut(src[n:], int(count)*size)
}

// CutText is CutCounted for bytes. For a short string it avoids CutCounted's division.
func CutText(src []byte) (b, rest []byte, err error) {
	if len(src) > 0 && src[0] < 0x80 {
		return Cut(src[1:], int(src[0]))
	}
	return CutCounted(src, 1)
}

// CutTime reads from the start of src what AppendInstant has appended.
func CutTime(src []byte) (t time.Time, rest []byte, err error) {
	b, rest, err := Cut(src, timeWidth)
	if err != nil {
		return t, nil, err
	}
	nanos := binary.NativeEndian.Uint32(b[8:])
	if nanos >= 1e9 {
		return t, nil, ErrRange
	}
	return time.Unix(int64(binary.NativeEndian.Uint64(b)), int64(nanos)).UTC(), rest, nil
}

// CutReference reads the number with which a reference's encoding begins, and skips any filler. It
// returns the number of elements or entries, which is never more than the number of bytes in src.
func (t *Type) CutReference(src []byte) (count int, isNil bool, rest []byte, err error) {
	header, n := binary.Uvarint(src)
	if n <= 0 {
		return 0, false, nil, ErrShort
	}
	rest = src[n:]
	switch {
	case header == 0:
		return 0, true, rest, nil
	case t.kind == KindGoPointer && header == 1:
		return 1, false, rest, nil
	case t.kind == KindGoPointer:
		return 0, false, nil, ErrRange
	case t.kind == KindMap:
		header--
	}
	if header > uint64(len(rest)) {
		return 0, false, nil, ErrShort
	}
	if t.NeedsFiller() {
		rest = rest[header:]
	}
	return int(header), false, rest, nil
}

// A span is the start of both a string and a slice.
type span struct {
	data *byte
	len  int
}

// A sliceHeader is a slice of any element type.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// cloneSlice copies b into a new slice of pointer-free elements of the given size. The slice is nil
// if there are no elements.
func cloneSlice(b []byte, size int) sliceHeader {
	if len(b) == 0 {
		return sliceHeader{}
	}
	if size == 1 {
		clone := make([]byte, len(b)) // the compiler does not clear a slice that copy fills at once
		copy(clone, b)
		return sliceHeader{unsafe.Pointer(&clone[0]), len(b), len(b)}
	}
	words := make([]uint64, (len(b)+7)/8) // aligned for any element
	data := unsafe.Pointer(&words[0])
	copy(bytesAt(data, len(b)), b)
	return sliceHeader{data, len(b) / size, len(b) / size}
}

func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

// LoadUint reads a number of 1, 2, 4 or 8 bytes. Numbers are in the processor's byte order, which in a file is always little-endian.
func LoadUint(b []byte) uint64 {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.NativeEndian.Uint16(b))
	case 4:
		return uint64(binary.NativeEndian.Uint32(b))
	}
	return binary.NativeEndian.Uint64(b)
}

// putUint is the inverse of LoadUint, for a number of so many bytes at the start of b.
func putUint(b *[8]byte, size int, bits uint64) {
	if cpu.IsBigEndian {
		bits <<= 64 - 8*size
	}
	binary.NativeEndian.PutUint64(b[:], bits)
}

// AppendUint appends the low bytes of bits.
func AppendUint(dst []byte, size int, bits uint64) []byte {
	var b [8]byte
	putUint(&b, size, bits)
	return append(dst, b[:size]...)
}

// LoadInt is LoadUint for a signed number.
func LoadInt(b []byte) int64 {
	unused := 64 - 8*len(b)
	return int64(LoadUint(b)<<unused) >> unused
}

// LoadFloat reads a float of 4 or 8 bytes.
func LoadFloat(b []byte) float64 {
	if len(b) == 4 {
		return float64(math.Float32frombits(binary.NativeEndian.Uint32(b)))
	}
	return math.Float64frombits(binary.NativeEndian.Uint64(b))
}
