//go:build !sim

package compat_test

import (
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

// The first release reaps the cache's dead writers, and leaves their guards to whoever opens it next.
// That one's Check compares the tallies with the blocks.
func TestOldSideRecoversBesideACacheAndFreesIt(t *testing.T) {
	needHelpers(t)
	s := newScene(t, 16*env.MiB)
	old := s.start(oldSide)
	for round := range max(*kills, env.Scale(10, 4)) {
		writer := s.start(newSide)
		writer.do("open", "cache")
		writer.do("check")
		writer.do("audit")
		writer.do("work", 0, round)
		writer.do("steps", 2000)
		old.do("inspect")
		writer.Kill()
		old.do("recover")
		old.do("check")
	}
	remover := s.start(newSide)
	remover.do("open", "cache")
	remover.do("check")
	remover.do("close")
	remover.do("pin-cache")
	remover.do("remove", "cache")
	env.Equal(t, "its memory is free", strings.Contains(old.do("stats"), "used 0,"), false)
	remover.Kill()
	agree(t, old)
	old.do("empty")
}
