package upgrade

// The steps from one stage to the next. doc.go has the argument.

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// replace upgrades a file whose turn is ours, from whatever stage it has reached.
func replace(file *sys.File, h header) (err error) {
	for err == nil && h.awaitsUpgrade() {
		switch h.stage().version() {
		case oldVersion:
			err = withOld(file, h, (*oldFile).begin)
		case copying:
			err = copyDown(file, h.stage())
		case copied:
			err = cutOff(file, h.final())
		}
		if err == nil {
			h, err = readHeader(file, 0)
		}
	}
	return err
}

// begin leads from format 1 to the stage "copying", or leaves the file as it was.
func (f *oldFile) begin() error {
	isAlone, err := f.file.TryLock(peerBytes)
	if err != nil {
		return fmt.Errorf("locking the file: %w", err)
	}
	if !isAlone {
		return f.errAttached()
	}
	defer func() { _ = f.file.Unlock(peerBytes) }()
	if err := f.findData(); err != nil {
		return err
	}
	var next stage
	err = guarded(func() (err error) {
		next, err = f.prepare()
		return err
	})
	if err != nil {
		return errors.Join(err, f.discardImage())
	}
	f.fence(f.mem)
	setStage(f.mem, next)
	return nil
}

// discardImage cuts off whatever follows the old segment.
func (f *oldFile) discardImage() error {
	length, _, err := f.file.Size()
	if err != nil || shm.Size(length) == f.mem.Size() {
		return err
	}
	return f.file.Truncate(int64(f.mem.Size()))
}

// prepare does all that can fail, and changes no byte of the old segment.
func (f *oldFile) prepare() (stage, error) {
	im, err := f.buildImage(f.file, func(size shm.Size) (shm.Offset, error) {
		at := alignFor(f.file, shm.Offset(size)) // so the image does not overlap the place to which it will be copied
		if err := f.discardImage(); err != nil {
			return 0, err
		}
		return at, setLength(f.file, at.Plus(size))
	})
	if err != nil {
		return 0, err
	}
	// The image's zeros must replace the old descriptors, even where the file system cannot punch holes.
	im.backed = merged(append(im.backed, f.bookkeeping()...))
	next, err := f.secure(im)
	if err != nil {
		f.punchUnbacked()
	}
	if errors.Is(err, fault.ErrNoSpace) {
		err = errNoRoom(total(im.backed)+f.unbackedAmong(im.backed), err)
	}
	return next, err
}

// secure fences the image, and gives storage to it, to its plan and to the place to which it will be copied.
func (f *oldFile) secure(im image) (stage, error) {
	if err := commitAll(f.file.Part(im.At), im.backed); err != nil {
		return 0, err
	}
	err := withMapping(f.file, im.Extent, func(mem shm.Memory) error {
		f.fence(mem)
		return nil
	})
	if err != nil {
		return 0, err
	}
	next, err := writePlan(f.file, im)
	if err != nil {
		return 0, err
	}
	if err := commitAll(f.file.Part(0), im.backed); err != nil {
		return 0, err
	}
	return next, f.file.Sync()
}

func commitAll(file *sys.File, extents []sys.Extent) error {
	for _, e := range extents {
		if err := file.Commit(e.At, e.Size); err != nil {
			return err
		}
	}
	return nil
}

// punchUnbacked gives back the storage that secure may have added to the old segment.
func (f *oldFile) punchUnbacked() {
	for _, e := range f.unbacked() {
		_ = f.file.Punch(e.At, e.Size) // or else it stays, which harms nothing
	}
}

// unbackedAmong returns how many bytes of some extents, which lie apart, have no storage in the old segment.
func (f *oldFile) unbackedAmong(extents []sys.Extent) shm.Size {
	unbacked := f.unbacked()
	return total(extents) + total(unbacked) - total(merged(append(unbacked, extents...)))
}

// copyDown leads from the stage "copying" to "copied". It can be repeated.
func copyDown(file *sys.File, s stage) error {
	im, h, err := readPlan(file, s)
	if err != nil {
		return err
	}
	if err := file.Sync(); err != nil { // the stage must reach the disk before the old segment begins to go
		return err
	}
	punchBetween(file, im)
	// The front has its storage, unless the file is a sparse copy. A full xfs refuses even to commit
	// what a file has already, so a refusal counts only if the copy then faults.
	refusal := commitAll(file, im.backed)
	// The image is read, not mapped, so this needs no more address space than attaching does.
	return withMapping(file, sys.Extent{Size: im.Size}, func(mem shm.Memory) error {
		for _, e := range im.backed {
			from := max(e.At, versionAt+shm.WordSize) // the magic number is the same
			if !readAll(file, mem.Bytes(from, e.End().Minus(from)), im.At+from) {
				return fmt.Errorf("finishing its upgrade, which the next opening tries again: %w", cmp.Or(refusal, errFault))
			}
		}
		if err := file.Sync(); err != nil {
			return err
		}
		setStage(mem, stageOf(copied, h.stage().argument()))
		return nil
	})
}

// punchBetween gives back the storage at the front that the image does not need.
func punchBetween(file *sys.File, im image) {
	for i, e := range im.backed {
		next := shm.Offset(im.Size)
		if i+1 < len(im.backed) {
			next = im.backed[i+1].At
		}
		if e.End() < next {
			_ = file.Punch(e.End(), next.Minus(e.End())) // or else it stays, which harms nothing
		}
	}
}

// readAll fills a mapped place with the bytes at an offset. It reports false if either end faults.
func readAll(file *sys.File, to []byte, at shm.Offset) bool {
	const piece = 1<<20*shm.Normal + 16<<10*shm.Tiny // each is a step, at which the scheduler may kill
	for len(to) > 0 {
		n, err := file.ReadAt(to[:min(len(to), piece)], at)
		if err != nil || n == 0 {
			return false
		}
		to, at = to[n:], at+shm.Offset(n)
	}
	return true
}

// cutOff leads from the stage "copied" to today's format, whose header is final. It can be repeated.
// The header comes last, since nobody would look for an image after that.
func cutOff(file *sys.File, final header) error {
	if err := final.verify(file, 0); err != nil {
		return err
	}
	if err := file.Sync(); err != nil { // the stage must reach the disk before the image goes
		return err
	}
	if err := file.Truncate(int64(final.size())); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return withMapping(file, sys.Extent{Size: final.size()}, func(mem shm.Memory) error {
		setStage(mem, final.stage())
		return nil
	})
}
