package layout

import "sync"

// Buffer is a reusable place for an encoding.
type Buffer struct{ Bytes []byte }

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns a buffer, which the caller should recycle.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Recycle ends the use of a buffer, which may be nil.
func (b *Buffer) Recycle() {
	if b != nil {
		buffers.Put(b)
	}
}

// Encode returns a buffer that holds v's encoding.
func (c *Codec[T]) Encode(v *T) *Buffer {
	b := NewBuffer()
	b.Bytes = c.Append(b.Bytes[:0], v)
	return b
}
