//go:build !sim

package compat_test

import (
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

// The old side audits beside the writer and reaps it. It frees the nodes of the last one, whose
// guard nobody has adopted.
func TestOldSideLeavesASkipListAloneAndFreesItOnceRemoved(t *testing.T) {
	needHelpers(t)
	s := newScene(t, 16*env.MiB)
	old := s.start(oldSide)
	churnAndDie := func() {
		writer := s.start(newSide)
		writer.do("churn-skiplist")
		old.do("inspect")
		writer.Kill()
		agree(t, old)
	}
	for range 3 {
		churnAndDie()
		reader := s.start(newSide)
		reader.do("check")
		reader.do("verify-skiplist")
		reader.Kill()
	}
	churnAndDie()
	if stats := old.do("stats"); !strings.Contains(stats, `object of kind 6 "ranks" of "" "", len 0`) {
		t.Errorf("the old side's Stats are %s", stats)
	}
	remover := s.start(newSide)
	remover.do("remove-but-pin")
	remover.Kill()
	agree(t, old)
	old.do("empty")
}
