package window

import (
	"cmp"
	"context"
	"fmt"

	"github.com/casement/casement/window/internal/rma"
)

// Op is how [Accumulate] and [AllReduce] combine two numbers.
type Op int

// The ways to combine. Min and Max treat NaN and signed zeros as Go's min and max do.
const (
	Sum Op = iota
	Min
	Max
)

// These fail to compile unless package rma numbers the operations alike.
var _, _, _ [0]struct{} = [Sum - Op(rma.Sum)]struct{}{}, [Min - Op(rma.Min)]struct{}{}, [Max - Op(rma.Max)]struct{}{}

// Accumulate combines src into the numbers at disp in a rank's part. Each number
// is changed atomically, as by [Window.FetchAdd], but not all of them at once. It
// waits and completes as [Window.Put] does.
func Accumulate[T int64 | float64](ctx context.Context, w *Window, rank int, disp int64, src []T, op Op) error {
	how, words := reductionOf[T](op), bytesOf(src)
	err := cmp.Or(how.Check(), w.checkWords(rank, disp, int64(len(words))))
	if err == nil {
		err = w.accumulate(ctx, how, rank, func(yield func(int64, []byte) bool) { yield(disp, words) })
	}
	return w.fail("Accumulate", rank, err)
}

// AccumulateStrided is [Accumulate] of scale times src, for a patch of the shape that
// [Window.PutStrided] takes. length and strides count bytes, as there, and must be multiples
// of 8. If any of the patch is out of range or misaligned, nothing is changed.
func AccumulateStrided[T int64 | float64](
	ctx context.Context, w *Window, rank int, disp int64, src []T, scale T, op Op, length int, strides ...Stride,
) error {
	how, p := reductionOf[T](op), patch{disp, bytesOf(src), length, strides}
	err := cmp.Or(how.Check(), w.checkPatch(rank, p), p.checkWords())
	if err == nil {
		err = w.accumulate(ctx, how, rank, scaled(p.runs, scale))
	}
	return w.fail("AccumulateStrided", rank, err)
}

func (p patch) checkWords() error {
	if (p.disp|int64(p.length))%rma.WordSize != 0 {
		return fmt.Errorf("runs of %d bytes from displacement %d are %w: words lie at multiples of 8", p.length, p.disp, ErrMisaligned)
	}
	for _, s := range p.strides {
		if (s.Local|s.Remote)%rma.WordSize != 0 {
			return fmt.Errorf("the stride %+v is %w: words lie at multiples of 8", s, ErrMisaligned)
		}
	}
	return nil
}

// scaled multiplies pieces that are made of Ts. What it yields is valid until the next
// yield.
func scaled[T int64 | float64](all pieces, scale T) pieces {
	const most = 4096 // numbers at a time
	if scale == 1 {
		return all
	}
	return func(yield func(int64, []byte) bool) {
		var products []T
		for disp, words := range all {
			for rest := rma.Numbers[T](words); len(rest) > 0; rest = rest[len(products):] {
				products = products[:0]
				for _, n := range rest[:min(len(rest), most)] {
					products = append(products, scale*n)
				}
				if !yield(disp, bytesOf(products)) {
					return
				}
				disp += rma.WordSize * int64(len(products))
			}
		}
	}
}

// accumulate combines pieces that have been checked.
func (w *Window) accumulate(ctx context.Context, how rma.Reduction, rank int, all pieces) error {
	if mem, part, ok := w.mapped(rank); ok {
		defer w.region.NotifyChange(part)
		for disp, src := range all {
			if err := how.Accumulate(mem, disp, src); err != nil {
				return err
			}
		}
		return w.err()
	}
	if err := w.err(); err != nil {
		return err
	}
	client, target := w.g.job.Client, w.target(rank)
	err := sendPieces(ctx, client.Accumulates(target, how), all)
	if err == nil && w.maybeUnaligned { // only the server knows whether the words are aligned
		err = client.Flush(ctx, target.Server)
	}
	return err
}
