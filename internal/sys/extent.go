package sys

import "github.com/casement/casement/internal/shm"

// Extent is a range of a file's bytes.
type Extent struct {
	At   shm.Offset
	Size shm.Size
}

// Between returns the extent from one offset up to another.
func Between(from, to shm.Offset) Extent { return Extent{from, to.Minus(from)} }

// End returns the first offset after the extent.
func (e Extent) End() shm.Offset { return e.At.Plus(e.Size) }
