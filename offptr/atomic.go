package offptr

import "github.com/casement/casement/internal/shm"

// Atomic is a link that processes may change at the same time: a Ptr and a mark,
// in one word. The zero value is nil and unmarked. All its methods are
// sequentially consistent.
type Atomic[T any] struct {
	_    [0]*T
	word shm.Word[link]
}

type link uint64

const mark link = 1 << 63

func (p Ptr[T]) link(marked bool) link {
	if marked {
		return link(p.off) | mark
	}
	return link(p.off)
}

// Load returns the pointer, marked or not.
func (a *Atomic[T]) Load() Ptr[T] {
	p, _ := a.LoadMarked()
	return p
}

// LoadMarked returns the pointer and the mark.
func (a *Atomic[T]) LoadMarked() (p Ptr[T], marked bool) {
	v := a.word.Load()
	shm.RaceAcquire(shm.Offset(v &^ mark))
	return Ptr[T]{off: uint64(v &^ mark)}, v&mark != 0
}

// Store sets the pointer and clears the mark.
func (a *Atomic[T]) Store(p Ptr[T]) { a.StoreMarked(p, false) }

// StoreMarked sets the pointer and the mark.
func (a *Atomic[T]) StoreMarked(p Ptr[T], marked bool) {
	shm.RaceRelease(shm.Offset(p.off))
	a.word.Store(p.link(marked))
}

// CompareAndSwap sets the pointer to new if it is old and unmarked.
func (a *Atomic[T]) CompareAndSwap(old, new Ptr[T]) bool {
	return a.CompareAndSwapMarked(old, false, new, false)
}

// CompareAndSwapMarked sets the pointer and the mark if both are as expected.
func (a *Atomic[T]) CompareAndSwapMarked(old Ptr[T], oldMarked bool, new Ptr[T], newMarked bool) bool {
	shm.RaceRelease(shm.Offset(new.off))
	swapped := a.word.CompareAndSwap(old.link(oldMarked), new.link(newMarked))
	shm.RaceAcquire(shm.Offset(old.off))
	return swapped
}
