package segment

import (
	"fmt"
	"io"
	"os"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// RestoreScratch is Restore into a file that has no name, so that a backup of about this size can be checked.
// It maps the segment anywhere, whatever its placement. The name is only for errors.
func RestoreScratch(name string, from io.Reader, size shm.Size, c Config) (s *Segment, err error) {
	file, err := createScratch(size)
	if err != nil {
		return nil, err
	}
	defer closeOnError(file, &err)
	if err := restoreFile(file, 0, from, 0o600); err != nil {
		return nil, err
	}
	h, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	mem, err := file.Map(0, shm.Size(h.Size))
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", h.Size, err)
	}
	return join(name, file, mem, h, c, func(s *Segment, inherited uint64) error {
		s.Heap.ReleaseDead(inherited)
		return nil
	})
}

// createScratch makes a file in memory, unless its contents would take over half of what is left and os.TempDir has room.
func createScratch(size shm.Size) (*sys.File, error) {
	inMemory, err := sys.CreateAnonymous()
	if err != nil || inMemory.FreeStorage(true) >= 2*size {
		return inMemory, err
	}
	unused, chosen := inMemory, inMemory
	inDir, err := sys.CreateUnnamed(os.TempDir())
	switch {
	case err != nil:
		return inMemory, nil //nolint:nilerr // memory may yet have room
	case inDir.FreeStorage(true) >= size:
		chosen = inDir
	default:
		unused = inDir
	}
	_ = unused.Close()
	return chosen, nil
}
