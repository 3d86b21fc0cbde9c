//go:build !sim

package compat_test

import (
	"strconv"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func (h helper) number(command ...any) int {
	h.t.Helper()
	return env.Must(strconv.Atoi(h.do(command...)))
}

// scattered returns a helper that has left a fifth of a map spread over all of a segment.
func scattered(s *scene, side side) (h helper, keys int) {
	h = s.start(side)
	h.do("open-sparse")
	h.do("scatter")
	h.do("recover")
	return h, h.number("count-sparse")
}

func TestOldSideReadsWhatWasCompacted(t *testing.T) {
	needHelpers(t)
	s := newScene(t, 8*env.MiB)
	old, keys := scattered(s, oldSide)
	env.Equal(t, "room before compaction", old.number("room-for", 50_000), 0)
	mover := s.start(newSide)
	mover.do("open-sparse")
	if room := mover.number("room-for", 50_000); room < s.size*3/8 {
		t.Errorf("%d bytes fit after compaction", room)
	}
	env.Equal(t, "keys", old.number("count-sparse"), keys)
	agree(t, old, mover)
}

func TestNothingIsGivenBackWhileTheOldSideIsAttached(t *testing.T) {
	needHelpers(t)
	s := newScene(t, 8*env.MiB)
	trimmer, _ := scattered(s, newSide)
	old := s.start(oldSide)
	before := old.number("committed")
	trimmer.do("trim")
	env.Equal(t, "committed", old.number("committed"), before)
	old.Kill()
	trimmer.do("trim")
	if after := trimmer.number("committed"); after > before/2 {
		t.Errorf("%d of %d bytes are still committed", after, before)
	}
}

func TestOldSideComesToATrimmedSegment(t *testing.T) {
	needHelpers(t)
	s := newScene(t, 8*env.MiB)
	trimmer, keys := scattered(s, newSide)
	trimmer.do("trim")
	trimmer.Stop()

	old := s.start(oldSide)
	old.do("open-sparse")
	old.do("check")
	env.Equal(t, "keys", old.number("count-sparse"), keys)
	env.Equal(t, "room among hollow runs", old.number("room-for", 200_000), 0)

	trimmer.Continue()
	env.Eventually(t, "the hollow runs are freed for it", func() bool { return old.number("room-for", 200_000) > s.size/2 })
	agree(t, old, trimmer)
}
