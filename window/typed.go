package window

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/casement/casement/internal/layout"
)

// View returns mem as a slice of T, with no copy. T must hold no Go pointers, and mem must
// be aligned for it and be a whole number of Ts long.
func View[T any](mem []byte) ([]T, error) {
	if _, err := layout.Flat[T](); err != nil || len(mem) == 0 {
		return nil, wrap("View", err)
	}
	var v T
	size, alignment := int(unsafe.Sizeof(v)), unsafe.Alignof(v)
	if first := unsafe.Pointer(&mem[0]); size == 0 || len(mem)%size != 0 {
		return nil, fmt.Errorf("window: View: %w: %d bytes are no whole number of %T", ErrMisaligned, len(mem), v)
	} else if uintptr(first)%alignment != 0 {
		return nil, fmt.Errorf("window: View: %w: %p is no multiple of %d, as %T needs", ErrMisaligned, first, alignment, v)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&mem[0])), len(mem)/size), nil
}

// Bytes is the reverse of [View], for passing a slice to Put, Get or Create.
func Bytes[T any](s []T) ([]byte, error) {
	if _, err := layout.Flat[T](); err != nil {
		return nil, wrap("Bytes", err)
	}
	return bytesOf(s), nil
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// Ptr is a global pointer: the rank and displacement of a T in a window, in one
// word. It means the same to every rank, so it can be stored in a window or a
// container. The zero value is nil. T must hold no Go pointers.
type Ptr[T any] int64

// A Ptr is the rank plus one, above the displacement.
const (
	dispBits = 40
	maxRank  = 1<<(63-dispBits) - 2
)

// At returns the pointer to disp in a rank's part, where a whole T must fit.
func At[T any](w *Window, rank int, disp int64) (Ptr[T], error) {
	_, err := layout.Flat[T]()
	if err == nil {
		err = w.checkRange(rank, disp, int64(unsafe.Sizeof(*new(T))))
	}
	if err == nil && rank > maxRank {
		err = fmt.Errorf("it is %w: a pointer holds ranks up to %d", ErrRange, maxRank)
	}
	if err != nil {
		return 0, w.fail("At", rank, err)
	}
	return Ptr[T](int64(rank+1)<<dispBits | disp), nil
}

// IsNil reports whether p points nowhere.
func (p Ptr[T]) IsNil() bool { return p == 0 }

// Rank returns the rank that p points to, or -1 for nil.
func (p Ptr[T]) Rank() int { return int(p>>dispBits) - 1 }

// Disp returns the displacement that p points to.
func (p Ptr[T]) Disp() int64 { return int64(p) & maxPart }

// String returns "nil", or the rank and displacement, as in "2:4096".
func (p Ptr[T]) String() string {
	if p.IsNil() {
		return "nil"
	}
	return fmt.Sprintf("%d:%d", p.Rank(), p.Disp())
}

// Get returns *p, by [Window.Get]. A nil p is [ErrRange].
func (p Ptr[T]) Get(ctx context.Context, w *Window) (T, error) {
	var v [1]T
	b, err := Bytes(v[:])
	if err == nil {
		err = w.Get(ctx, p.Rank(), p.Disp(), b)
	}
	return v[0], err
}

// Put sets *p, by [Window.Put].
func (p Ptr[T]) Put(ctx context.Context, w *Window, v T) error {
	b, err := Bytes([]T{v})
	if err != nil {
		return err
	}
	return w.Put(ctx, p.Rank(), p.Disp(), b)
}

// Field returns the pointer to the F that lies offset bytes into *p, as
// [unsafe.Offsetof] gives it. It is nil if p is, or if no F fits there.
func Field[F, T any](p Ptr[T], offset uintptr) Ptr[F] {
	outer, inner := unsafe.Sizeof(*new(T)), unsafe.Sizeof(*new(F))
	if p.IsNil() || offset > outer || inner > outer-offset || p.Disp()+int64(offset) > maxPart {
		return 0
	}
	return Ptr[F](p) + Ptr[F](offset)
}

// LoadPtr reads the pointer at link atomically. It waits as [Window.CompareAndSwap] does.
func LoadPtr[T any](ctx context.Context, w *Window, link Ptr[Ptr[T]]) (Ptr[T], error) {
	return CompareAndSwapPtr(ctx, w, link, 0, 0)
}

// SwapPtr is [Window.Swap] for the pointer at link.
func SwapPtr[T any](ctx context.Context, w *Window, link Ptr[Ptr[T]], new Ptr[T]) (old Ptr[T], err error) {
	word, err := w.Swap(ctx, link.Rank(), link.Disp(), int64(new))
	return Ptr[T](word), err
}

// CompareAndSwapPtr is [Window.CompareAndSwap] for the pointer at link.
func CompareAndSwapPtr[T any](ctx context.Context, w *Window, link Ptr[Ptr[T]], old, new Ptr[T]) (found Ptr[T], err error) {
	word, err := w.CompareAndSwap(ctx, link.Rank(), link.Disp(), int64(old), int64(new))
	return Ptr[T](word), err
}
