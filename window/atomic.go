package window

import (
	"context"

	"github.com/casement/casement/window/internal/rma"
)

// FetchAdd adds delta to the int64 at disp in a rank's part, and returns what it was.
//
// Like Swap and CompareAndSwap, it is atomic against every other atomic operation
// on that word, from any node, and against package sync/atomic. It is complete
// when it returns, and comes after this rank's earlier puts to the same part. disp
// and the address of the part must be multiples of 8. It waits for a round trip if
// another process serves the part; if ctx ends meanwhile, it may yet take effect.
func (w *Window) FetchAdd(ctx context.Context, rank int, disp, delta int64) (old int64, err error) {
	return w.atomic(ctx, rma.FetchAdd, rank, disp, delta, 0)
}

// Swap stores new in the int64 at disp in a rank's part, and returns what it was. It waits
// as [Window.FetchAdd] does.
func (w *Window) Swap(ctx context.Context, rank int, disp, new int64) (old int64, err error) {
	return w.atomic(ctx, rma.Swap, rank, disp, new, 0)
}

// CompareAndSwap stores new in the int64 at disp in a rank's part if that int64 equals old.
// It returns what it found there, which is old exactly if it swapped.
func (w *Window) CompareAndSwap(ctx context.Context, rank int, disp, old, new int64) (found int64, err error) {
	return w.atomic(ctx, rma.CompareAndSwap, rank, disp, new, old)
}

var atomicNames = [...]string{rma.FetchAdd: "FetchAdd", rma.Swap: "Swap", rma.CompareAndSwap: "CompareAndSwap"}

func (w *Window) atomic(ctx context.Context, op rma.Atomic, rank int, disp, operand, expected int64) (int64, error) {
	if part, ok := w.region.Index(rank); ok && disp&(rma.WordSize-1) == 0 {
		if word := rma.Aligned(w.region.Bytes8(part, disp)); word != nil {
			found := op.Apply(word, operand, expected)
			if w.region.Watched(part).Load() != 0 {
				w.region.NotifyChange(int(part))
			}
			if w.live() {
				return found, nil
			}
		}
	}
	found, err := w.atomicSlow(ctx, op, rank, disp, operand, expected)
	return found, w.fail(atomicNames[op], rank, err)
}

func (w *Window) atomicSlow(ctx context.Context, op rma.Atomic, rank int, disp, operand, expected int64) (int64, error) {
	mem, part, ok := w.mapped(rank)
	if err := w.checkWords(rank, disp, rma.WordSize); err != nil {
		return 0, err
	}
	if !ok {
		return w.g.job.Client.Atomic(ctx, w.target(rank), op, disp, operand, expected)
	}
	words, err := rma.Words(mem, disp, rma.WordSize)
	if err != nil {
		return 0, err
	}
	found := op.Apply(&words[0], operand, expected)
	w.region.NotifyChange(part)
	return found, w.err()
}

func (w *Window) checkWords(rank int, disp, n int64) error {
	if err := w.check(rank); err != nil {
		return err
	}
	return rma.CheckWords(w.Size(rank), disp, n)
}
