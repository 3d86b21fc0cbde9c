//go:build !sim

package compat_test

import (
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestOldSideLeavesVersion2AloneAndFreesItOnceRemoved(t *testing.T) {
	needHelpers(t)
	s := newScene(t, 16*env.MiB)
	old, writer := s.start(oldSide), s.start(newSide)
	writer.do("store-extended")
	old.do("inspect")
	writer.Kill()
	agree(t, old)
	env.Equal(t, "objects refused", old.number("refuse-all"), 4)

	remover := s.start(newSide)
	remover.do("verify-extended")
	remover.do("check")
	remover.do("remove-but-pin")
	remover.Kill()
	agree(t, old)
	old.do("empty")
	agree(t, old, s.start(newSide))
}

// Only the new side knows the tag, and the queue stays version 1 whichever makes it.
func TestATaggedFieldComesBackZeroFromOrToTheOldSide(t *testing.T) {
	needHelpers(t)
	bothWays(t, func(t *testing.T, from, to side) {
		s := newScene(t, env.MiB)
		producer, consumer := s.start(from), s.start(to)
		producer.do("push-tagged")
		agree(t, producer, consumer)
		env.Equal(t, "the message", consumer.do("pop-tagged"), "{N:1 Secret:}")
	})
}
