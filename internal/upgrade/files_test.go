//go:build !sim

package upgrade

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	slog.SetLogLoggerLevel(slog.LevelWarn) // each upgrade logs a line
	env.Main(m)
}

// open returns a file with the sample, which is closed when the test ends.
func (s Sample) open(t testing.TB) *os.File {
	f := s.InMemory()
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func nameOf(f *os.File) string { return fmt.Sprint("/proc/self/fd/", f.Fd()) }

func reopen(t testing.TB, f *os.File) *sys.File {
	file := env.Must(sys.Reopen(f))
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func poke(f *os.File, at shm.Offset, word uint64) {
	env.Must(f.WriteAt(binary.LittleEndian.AppendUint64(nil, word), int64(at)))
}

func peek(f *os.File, at shm.Offset) uint64 {
	word := make([]byte, shm.WordSize)
	env.Must(f.ReadAt(word, int64(at)))
	return wordIn(word, 0)
}

// fingerprint differs if a file's bytes, length or storage do.
func fingerprint(f *os.File) string {
	info := env.Must(f.Stat())
	contents := make([]byte, info.Size())
	env.Must(f.ReadAt(contents, 0))
	return fmt.Sprintf("%d bytes, %d stored, checksum %x", info.Size(), 512*info.Sys().(*syscall.Stat_t).Blocks, crc32.ChecksumIEEE(contents))
}

// describe checks and closes a segment, and returns its objects and their contents, in no particular order.
func describe(s *segment.Segment, err error) (string, error) {
	if err != nil {
		return "", err
	}
	a := object.Attach(s, structures.Kinds)
	defer a.Close()
	if err := a.Check(); err != nil {
		panic(fmt.Sprint("the upgrade has made a segment that is not sound: ", err))
	}
	var text strings.Builder
	for _, o := range env.Must(inspect.FullStats(a)).Objects {
		fmt.Fprintln(&text, o.Kind, o.Name, o.Len, o.Limit, o.Added, o.SendClosed)
		_ = inspect.Dump(a, o.Name, &text) // which refuses some bytes that only a decoder looks into
	}
	return strings.Join(slices.Sorted(strings.Lines(text.String())), ""), nil
}

func upgraded(f *os.File) (string, error) { return describe(FromFile(f, segment.Config{})) }

func lookedAt(f *os.File) (string, error) {
	defer runtime.KeepAlive(f) // or the collector may close the descriptor that has the name
	s, _, err := Look(nameOf(f), segment.Config{})
	return describe(s, err)
}

// contents describes the sample after an upgrade that nothing has disturbed.
func (s Sample) contents() string {
	f := s.InMemory()
	defer f.Close()
	return env.Must(upgraded(f))
}
