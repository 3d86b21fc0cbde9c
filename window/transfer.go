package window

import (
	"context"
	"fmt"
	"iter"
	"math/bits"
	"runtime"

	"github.com/casement/casement/window/internal/agent"
	"github.com/casement/casement/window/internal/rma"
)

// Put copies src to disp in a rank's part. src may be reused at once; the copy is
// complete after a flush, an unlock or a collective call. It waits only when much
// is on its way to another process already. A death in the middle of it may leave
// a part of src written.
func (w *Window) Put(ctx context.Context, rank int, disp int64, src []byte) error {
	if part, ok := w.region.Index(rank); ok && len(src) == 8 && w.region.Watched(part).Load() == 0 {
		if dst := w.region.Bytes8(part, disp); dst != nil {
			*dst = [8]byte(src)
			rma.KeepOrder()
			runtime.KeepAlive(w)
			return nil
		}
	}
	return w.putSlow(ctx, rank, disp, src)
}

func (w *Window) putSlow(ctx context.Context, rank int, disp int64, src []byte) error {
	mem, part, ok := w.mapped(rank)
	if !ok || !rma.Fits(int64(len(mem)), disp, int64(len(src))) {
		return w.fail("Put", rank, w.putRemote(ctx, rank, disp, src))
	}
	rma.Copy(mem[disp:][:len(src)], src)
	w.region.NotifyChange(part)
	runtime.KeepAlive(w)
	return nil
}

func (w *Window) putRemote(ctx context.Context, rank int, disp int64, src []byte) error {
	if err := w.checkRange(rank, disp, int64(len(src))); err != nil {
		return err
	}
	puts := w.g.job.Client.Puts(w.target(rank))
	if err := puts.Add(ctx, disp, src); err != nil {
		return err
	}
	return puts.Send(ctx)
}

// Get fills dst from disp in a rank's part. It is complete when it returns, and
// sees this rank's earlier puts. It waits for a round trip if another process
// serves the part.
func (w *Window) Get(ctx context.Context, rank int, disp int64, dst []byte) error {
	if part, ok := w.region.Index(rank); ok && len(dst) == 8 {
		if src := w.region.Bytes8(part, disp); src != nil {
			*(*[8]byte)(dst) = *src
			rma.KeepOrder()
			if w.live() {
				return nil
			}
		}
	}
	return w.getSlow(ctx, rank, disp, dst)
}

func (w *Window) getSlow(ctx context.Context, rank int, disp int64, dst []byte) error {
	if mem, _, ok := w.mapped(rank); ok && rma.Fits(int64(len(mem)), disp, int64(len(dst))) {
		rma.Copy(dst, mem[disp:][:len(dst)])
		if w.live() {
			return nil
		}
	}
	return w.fail("Get", rank, w.getRemote(ctx, rank, disp, dst))
}

func (w *Window) getRemote(ctx context.Context, rank int, disp int64, dst []byte) error {
	if err := w.checkRange(rank, disp, int64(len(dst))); err != nil {
		return err
	}
	return w.g.job.Client.Get(ctx, w.target(rank), disp, dst)
}

func (w *Window) checkRange(rank int, disp, n int64) error {
	if err := w.check(rank); err != nil {
		return err
	}
	return rma.Check(w.Size(rank), disp, n)
}

// Block pairs local memory with a displacement in a rank's part.
type Block struct {
	Disp int64
	Data []byte
}

// PutVector is [Window.Put] for each block in order, in as few messages as they fit in. If
// any block is out of range, nothing is written.
func (w *Window) PutVector(ctx context.Context, rank int, blocks []Block) error {
	return w.fail("PutVector", rank, w.putPieces(ctx, rank, vector(blocks), w.checkVector(rank, blocks)))
}

// GetVector is [Window.Get] for each block, in as few messages as they fit in.
func (w *Window) GetVector(ctx context.Context, rank int, blocks []Block) error {
	return w.fail("GetVector", rank, w.getPieces(ctx, rank, vector(blocks), w.checkVector(rank, blocks)))
}

// pieces yields displacements, each with the local memory that goes there.
type pieces = iter.Seq2[int64, []byte]

func vector(blocks []Block) pieces {
	return func(yield func(int64, []byte) bool) {
		for _, b := range blocks {
			if !yield(b.Disp, b.Data) {
				return
			}
		}
	}
}

func (w *Window) checkVector(rank int, blocks []Block) error {
	if err := w.check(rank); err != nil {
		return err
	}
	for i, b := range blocks {
		if err := rma.Check(w.Size(rank), b.Disp, int64(len(b.Data))); err != nil {
			return fmt.Errorf("block %d: %w", i, err)
		}
	}
	return nil
}

// Stride is one dimension of a patch: Count items, which lie Local bytes apart in the
// caller's memory, and Remote bytes apart in the window.
type Stride struct {
	Count         int
	Local, Remote int64
}

// PutStrided is [Window.Put] for a patch of an array. The patch is made of runs of
// length bytes; the first comes from the start of src and goes to disp. strides
// repeat it, the innermost dimension first. If any of the patch is out of range,
// in src or in the part, nothing is written.
func (w *Window) PutStrided(ctx context.Context, rank int, disp int64, src []byte, length int, strides ...Stride) error {
	p := patch{disp, src, length, strides}
	return w.fail("PutStrided", rank, w.putPieces(ctx, rank, p.runs, w.checkPatch(rank, p)))
}

// GetStrided is the reverse of [Window.PutStrided].
func (w *Window) GetStrided(ctx context.Context, rank int, disp int64, dst []byte, length int, strides ...Stride) error {
	p := patch{disp, dst, length, strides}
	return w.fail("GetStrided", rank, w.getPieces(ctx, rank, p.runs, w.checkPatch(rank, p)))
}

type patch struct {
	disp    int64
	local   []byte
	length  int
	strides []Stride
}

func (p patch) empty() bool {
	for _, s := range p.strides {
		if s.Count == 0 {
			return true
		}
	}
	return p.length == 0
}

func (p patch) runs(yield func(int64, []byte) bool) {
	if !p.empty() {
		p.walk(len(p.strides), p.disp, 0, yield)
	}
}

func (p patch) walk(dimensions int, remote, local int64, yield func(int64, []byte) bool) bool {
	if dimensions == 0 {
		return yield(remote, p.local[local:][:p.length])
	}
	s := p.strides[dimensions-1]
	for i := range int64(s.Count) {
		if !p.walk(dimensions-1, remote+i*s.Remote, local+i*s.Local, yield) {
			return false
		}
	}
	return true
}

func (w *Window) checkPatch(rank int, p patch) error {
	if p.length < 0 {
		return fmt.Errorf("a length of %d is %w", p.length, ErrRange)
	}
	local, remote := int64(p.length), int64(p.length)
	for _, s := range p.strides {
		if s.Count < 0 || s.Local < 0 || s.Remote < 0 {
			return fmt.Errorf("the stride %+v is %w", s, ErrRange)
		}
		local, remote = extend(local, s.Count, s.Local), extend(remote, s.Count, s.Remote)
	}
	if p.empty() {
		local, remote = 0, 0
	}
	if local > int64(len(p.local)) {
		return fmt.Errorf("the patch is %w: it spans %d bytes of a buffer of %d", ErrRange, local, len(p.local))
	}
	return w.checkRange(rank, p.disp, remote)
}

// extend returns the span of count items, or more than any part has on overflow.
func extend(span int64, count int, stride int64) int64 {
	high, low := bits.Mul64(uint64(max(count-1, 0)), uint64(stride))
	if high != 0 || low > maxPart || span > maxPart {
		return maxPart + 1
	}
	return span + int64(low)
}

// putPieces puts pieces, unless checking them has failed.
func (w *Window) putPieces(ctx context.Context, rank int, all pieces, failure error) error {
	if failure != nil {
		return failure
	}
	if mem, part, ok := w.mapped(rank); ok {
		for disp, src := range all {
			rma.Copy(mem[disp:][:len(src)], src)
		}
		w.region.NotifyChange(part)
		return w.err()
	}
	if err := w.err(); err != nil {
		return err
	}
	return sendPieces(ctx, w.g.job.Client.Puts(w.target(rank)), all)
}

func sendPieces(ctx context.Context, puts agent.Puts, all pieces) error {
	for disp, src := range all {
		if err := puts.Add(ctx, disp, src); err != nil {
			return err
		}
	}
	return puts.Send(ctx)
}

// getPieces gets pieces, unless checking them has failed.
func (w *Window) getPieces(ctx context.Context, rank int, all pieces, failure error) error {
	if failure != nil {
		return failure
	}
	if mem, _, ok := w.mapped(rank); ok {
		for disp, dst := range all {
			rma.Copy(dst, mem[disp:][:len(dst)])
		}
		return w.err()
	}
	if err := w.err(); err != nil {
		return err
	}
	return w.g.job.Client.GetPieces(ctx, w.target(rank), all)
}
