package testenv

import (
	"crypto/rand"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// Units of size.
const (
	KiB = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// Owner is a test or a property, which closes what was opened for it.
type Owner interface {
	Reporter
	Cleanup(func())
}

// Keep closes s when the test ends, unless the test has.
func Keep(t Owner, s *segment.Segment) *segment.Segment {
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Segment returns a new anonymous segment.
func Segment(t Owner, size int64) *segment.Segment { return Keep(t, Must(segment.Anonymous(size))) }

// Attach returns another attachment to s, at another address.
func Attach(t Owner, s *segment.Segment) *segment.Segment {
	f := Must(s.File())
	defer f.Close()
	return Keep(t, Must(segment.FromFile(f)))
}

// Name returns an unused name in /dev/shm, which is removed when the test ends.
func Name(t testing.TB) string {
	name := "casement-test-" + rand.Text()
	t.Cleanup(func() { _ = os.Remove("/dev/shm/" + name) })
	return name
}

// Rest lets every attachment finish its background work, verifies the segment,
// and describes it.
func Rest(t Reporter, attachments ...*segment.Segment) segment.Stats {
	t.Helper()
	for range 2 { // one drops its hazards, and then another can free
		for _, s := range attachments {
			OK(t, s.Recover())
		}
	}
	OK(t, attachments[0].Check())
	return Must(attachments[0].Stats())
}

// Committed returns how much storage the kernel says that a segment takes.
func Committed(s *segment.Segment) int64 {
	f := Must(s.File())
	defer f.Close()
	return 512 * Must(f.Stat()).Sys().(*syscall.Stat_t).Blocks
}

// Fill allocates until not even the smallest block of any class is left. The
// function returned frees it all.
func Fill(t Reporter, s *segment.Segment) (free func()) {
	t.Helper()
	var blocks []offptr.Slice[byte]
	for size := 64 * KiB; size > 0; size -= max(16, size/16) {
		for {
			block, err := offptr.MakeSlice[byte](s, size)
			if errors.Is(err, segment.ErrNoSpace) {
				break
			}
			OK(t, err)
			blocks = append(blocks, block)
		}
	}
	return func() {
		for _, block := range blocks {
			OK(t, offptr.FreeSlice(s, block))
		}
	}
}

// Pattern returns n bytes that follow from seed, so that a torn or misplaced copy shows.
func Pattern(seed uint64, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte((seed+uint64(i))*0x9e3779b97f4a7c15>>56) | 1
	}
	return b
}

// Keyed is what a list and a hash map have in common.
type Keyed[K comparable, V any, Op ~int] interface {
	Load(K) (V, bool, error)
	Store(K, V) error
	LoadOrStore(K, V) (V, bool, error)
	LoadAndDelete(K) (V, bool, error)
	Delete(K) error
	Clear() error
	Update(K, func(V, bool) (V, Op)) (V, error)
	Range(func(K, V) bool) error
	Len() (int, error)
	Close() error
}

// The values of either package's Op.
const (
	OpKeep = iota
	OpSet
	OpDelete
)
