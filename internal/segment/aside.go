package segment

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// aside is the temporary copy that holds a backup's contents from the pause until they are written. Its file has no
// name, so a death leaves nothing behind.
type aside struct {
	file  *sys.File // nil on a system where Casement has no files: the parts are then on Go's heap
	parts [][]byte  // each is a mapping
	size  shm.Size  // of all the parts

	length shm.Size // of the contents
	next   int      // the first part that holds no contents
	room   []byte   // the unused rest of the part before next
}

// asideUnit is a multiple of every page size.
const asideUnit = 64 << 10

// newAside finds room for size bytes. It prefers memory, unless the copy would take over half of the memory
// that is left to the segment.
func newAside(size shm.Size) (*aside, error) {
	if sys.CheckPlatform() != nil {
		a := new(aside)
		return a, a.grow(size)
	}
	dir := os.TempDir()
	inDir := func() (*sys.File, error) { return sys.CreateUnnamed(dir) }
	var inMemoryErr, inDirErr error
	for _, place := range []struct {
		create func() (*sys.File, error)
		spare  shm.Size
		err    *error
	}{{sys.CreateAnonymous, size, &inMemoryErr}, {inDir, 0, &inDirErr}, {sys.CreateAnonymous, 0, &inMemoryErr}} {
		a, err := asideIn(place.create, size, place.spare)
		if err == nil {
			return a, nil
		}
		*place.err = err
	}
	return nil, fmt.Errorf("the copy that a backup makes needs %d MiB for a while; set TMPDIR to a directory with room. In memory: %w. In %s: %w",
		size>>20+1, inMemoryErr, dir, inDirErr)
}

// asideIn makes an aside in a new file, if at least spare bytes then stay free.
func asideIn(create func() (*sys.File, error), size, spare shm.Size) (*aside, error) {
	file, err := create()
	if err != nil {
		return nil, err
	}
	a := &aside{file: file}
	if spare > 0 && !shm.Simulated && file.FreeStorage(true) < size+spare {
		err = errors.New("too little would be left")
	} else {
		err = a.grow(size)
	}
	if err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func (a *aside) grow(by shm.Size) error {
	at, by := shm.Offset(a.size), shm.Align(by, asideUnit)
	if a.file == nil {
		a.parts, a.size = append(a.parts, make([]byte, by)), a.size+by
		return nil
	}
	if err := a.file.Truncate(int64(a.size + by)); err != nil {
		return err
	}
	if err := a.file.Commit(at, by); err != nil {
		return err
	}
	mem, err := a.file.MapRange(0, at, by)
	if err == nil {
		a.parts, a.size = append(a.parts, mem.All()), a.size+by
	}
	return err
}

// empty drops the contents, and keeps their room.
func (a *aside) empty() { a.length, a.next, a.room = 0, 0, nil }

// add appends shared memory to the contents.
func (a *aside) add(b []byte) error {
	const growth = 4 << 20 // little enough to be quick, since peers may be waiting
	for len(b) > 0 {
		if len(a.room) == 0 && a.next == len(a.parts) {
			if err := a.grow(growth); err != nil {
				return fmt.Errorf("the segment has grown, and the copy that a backup makes cannot: %w", err)
			}
		}
		if len(a.room) == 0 {
			a.room, a.next = a.parts[a.next], a.next+1
		}
		n := min(len(a.room), len(b))
		shm.Copy(a.room[:n], b[:n])
		a.length, a.room, b = a.length+shm.Size(n), a.room[n:], b[n:]
	}
	return nil
}

// reader returns a reader whose first bytes are the contents.
func (a *aside) reader() io.Reader {
	readers := make([]io.Reader, len(a.parts))
	for i, part := range a.parts {
		readers[i] = bytes.NewReader(part)
	}
	return io.MultiReader(readers...)
}

func (a *aside) close() {
	if a.file == nil {
		return
	}
	for _, part := range a.parts {
		_ = sys.Unmap(shm.MemoryOf(part))
	}
	_ = a.file.Close()
}
