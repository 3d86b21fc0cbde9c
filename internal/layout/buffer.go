package layout

import (
	"slices"
	"sync"
)

// An array of up to maxSmall bytes stays with its buffer. A larger array goes to a pool that only
// large values use. So a run of large values reuses the array, and a run of small values lets the
// collector free it. An array of over maxPooled bytes is not kept at all.
const (
	maxSmall  = 256 << 10
	maxPooled = 16 << 20
)

// Buffer is a reusable place for an encoding.
type Buffer struct{ Bytes []byte }

var (
	buffers   = sync.Pool{New: func() any { return new(Buffer) }}
	largeRoom sync.Pool // of *[]byte
)

// NewBuffer returns an empty buffer, which the caller should recycle.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Recycle ends the use of a buffer, which may be nil.
func (b *Buffer) Recycle() {
	if b != nil {
		b.recycle()
	}
}

func (b *Buffer) recycle() {
	b.Bytes = b.Bytes[:0]
	if cap(b.Bytes) > maxSmall {
		if cap(b.Bytes) <= maxPooled {
			largeRoom.Put(new(b.Bytes))
		}
		b.Bytes = nil
	}
	buffers.Put(b)
}

// grow makes room for n more bytes.
func (b *Buffer) grow(n int) {
	needed := len(b.Bytes) + n
	if needed > max(cap(b.Bytes), maxSmall) {
		if room, ok := largeRoom.Get().(*[]byte); ok && needed <= cap(*room) {
			b.Bytes = append(*room, b.Bytes...)
		}
	}
	b.Bytes = slices.Grow(b.Bytes, n)
}

// Append appends bytes. Unlike the built-in function, it reuses a large array.
func (b *Buffer) Append(more []byte) {
	b.grow(len(more))
	b.Bytes = append(b.Bytes, more...)
}

func (b *Buffer) appendFitting(encoded []byte, limit func() int) error {
	if len(encoded) > unmeasured {
		if err := RequireFit(len(encoded), limit()); err != nil {
			return err
		}
	}
	b.Append(encoded)
	return nil
}
