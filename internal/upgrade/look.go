package upgrade

// For commands that only read. They change no byte of a file that awaits its upgrade, and take no
// lock that would keep a process of format 1 from attaching.

import (
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Look is Open, except that it upgrades a copy in this process's memory, and attaches to the copy.
func Look(name string, c segment.Config) (s *segment.Segment, isCopy bool, err error) {
	s, err = segment.Open(name, c)
	if !mayAwaitUpgrade(err) {
		return s, false, err
	}
	file, err := openFile(name)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	private, err := sys.CreateAnonymous()
	if err != nil {
		return nil, false, err
	}
	err = inTurn(file, func(h header) error {
		isCopy = true
		return copyUpgraded(private, file, h)
	})
	if err == nil && isCopy {
		s, err = segment.Load(name, private, c)
		return s, true, err
	}
	_ = private.Close()
	if err == nil {
		s, err = segment.Open(name, c)
	}
	return s, false, err
}

// copyUpgraded makes an empty file hold what another file will hold after its upgrade.
func copyUpgraded(to, from *sys.File, h header) error {
	switch h.stage().version() {
	case oldVersion:
		return withOld(from, h, func(f *oldFile) error { return f.buildIn(to) })
	case copying:
		im, final, err := readPlan(from, h.stage())
		if err != nil {
			return err
		}
		return copySegment(to, from, im.At, final)
	}
	if err := h.final().verify(from, 0); err != nil {
		return err
	}
	return copySegment(to, from, 0, h.final())
}

// buildIn builds the image in another file. It fails if a process is attached before or afterwards, or joins in between.
func (f *oldFile) buildIn(file *sys.File) error {
	joins := shm.At[shm.Counter](f.mem, serialAt)
	joinsBefore := joins.Load()
	isDisturbed := func() bool {
		_, isLocked, err := f.file.FindLock(peerBytes)
		return isLocked || err != nil || joins.Load() != joinsBefore
	}
	if isDisturbed() {
		return f.errAttached()
	}
	if err := f.findData(); err != nil {
		return err
	}
	err := guarded(func() error {
		_, err := f.buildImage(file, func(size shm.Size) (shm.Offset, error) {
			if err := file.Truncate(0); err != nil {
				return 0, err
			}
			return 0, setLength(file, shm.Offset(size))
		})
		return err
	})
	if isDisturbed() {
		return f.errAttached()
	}
	return err
}

// copySegment copies the segment of today's format that lies at an offset, and gives it its final stage.
func copySegment(to, from *sys.File, at shm.Offset, final header) error {
	const piece = 1 << 20
	data, err := from.Data(sys.Extent{At: at, Size: final.size()})
	if err != nil {
		return err
	}
	if err := setLength(to, shm.Offset(final.size())); err != nil {
		return err
	}
	part := to.Part(0)
	return withMapping(to, sys.Extent{Size: final.size()}, func(mem shm.Memory) error {
		for _, e := range data {
			for next := e.At; next < e.End(); next += piece {
				n := min(piece, e.End().Minus(next))
				if err := part.Commit(next-at, n); err != nil {
					return errNoRoom(total(data), err)
				}
				if _, err := from.ReadAt(mem.Bytes(next-at, n), next); err != nil {
					return err
				}
			}
		}
		setStage(mem, final.stage())
		return nil
	})
}

// Summary is what can be told of a segment without attaching to it.
type Summary struct {
	Size, Committed, Used int64
	Attached              []Process
}

// Summarize describes a segment whose upgrade has yet to begin, though processes may be attached, and
// makes no copy. It fails with fault.ErrBusy while an upgrade runs. For any other file it returns nil.
func Summarize(name string) (summary *Summary, err error) {
	file, err := openFile(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	h, err := readHeader(file, 0)
	if err != nil || !h.awaitsUpgrade() {
		return nil, err
	}
	if _, isTaken, _ := file.FindLock(turnBytes); isTaken {
		return nil, fmt.Errorf("%w: another process is upgrading or copying it", fault.ErrBusy)
	}
	if h.stage().version() != oldVersion {
		return nil, nil
	}
	err = guarded(func() error {
		return withOld(file, h, func(f *oldFile) (err error) {
			summary, err = f.summarize()
			return err
		})
	})
	return summary, err
}

func (f *oldFile) summarize() (*Summary, error) {
	if err := f.findData(); err != nil {
		return nil, err
	}
	_, committed, err := f.file.Size()
	s := &Summary{Size: int64(f.mem.Size()), Committed: committed, Attached: f.processes()}
	for b := range f.blocks {
		s.Used += int64(b.Size)
	}
	return s, err
}
