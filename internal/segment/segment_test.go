//go:build !sim

package segment_test

// Names, modes, placement and bad files are tested through the public package.

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	env "github.com/casement/casement/internal/testing/testenv"
)

// detach does the part of an attachment's Close that is the segment's, unless the test has.
func detach(s *segment.Segment) {
	if !s.Closed() {
		s.Close()
		s.Release()
	}
}

// twoPeers returns two mappings of a new segment.
func twoPeers(t *testing.T) (first, second *segment.Segment) {
	first = env.Must(segment.Anonymous(env.MiB, segment.Config{Program: "first"}))
	f := env.Must(first.File())
	defer f.Close()
	second = env.Must(segment.FromFile(f, segment.Config{Program: "second"}))
	t.Cleanup(func() {
		detach(first)
		detach(second)
	})
	return first, second
}

func TestMappingAndPeerLastUntilTheLastReference(t *testing.T) {
	s, observer := twoPeers(t)
	id := s.Peers.Self()
	env.Equal(t, "retained", s.Retain(), true)
	detach(s)
	env.Equal(t, "Life has ended", s.Life.Err() != nil, true)
	env.Equal(t, "retained after Close", s.Retain(), false)
	env.Is(t, s.Do(func() error { return nil }), fault.ErrClosed)
	env.Is(t, env.Err(s.File()), fault.ErrClosed)

	s.RetainAgain()
	s.Release()
	env.Equal(t, "unmapped", s.Unmapped(), false)
	env.Equal(t, "alive", observer.Peers.Alive(id), true)
	env.Equal(t, "the file's start", string(s.Mem.Bytes(0, 8)), "CASEMENT")

	s.Release()
	env.Equal(t, "unmapped", s.Unmapped(), true)
	env.Equal(t, "gone, with no liveness scan", observer.Peers.Gone(id), true)
}

func TestDoGivesItsReferenceBackHoweverItEnds(t *testing.T) {
	s, _ := twoPeers(t)
	env.Equal(t, "error", s.Do(func() error { return io.EOF }), io.EOF)
	env.Is(t, s.Do(func() error {
		s.Mem.Part(s.Mem.End(), 1)
		return nil
	}), fault.ErrCorrupt)
	env.Panics(t, "f", func() { _ = s.Do(func() error { panic("the caller's own") }) })
	env.OK(t, s.Do(func() error {
		detach(s)
		env.Equal(t, "unmapped during a call", s.Unmapped(), false)
		return nil
	}))
	env.Equal(t, "unmapped", s.Unmapped(), true)
}

func TestConfigNamesThePeer(t *testing.T) {
	s, _ := twoPeers(t)
	var programs []string
	for _, p := range s.Peers.List() {
		programs = append(programs, p.Program)
	}
	env.Same(t, "programs", programs, []string{"first", "second"})
}

func TestPath(t *testing.T) {
	longest := strings.Repeat("n", 255)
	for name, want := range map[string]string{
		"jobs": "/dev/shm/jobs", "/jobs": "/dev/shm/jobs", longest: "/dev/shm/" + longest,
		"./jobs": "./jobs", "a/jobs": "a/jobs", "/a/../jobs": "/a/../jobs",
	} {
		env.Equal(t, "the path of "+name, env.Must(segment.Path(name)), want)
	}
	for _, name := range []string{"", "/", ".", "/..", "a\x00", longest + "n", "a/" + longest + "n", strings.Repeat("a/", 2048)} {
		env.Is(t, env.Err(segment.Path(name)), fs.ErrInvalid)
	}
}

func TestValidSize(t *testing.T) {
	env.OK(t, errors.Join(segment.ValidSize(env.MiB), segment.ValidSize(env.TiB)))
	for _, size := range []int64{-1, 0, env.MiB - 1, env.TiB + 1} {
		env.Is(t, segment.ValidSize(size), fs.ErrInvalid)
	}
}

func TestWrapNamesTheSegmentExceptInBareErrors(t *testing.T) {
	env.Is(t, segment.WrapName("jobs", fault.ErrBusy), fault.ErrBusy, `segment "jobs": busy`)
	env.Is(t, segment.WrapName("", fault.ErrBusy), fault.ErrBusy, "anonymous segment: busy")
	env.Equal(t, "a bare error", segment.WrapName("jobs", io.EOF), io.EOF)
	env.OK(t, segment.WrapName("jobs", nil))
}
