package segment_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

func TestMain(m *testing.M) { env.Main(m) }

const nobody = 65534

func counter(s *segment.Segment) *atomic.Int64 {
	return env.Must(offptr.Named[atomic.Int64](s, "counter", nil)).Deref(s)
}

func create(t *testing.T, name string, opts ...segment.Option) *segment.Segment {
	return testseg.Keep(t, env.Must(segment.Create(name, env.MiB, opts...)))
}

func open(t *testing.T, name string) *segment.Segment {
	return testseg.Keep(t, env.Must(segment.Open(name)))
}

func TestNames(t *testing.T) {
	name := testseg.Name(t)
	counter(create(t, name)).Store(7)
	for _, alias := range []string{name, "/" + name, "/dev/shm/" + name} {
		env.Equal(t, alias, counter(open(t, alias)).Load(), 7)
		env.Is(t, env.Err(segment.Create(alias, env.MiB)), fs.ErrExist, name)
	}

	t.Chdir(t.TempDir())
	for _, base := range []string{name, "odd \n\xff%s", strings.Repeat("n", 255)} {
		env.Equal(t, "a new file's counter", counter(create(t, "./"+base)).Load(), 0)
		env.OK(t, segment.Remove("./"+base))
		env.Is(t, env.Err(segment.Open("./"+base)), fs.ErrNotExist, fmt.Sprintf("%q", "./"+base))
	}
	env.Equal(t, "files left", len(env.Must(os.ReadDir("."))), 0)
	env.Is(t, env.Err(segment.OpenOrCreate("missing/directory", env.MiB)), fs.ErrNotExist, "missing/directory")
}

func TestBadNames(t *testing.T) {
	for name, why := range map[string]string{
		"": "empty", "/": "empty", "..": "empty", "a\x00b": "NUL",
		strings.Repeat("n", 256): "255", "./" + strings.Repeat("n", 256): "255", strings.Repeat("d/", 1<<20): "too long",
	} {
		for _, err := range []error{
			env.Err(segment.Create(name, env.MiB)), env.Err(segment.Open(name)),
			env.Err(segment.OpenOrCreate(name, env.MiB)), segment.Remove(name),
		} {
			env.Is(t, err, fs.ErrInvalid, why)
			env.Equal(t, "the message is short", len(err.Error()) < 500, true)
		}
	}
}

func TestBadSizesAndOptions(t *testing.T) {
	name := testseg.Name(t)
	for _, size := range []int64{math.MinInt64, -1, 0, env.MiB - 1, env.TiB + 1, math.MaxInt64} {
		for _, err := range []error{
			env.Err(segment.Create(name, size)), env.Err(segment.OpenOrCreate(name, size)), env.Err(segment.Anonymous(size)),
		} {
			env.Is(t, err, fs.ErrInvalid, fmt.Sprint(size), "1 MiB to 1 TiB")
		}
	}
	for _, p := range []segment.Placement{-1, 3, 1 << 32} {
		env.Is(t, env.Err(segment.Create(name, env.MiB, segment.WithPlacement(p))), fs.ErrInvalid, "placement")
	}
	env.Is(t, env.Err(segment.Create(name, env.MiB, segment.WithMode(fs.ModeSetuid|0o600))), fs.ErrInvalid, "mode")
	env.Is(t, env.Err(segment.Open(name)), fs.ErrNotExist)
}

func TestOddSizeFillsWithoutAFault(t *testing.T) {
	for _, size := range []int64{env.MiB + 1, env.MiB + 16*env.KiB - 1} {
		s := testseg.New(t, size)
		testseg.Fill(t, s)
		env.Equal(t, "size", testseg.Rest(t, s).Size, size)
	}
}

func TestOpenOrCreateHasOneCreator(t *testing.T) {
	const rivals = 8
	for range 20 {
		name := testseg.Name(t)
		env.OK(t, env.Together(rivals, func(i int) error {
			s, err := segment.OpenOrCreate(name, int64(1+i)*env.MiB)
			if err != nil {
				return err
			}
			counter(s).Add(1)
			return s.Close()
		})())
		s := testseg.Keep(t, env.Must(segment.OpenOrCreate(name, env.GiB)))
		env.Equal(t, "visits", counter(s).Load(), rivals)
		env.Equal(t, "it kept its size", testseg.Rest(t, s).Size <= rivals*env.MiB, true)
	}
}

func TestRemoveLeavesTheAttachedAlone(t *testing.T) {
	name := testseg.Name(t)
	old := create(t, name)
	counter(old).Store(1)
	env.OK(t, segment.Remove(name))
	env.Is(t, segment.Remove(name), fs.ErrNotExist, name)
	env.Equal(t, "the new counter", counter(create(t, name)).Load(), 0)
	env.Equal(t, "the old counter", counter(testseg.Attach(t, old)).Load(), 1)
}

// reheader changes a word of the header, and makes the checksum agree.
func reheader(at int, word uint64) func([]byte) []byte {
	return func(b []byte) []byte {
		binary.LittleEndian.PutUint64(b[at:], word)
		binary.LittleEndian.PutUint32(b[124:], crc32.ChecksumIEEE(b[:124]))
		return b
	}
}

func TestBadFilesAreRefusedAndUnchanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	env.OK(t, create(t, path).Close())
	sound := string(env.Must(os.ReadFile(path)))
	for name, c := range map[string]struct {
		spoil   func([]byte) []byte
		want    error
		mention string
	}{
		"empty":            {func([]byte) []byte { return nil }, segment.ErrCorrupt, "not a Casement segment"},
		"text":             {func([]byte) []byte { return []byte("a user's notes\n") }, segment.ErrCorrupt, "not a Casement segment"},
		"zeroes":           {func(b []byte) []byte { return make([]byte, len(b)) }, segment.ErrCorrupt, "not a Casement segment"},
		"half a header":    {func(b []byte) []byte { return b[:64] }, segment.ErrCorrupt, "cut short"},
		"a byte short":     {func(b []byte) []byte { return b[:len(b)-1] }, segment.ErrCorrupt, "cut short"},
		"flipped bit":      {func(b []byte) []byte { b[33] ^= 1; return b }, segment.ErrCorrupt, "checksum"},
		"newer version":    {reheader(8, 3), segment.ErrVersion, "version 3"},
		"required feature": {reheader(16, 0x40), segment.ErrVersion, "0x40"},
		"tiny size":        {reheader(32, 4096), segment.ErrCorrupt, "impossible"},
	} {
		t.Run(name, func(t *testing.T) {
			spoilt := c.spoil([]byte(sound))
			env.Check(os.WriteFile(path, spoilt, 0o600))
			env.Is(t, env.Err(segment.Open(path)), c.want, c.mention, path)
			env.Is(t, env.Err(segment.OpenOrCreate(path, env.MiB)), c.want)
			env.Is(t, env.Err(segment.Create(path, env.MiB)), fs.ErrExist)
			env.Equal(t, "unchanged", string(env.Must(os.ReadFile(path))) == string(spoilt), true)
			// Remove takes any segment, however broken, and nothing else.
			env.Equal(t, "removed", segment.Remove(path) == nil, strings.HasPrefix(string(spoilt), "CASEMENT"))
		})
	}
	env.Check(os.WriteFile(path, reheader(24, 0x40)([]byte(sound)), 0o600))
	testseg.Rest(t, open(t, path)) // an optional feature is no obstacle
}

func TestSpecialFilesAreRefused(t *testing.T) {
	dir := t.TempDir()
	env.Check(syscall.Mkfifo(dir+"/fifo", 0o600))
	env.Is(t, env.Go(func() error { return env.Err(segment.Open(dir + "/fifo")) })(), fs.ErrInvalid, "not a regular file")
	env.Is(t, env.Go(func() error { return segment.Remove(dir + "/fifo") })(), fs.ErrInvalid, "not a regular file")
	env.Is(t, env.Err(segment.Open(dir)), syscall.EISDIR)
}

func TestPlantedSymlink(t *testing.T) {
	dir := t.TempDir()
	create(t, dir+"/victim")
	for _, target := range []string{dir + "/victim", dir + "/missing"} {
		name := testseg.Name(t)
		env.Check(os.Symlink(target, "/dev/shm/"+name))
		for _, alias := range []string{name, "/dev/shm/" + name, "/dev/./shm//" + name} {
			env.Is(t, env.Err(segment.Open(alias)), fs.ErrPermission, "symbolic link")
			env.Is(t, env.Err(segment.OpenOrCreate(alias, env.MiB)), fs.ErrPermission, "symbolic link")
			env.Is(t, env.Err(segment.Create(alias, env.MiB)), fs.ErrExist)
		}
	}
	env.Equal(t, "files", len(env.Must(os.ReadDir(dir))), 1)
	env.Check(os.Symlink("victim", dir+"/link"))
	open(t, dir+"/link") // elsewhere a symbolic link is the user's own business
}

func TestPlantedWorldWritableFile(t *testing.T) {
	name := testseg.Name(t)
	create(t, name, segment.WithMode(0o666))
	open(t, name)
	err := os.Chown("/dev/shm/"+name, nobody, nobody)
	if err != nil || os.Geteuid() == nobody {
		env.Lacks(t, "root, to give a file to another user", err)
	}
	env.Is(t, env.Err(segment.OpenOrCreate(name, env.MiB)), fs.ErrPermission, "another user")
	env.Check(os.Chmod("/dev/shm/"+name, 0o660))
	open(t, name)
}

func TestModeIsExact(t *testing.T) {
	dir := t.TempDir()
	for _, umask := range []int{0, 0o777} {
		defer syscall.Umask(syscall.Umask(umask))
		for want, opts := range map[fs.FileMode][]segment.Option{
			0o600: nil, 0o666: {segment.WithMode(0o666)}, 0o640: {segment.WithMode(0o640)}, 0: {segment.WithMode(0)},
		} {
			path := fmt.Sprint(dir, "/", umask, want)
			create(t, path, opts...)
			env.Equal(t, "mode", env.Must(os.Stat(path)).Mode(), want)
		}
	}
}

var stranger = env.NewRole("stranger", func(args []string) {
	counter(testseg.Inherited(0)).Add(1)
	counter(env.Must(segment.Open(args[0]))).Add(1)
	env.Is(env.Panicking{}, env.Err(segment.Open(args[1])), fs.ErrPermission, args[1])
})

func TestAnotherUser(t *testing.T) {
	public, private := testseg.Name(t), testseg.Name(t)
	passed, shared := testseg.New(t, env.MiB), create(t, public, segment.WithMode(0o666))
	create(t, private)
	if os.Geteuid() != 0 {
		env.Lacks(t, "root, to start a process of another user", fs.ErrPermission)
	}
	c := stranger.Command(t, []env.Shared{passed}, public, private)
	c.Cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	c.Start().Wait()
	env.Equal(t, "visits", counter(passed).Load()+counter(shared).Load(), 2)
}

func TestFromFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	s := create(t, path)
	f := env.Must(s.File())
	a, b := env.Must(segment.FromFile(f)), testseg.Keep(t, env.Must(segment.FromFile(f)))
	env.Equal(t, "peers", len(testseg.Rest(t, s).Peers), 3)
	env.OK(t, errors.Join(a.Close(), s.Close()))
	env.Equal(t, "peers while the descriptor is open", len(testseg.Rest(t, b).Peers), 1)
	env.OK(t, f.Close())
	testseg.Rest(t, b)

	env.Is(t, env.Err(segment.FromFile(nil)), fs.ErrInvalid)
	if _, err := segment.FromFile(f); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("a closed file gave %v", err)
	}
	readOnly := env.Must(os.Open(path))
	defer readOnly.Close()
	env.Is(t, env.Err(segment.FromFile(readOnly)), fs.ErrPermission, "reading and writing")
}

var locator = env.NewRole("locator", func(args []string) {
	s := env.Must(segment.Open(args[0]))
	env.Say(s.Base(), s.Symmetric())
})

func TestPlacement(t *testing.T) {
	require := segment.WithPlacement(segment.RequireSymmetric)
	for _, p := range []segment.Placement{segment.PreferSymmetric, segment.RequireSymmetric} {
		name := testseg.Name(t)
		s := create(t, name, segment.WithPlacement(p))
		base := s.Base()
		env.Equal(t, "the creator is symmetric", s.Symmetric(), true)
		counter(s).Store(7)

		// The address is taken, by s.
		env.Is(t, env.Err(segment.Open(name, require)), segment.ErrNotSymmetric, fmt.Sprint(base))
		if p == segment.RequireSymmetric {
			env.Is(t, env.Err(segment.Open(name, segment.WithPlacement(segment.Anywhere))), segment.ErrNotSymmetric)
		} else {
			elsewhere := open(t, name)
			env.Equal(t, "symmetric", elsewhere.Symmetric(), false)
			env.Equal(t, "counter", counter(elsewhere).Load(), 7)
		}
		env.OK(t, s.Close())
		env.Equal(t, "the base once it is free", open(t, name).Base(), base)
		t.Run("in another process", func(t *testing.T) { locator.Start(t, nil, name).Expect(fmt.Sprint(base, true)).Wait() })
	}
	name := testseg.Name(t)
	env.Equal(t, "symmetric by default", create(t, name).Symmetric(), false)
	env.Is(t, env.Err(segment.Open(name, require)), segment.ErrNotSymmetric)
}
