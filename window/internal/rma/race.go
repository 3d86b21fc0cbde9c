//go:build race

package rma

import (
	"encoding/binary"

	"github.com/casement/casement/internal/shm"
)

// move shows the race detector a one-word put as the single store that it is, so
// that a rank may wait for it in memory of its own.
func move(dst, src []byte) {
	if word := Word(dst, 0); word != nil && len(src) == WordSize {
		word.Store(int64(binary.NativeEndian.Uint64(src)))
		return
	}
	shm.Copy(dst, src)
}
