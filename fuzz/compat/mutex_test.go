//go:build !sim

package compat_test

import (
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

// The first release knows nothing of a starving waiter's hint, and must work beside it.
func TestFirstReleaseIgnoresTheMutexHint(t *testing.T) {
	needHelpers(t)
	for _, fate := range []string{"woken", "killed"} {
		t.Run(fate, func(t *testing.T) {
			s := newScene(t, env.MiB)
			holder, waiter, next := s.start(oldSide), s.start(newSide), s.start(newSide)
			for _, h := range []helper{holder, waiter, next} {
				h.do("stage")
			}
			holder.do("call", "lock")
			waiter.do("sleep-in", "lock")
			holder.do("await-hint")
			if fate == "killed" {
				waiter.Kill()
				holder.do("call", "unlock lock unlock")
			} else {
				holder.do("call", "unlock")
				waiter.do("returned")
				waiter.do("call", "unlock")
			}
			next.do("call", "lock")
			holder.do("sleep-in", "lock")
			next.do("call", "unlock")
			holder.do("returned")
		})
	}
}
