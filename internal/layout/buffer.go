package layout

import (
	"slices"
	"sync"
	"weak"
)

// maxPooled is the most room that an idle Buffer keeps alive.
const maxPooled = 256 << 10

// Buffer is a reusable place for an encoding.
type Buffer struct {
	Bytes []byte
	// large is room of over maxPooled that it once had. A run of large values reuses that,
	// and the next collection frees it.
	large weak.Pointer[[]byte]
}

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns an empty buffer, which the caller should recycle.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Recycle ends the use of a buffer, which may be nil.
func (b *Buffer) Recycle() {
	if b != nil {
		b.recycle()
	}
}

func (b *Buffer) recycle() {
	if cap(b.Bytes) > maxPooled {
		b.large, b.Bytes = weak.Make(new(b.Bytes)), nil
	}
	b.Bytes = b.Bytes[:0]
	buffers.Put(b)
}

// grow makes room for n more bytes.
func (b *Buffer) grow(n int) {
	needed := len(b.Bytes) + n
	if needed > max(cap(b.Bytes), maxPooled) {
		if large := b.large.Value(); large != nil && needed <= cap(*large) {
			b.Bytes = append((*large)[:0], b.Bytes...)
		}
	}
	b.Bytes = slices.Grow(b.Bytes, n)
}
