// Package testseg makes and examines segments for tests. It is apart from testenv because it imports
// the whole library, which go test compiles again for each inner package whose tests import it.
package testseg

import (
	"crypto/rand"
	"errors"
	"os"
	"testing"

	"github.com/casement/casement/internal/object"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// Owner is a test or a property, which closes what was opened for it.
type Owner interface {
	env.Reporter
	Cleanup(func())
}

// Keep closes s when the test ends, unless the test has.
func Keep(t Owner, s *segment.Segment) *segment.Segment {
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// New returns an anonymous segment, or under env.InMemory one in memory.
func New(t Owner, size int64) *segment.Segment {
	if env.InMemory {
		return Keep(t, env.Must(segment.InMemory(size)))
	}
	return Keep(t, env.Must(segment.Anonymous(size)))
}

// Attach returns another attachment to s. It is at another address, unless s is in memory.
func Attach(t Owner, s *segment.Segment) *segment.Segment { return Keep(t, env.Must(s.Reopen())) }

// Name returns an unused name in /dev/shm, which is removed when the test ends.
func Name(t testing.TB) string {
	name := "casement-test-" + rand.Text()
	t.Cleanup(func() { _ = os.Remove("/dev/shm/" + name) })
	return name
}

// Rest lets every attachment finish its background work, verifies the segment,
// and describes it.
func Rest(t env.Reporter, attachments ...*segment.Segment) segment.Stats {
	t.Helper()
	for range 2 { // one drops its hazards, and then another can free
		for _, s := range attachments {
			env.OK(t, s.Recover())
		}
	}
	env.OK(t, attachments[0].Check())
	return env.Must(attachments[0].Stats())
}

// Committed returns how much storage a segment takes. For a file, that is the kernel's figure.
func Committed(s *segment.Segment) int64 { return env.Must(object.Of(s).Segment.Committed()) }

// Fill allocates until not even the smallest block of any class is left. The
// function returned frees it all.
func Fill(t env.Reporter, s *segment.Segment) (free func()) {
	t.Helper()
	var blocks []offptr.Slice[byte]
	for size := 64 * env.KiB; size > 0; size -= max(16, size/16) {
		for {
			block, err := offptr.MakeSlice[byte](s, size)
			if errors.Is(err, segment.ErrNoSpace) {
				break
			}
			env.OK(t, err)
			blocks = append(blocks, block)
		}
	}
	return func() {
		for _, block := range blocks {
			env.OK(t, offptr.FreeSlice(s, block))
		}
	}
}

// Inherited attaches, in a child, to the i-th segment that it was given.
func Inherited(i int) *segment.Segment {
	return env.Must(segment.FromFile(os.NewFile(uintptr(3+i), "inherited")))
}
