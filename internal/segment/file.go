package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Config says how to create or open a segment.
type Config struct {
	Placement Placement
	Mode      fs.FileMode
	HasMode   bool
	// Program is the name by which other peers see this peer. The default is the executable's name.
	Program string
	// Logger is nil for slog.Default.
	Logger *slog.Logger

	activity *activity // of a segment in memory
}

func (c Config) program() string {
	if c.Program == "" && len(os.Args) > 0 {
		return filepath.Base(os.Args[0])
	}
	return c.Program
}

func (c Config) valid() error {
	if c.Placement > RequireSymmetric {
		return fmt.Errorf("%w: unknown placement", fs.ErrInvalid)
	}
	if c.Mode != c.Mode.Perm() {
		return fmt.Errorf("%w: mode %v has more than permission bits", fs.ErrInvalid, c.Mode)
	}
	return nil
}

// Path returns the file that a segment's name stands for.
func Path(name string) (string, error) {
	const maxName, maxPath = 255, 4095
	base := strings.TrimPrefix(name, "/")
	path, limit := name, maxPath
	if !strings.Contains(base, "/") {
		path, limit = sys.SharedDir+"/"+base, len(sys.SharedDir)+1+maxName
	}
	switch {
	case base == "" || base == "." || base == "..":
		return "", fmt.Errorf("%w: the name is empty", fs.ErrInvalid)
	case strings.Contains(name, "\x00"):
		return "", fmt.Errorf("%w: the name contains a NUL byte", fs.ErrInvalid)
	case len(path) > limit || len(filepath.Base(path)) > maxName:
		return "", fmt.Errorf("%w: the name is too long: the limit is %d bytes, and %d for a whole path", fs.ErrInvalid, maxName, maxPath)
	}
	return path, nil
}

// ValidSize returns an error unless a segment can have this size.
func ValidSize(size int64) error {
	if size < MinSize || size > MaxSize {
		return fmt.Errorf("%w: size %d is out of range: it must be from 1 MiB to 1 TiB", fs.ErrInvalid, size)
	}
	return nil
}

// NodeSizeKey is the context key under which the command gives window.Launch, which takes no
// options, the size of a node's segment as an int64.
type NodeSizeKey struct{}

// Create builds a segment and only then gives it its name.
func Create(name string, size int64, c Config) (*Segment, error) {
	return createNamed(name, c, ValidSize(size), func(file *sys.File, c Config) (*Segment, error) {
		return build(name, file, size, NewGeometry(uint64(size)), c)
	})
}

// createNamed makes an unnamed file, has fill make a segment of it, and then gives the file its name. fill takes the
// file over. invalid is nil, or says what is wrong with the caller's other arguments.
func createNamed(name string, c Config, invalid error, fill func(*sys.File, Config) (*Segment, error)) (*Segment, error) {
	path, err := Path(name)
	err = errors.Join(sys.CheckPlatform(), err, invalid, c.valid())
	if err != nil {
		return nil, err
	}
	if sys.Exists(path) {
		return nil, fs.ErrExist
	}
	dir, _ := filepath.Split(path) // not Dir, which would resolve ".." before symbolic links
	file, err := sys.CreateUnnamed(dir)
	if err != nil {
		return nil, err
	}
	if !c.HasMode {
		c.Mode, c.HasMode = 0o600, true
	}
	s, err := fill(file, c)
	if err != nil {
		return nil, err
	}
	if err := file.Link(path); err != nil {
		s.Close()
		s.Release()
		return nil, err
	}
	s.monitor.hasName = true
	return s, nil
}

// Anonymous builds a segment that has no name.
func Anonymous(size int64, c Config) (*Segment, error) {
	if err := errors.Join(ValidSize(size), c.valid()); err != nil {
		return nil, err
	}
	file, err := sys.CreateAnonymous()
	if err != nil {
		return nil, err
	}
	return build("", file, size, NewGeometry(uint64(size)), c)
}

// InMemory builds a segment that only this process can reach.
func InMemory(size int64, c Config) (*Segment, error) {
	if err := errors.Join(ValidSize(size), c.valid()); err != nil {
		return nil, err
	}
	file, err := sys.CreateInMemory(size)
	if err != nil {
		return nil, err
	}
	shm.AllowFakeClocks()
	c.activity = newActivity()
	return buildOn("", file, size, NewGeometry(uint64(size)), c)
}

// build makes a segment in an empty file. After a failure the file is closed.
func build(name string, file *sys.File, size int64, g Geometry, c Config) (s *Segment, err error) {
	if c.HasMode {
		err = file.Chmod(c.Mode)
	}
	if err == nil {
		err = file.Truncate(size)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return buildOn(name, file, size, g, c)
}

// buildOn is build for a file that has its full length already.
func buildOn(name string, file sys.Backing, size int64, g Geometry, c Config) (s *Segment, err error) {
	defer closeOnError(file, &err)
	if err := commitFixed(file, g); err != nil {
		return nil, err
	}
	mem, err := mapNew(file, shm.Size(size), c.Placement)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", size, err)
	}
	h := newHeader(uint64(size), g)
	h.Placement = c.Placement
	if c.Placement != Anywhere {
		h.Address = uint64(uintptr(mem.Base()))
	}
	return format(name, file, mem, h, c)
}

// commitFixed commits the parts before the heap.
func commitFixed(file sys.Backing, g Geometry) error {
	size := g.fixedEnd().Minus(0)
	if err := file.Commit(0, size); err != nil {
		return fmt.Errorf("committing the first %d bytes: %w", size, err)
	}
	return nil
}

// format makes a segment of a mapped file that holds zeros, and joins it.
func format(name string, file sys.Backing, mem shm.Memory, h header, c Config) (*Segment, error) {
	shm.Copy(mem.Bytes(0, headerSize), h.encode())
	return join(name, file, mem, h, c, func(s *Segment, _ uint64) error {
		if err := s.Heap.Format(); err != nil {
			return fmt.Errorf("committing the reserve: %w", err)
		}
		return nil
	})
}

// mapNew chooses the address of a new segment. For a symmetric segment it tries addresses that are likely to be free in
// other processes too, before it lets the kernel choose.
func mapNew(file sys.Backing, size shm.Size, p Placement) (shm.Memory, error) {
	const tries = 16
	for i := 0; p != Anywhere && i < tries; i++ {
		if mem, err := file.Map(sys.QuietAddress(), size); err == nil {
			return mem, nil
		}
	}
	return file.Map(0, size)
}

func closeOnError(file sys.Backing, err *error) {
	if *err != nil {
		_ = file.Close()
	}
}

// Open attaches to a named segment.
func Open(name string, c Config) (*Segment, error) {
	path, err := Path(name)
	if err != nil {
		return nil, err
	}
	file, err := sys.Open(path, true)
	if err != nil {
		return nil, err
	}
	return Load(name, file, c)
}

// FromFile attaches to the segment behind a descriptor.
func FromFile(f *os.File, c Config) (*Segment, error) {
	file, err := sys.Reopen(f)
	if err != nil {
		return nil, err
	}
	return Load(f.Name(), file, c)
}

// Reopen makes another attachment to the same segment.
func (s *Segment) Reopen(c Config) (_ *Segment, err error) {
	if s.Pace != nil {
		c.activity = s.Pace.activity
	}
	var file sys.Backing
	err = s.Do(func() (err error) {
		file, err = s.file.Reopen()
		return err
	})
	if err != nil {
		return nil, err
	}
	return Load(s.name, file, c) // outside Do, since a joiner waits for a backup, and a backup waits for Do
}

// Load attaches to the segment in a file, which it takes over. After a failure the file is closed.
func Load(name string, file sys.Backing, c Config) (s *Segment, err error) {
	defer closeOnError(file, &err)
	if err := c.valid(); err != nil {
		return nil, err
	}
	h, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	required := h.Placement == RequireSymmetric || c.Placement == RequireSymmetric
	if required && h.Placement == Anywhere {
		return nil, fmt.Errorf("%w: it was created without one", fault.ErrNotSymmetric)
	}
	mem, err := file.Map(uintptr(h.Address), shm.Size(h.Size))
	if err != nil && h.Address != 0 {
		if required {
			return nil, fmt.Errorf("%w: %#x is not free in this process (%s)", fault.ErrNotSymmetric, h.Address, err.Error())
		}
		mem, err = file.Map(0, shm.Size(h.Size))
	}
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", h.Size, err)
	}
	return join(name, file, mem, h, c, func(s *Segment, inherited uint64) error {
		s.Heap.ReleaseDead(inherited)
		return nil
	})
}

// Remove removes a segment's name, whatever the segment's version or state. It refuses a file that is not a segment.
func Remove(name string) error {
	path, err := Path(name)
	if err != nil {
		return err
	}
	file, err := sys.Open(path, false)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := readHeader(file); errors.Is(err, ErrNotSegment) {
		return err
	}
	return sys.Unlink(path)
}
