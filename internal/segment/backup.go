package segment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"

	"golang.org/x/sys/cpu"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Backup implements the public Segment.Backup. It copies the contents aside during a pause (pause.go), and
// then writes them (stream.go).
func (s *Segment) Backup(ctx context.Context, w io.Writer) error {
	if ctx == nil || w == nil {
		return fmt.Errorf("%w: the context or the writer is nil", fs.ErrInvalid)
	}
	if cpu.IsBigEndian { // where a segment can only be in memory
		return fmt.Errorf("%w: a backup is little-endian, and this processor is not", errors.ErrUnsupported)
	}
	a, err := s.copyAside(ctx)
	if err != nil {
		return err
	}
	defer a.close()
	return writeBackup(w, a.reader(), uint64(a.length), ctx.Err)
}

func (s *Segment) copyAside(ctx context.Context) (_ *aside, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var size shm.Size
	err = s.Do(func() error {
		size = s.Geometry.fixedEnd().Minus(0)
		for part := range s.Heap.Contents() {
			size += part.Size
		}
		s.RetainAgain() // the rest must run outside Do, which would keep this peer from pausing
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer s.Release()
	a, err := newAside(size + size/16) // the segment may be growing
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			a.close()
		}
	}()
	defer fault.Catch(&err)
	if !shm.Simulated { // a rehearsal takes the page faults, which cost far more than the copy. Its errors would recur in the pause
		_ = s.copyTo(a, ctx.Err)
	}
	return a, s.WhilePaused(ctx, func(renew func() error) error { return s.copyTo(a, renew) })
}

// copyTo replaces an aside's contents by the segment's. It calls step between pieces, and ends early if step fails.
func (s *Segment) copyTo(a *aside, step func() error) (err error) {
	a.empty()
	isWhole := shm.Speculate(func() { // peers that are not paused may punch pages out
		for piece := range pieces(contents(s.Geometry, s.Heap)) {
			err = step()
			if err == nil {
				err = a.add(s.Mem.Bytes(piece.At, piece.Size))
			}
			if err != nil {
				return
			}
		}
	})
	if isWhole {
		return err
	}
	if err := step(); err != nil {
		return err
	}
	return fmt.Errorf("%w: a page of the segment or of its copy has no storage", fault.ErrNoSpace)
}

// contents yields what a backup holds: the parts before the heap, and the heap's contents.
func contents(g Geometry, h *heap.Heap) iter.Seq[sys.Extent] {
	return func(yield func(sys.Extent) bool) {
		if yield(sys.Between(0, g.fixedEnd())) {
			h.Contents()(yield)
		}
	}
}

// pieces cuts extents into pieces that take little time to copy.
func pieces(extents iter.Seq[sys.Extent]) iter.Seq[sys.Extent] {
	const most = 1<<20*shm.Normal + 2*heap.PageSize*shm.Tiny
	return func(yield func(sys.Extent) bool) {
		for e := range extents {
			for at := e.At; at < e.End(); at += most {
				if !yield(sys.Between(at, min(at+most, e.End()))) {
					return
				}
			}
		}
	}
}
