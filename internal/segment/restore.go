package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Restore builds a segment from a backup, and only then gives it its name. The peers in the backup are dead,
// and have yet to be reaped.
func Restore(name string, size int64, from io.Reader, c Config) (*Segment, error) {
	var invalid error
	if size != 0 {
		invalid = ValidSize(size)
	}
	if from == nil {
		invalid = fmt.Errorf("%w: the reader is nil", fs.ErrInvalid)
	}
	return createNamed(name, c, invalid, func(file *sys.File, c Config) (*Segment, error) {
		if err := restoreFile(file, uint64(size), from, c.Mode); err != nil {
			_ = file.Close()
			return nil, err
		}
		return Load(name, file, c)
	})
}

// restoreFile fills an empty file with a backup's segment. size is the new ceiling, or zero to keep the backup's.
func restoreFile(file *sys.File, size uint64, from io.Reader, mode fs.FileMode) (err error) {
	r, err := newBackupReader(from)
	if err != nil {
		return err
	}
	start := make([]byte, headerSize)
	if err := r.fill(start); err != nil {
		return err
	}
	old, err := parseHeader(start)
	if err != nil {
		return fmt.Errorf("the segment in the backup: %w", err)
	}
	h, err := old.withCeiling(cmp.Or(size, old.Size))
	if err != nil {
		return err
	}
	if err := errors.Join(file.Chmod(mode), file.Truncate(int64(h.Size))); err != nil {
		return err
	}
	mem, err := file.Map(0, shm.Size(h.Size))
	if err != nil {
		return fmt.Errorf("mapping %d bytes: %w", h.Size, err)
	}
	defer func() { _ = sys.Unmap(mem) }()
	defer fault.Catch(&err)
	if err := fillSegment(file, mem, h, old.Heap.PageCount, r); err != nil {
		return err
	}
	return file.Sync() // or a power failure could leave the name without the contents
}

// fillSegment writes h and the rest of a backup's contents to a mapped file. pages is the length of the backup's heap.
func fillSegment(file *sys.File, mem shm.Memory, h header, pages heap.Page, r *backupReader) error {
	g, root := h.geometry(), shm.At[root](mem, 0)
	if err := commitFixed(file, g); err != nil {
		return err
	}
	shm.Copy(mem.Bytes(0, headerSize), h.encode())
	if err := r.fill(mem.Bytes(headerSize, g.fixedEnd().Minus(headerSize))); err != nil {
		return err
	}
	restored := heap.Attach(mem, &root.heap, g.Heap, g.fixedEnd().Minus(0), file, nil)
	restored.RequireWithin(pages)
	for piece := range pieces(restored.Contents()) {
		if err := file.Commit(piece.At, piece.Size); err != nil {
			return fmt.Errorf("restoring %d MiB: %w", r.header.Length>>20+1, err)
		}
		if err := r.fill(mem.Bytes(piece.At, piece.Size)); err != nil {
			return err
		}
	}
	if err := r.finish(); err != nil {
		return err
	}
	requestIn(mem).Store(0)
	u := shm.At[usage](mem, usageAt)
	u.state.Store(inUse) // now, since the first joiner does not sync a file that has no name
	u.boot.Store(sys.Boot())
	peer.Restore(&root.peers, shm.Array[peer.Slot](mem, g.SlotsAt, g.Slots), file.LockScope())
	return restored.FinishRestore()
}
