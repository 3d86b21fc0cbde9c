//go:build !sim

package compat_test

// The upgrade must keep all that an old process has stored, wherever that process has stopped.

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the helpers' calls, and of the moments of the kills")
	kills = flag.Int("kills", 0, "how many rounds of kills to make (default: a few)")
	every = flag.Int("every", 7, "look at one in so many of an old process's steps")
)

func rounds(few int) int {
	if *kills > 0 {
		return *kills
	}
	return few
}

func TestEveryTypeIsKept(t *testing.T) {
	s := newScene(t)
	writer := s.create(16 * env.MiB)
	writer.do("store")
	writer.Kill()
	s.newJudge().requireSame()
	reader := s.attach(newSide)
	reader.do("verify")
	reader.do("check")
	reader.do("empty")
}

func TestExtendedTypesAndCodecsAreKept(t *testing.T) {
	s := newScene(t)
	writer := s.create(16 * env.MiB)
	writer.do("store-extended")
	writer.Kill()
	s.attach(newSide).do("verify-extended")
}

func TestAttemptsFailuresAndDelaysAreKept(t *testing.T) {
	s := newScene(t)
	first := s.create(env.MiB)
	first.do("fail-jobs")
	first.Kill()
	second := s.attach(oldSide)
	second.do("try-jobs")
	second.Kill()
	s.attach(newSide).do("finish-jobs")
}

func TestCacheAtItsBoundKeepsEntriesAndCounts(t *testing.T) {
	s := newScene(t)
	writer := s.create(16 * env.MiB)
	writer.do("overfill-cache")
	before := writer.do("cache-stats")
	writer.Kill()
	s.newJudge().requireSame()
	env.Equal(t, "entries, hits, misses and evictions", s.attach(newSide).do("cache-stats"), before)
}

func TestSymmetricSegmentKeepsItsAddress(t *testing.T) {
	s := newScene(t)
	writer := s.start(oldSide)
	writer.do("create", env.MiB, segment.RequireSymmetric)
	writer.do("point")
	writer.Kill()
	s.attach(newSide).do("follow")
}

func TestTrimmedSegmentStaysSmall(t *testing.T) {
	for _, size := range []int{64 * env.MiB, 1 << 40} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			s := newScene(t)
			writer := s.create(size)
			writer.do("scatter")
			writer.Kill()
			before := storageOf(s.path)
			s.newJudge().requireSame()
			reader := s.attach(newSide)
			env.Equal(t, "the length", lengthOf(s.path), int64(size))
			if after := storageOf(s.path); after > before+2*env.MiB {
				t.Errorf("it took %d bytes, and now takes %d", before, after)
			}
			reader.do("gather")
			reader.do("check")
		})
	}
}

func TestFullSegmentOpensWhole(t *testing.T) {
	const size = 4 * env.MiB
	for _, filling := range []string{"blocks 1000", "messages 100", "messages 9000", "keys 200", "ranks 1000", "posts 1000", "pages 1000"} {
		t.Run(filling, func(t *testing.T) {
			s := newScene(t)
			writer := s.create(size)
			writer.do("fill", filling)
			writer.Kill()
			s.newJudge().requireSame()
			s.attach(newSide).do("drain")
			raised := lengthOf(s.path) - size
			t.Logf("the ceiling is %d bytes higher", raised)
			if raised < 0 || raised > size/4 {
				t.Errorf("the ceiling has risen by %d bytes", raised)
			}
		})
	}
}

// The ledgers say what each call has promised. Most kills land in the middle of a call.
func TestWorkersKilled(t *testing.T) {
	t.Logf("-seed %d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	all := newScene(t).start(oldSide).do("workloads")
	for round := range rounds(3) {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			s := newScene(t)
			s.create(256 * env.MiB).Kill()
			var workers []helper
			for slot := range 3 {
				w := s.attach(oldSide)
				w.do("open", all)
				w.do("work", slot, random.Uint32())
				w.do("steps", 1+random.IntN(500))
				workers = append(workers, w)
			}
			for _, w := range workers { // so that none recovers another
				w.Stop()
			}
			for _, w := range workers {
				w.Kill()
			}
			s.newJudge().requireSame()
			auditor := s.attach(newSide)
			for _, command := range []string{"open " + all, "recover", "check", "audit", "close", "remove " + all, "recover", "check", "empty"} {
				auditor.do(command)
			}
		})
	}
}

func TestEachStepOfAnOldProcess(t *testing.T) {
	s := newScene(t)
	s.create(2 * env.MiB).Kill()
	tourist, j := s.start(oldSide), s.newJudge()
	steps := 0
	for tourist.Tell("tour"); tourist.Line() == "paused"; tourist.Tell() {
		if steps++; uint64(steps)%uint64(*every) == *seed%uint64(*every) {
			j.requireSame()
		}
	}
	t.Logf("%d steps", steps)
	env.Equal(t, "the tour has paused", steps > 1000, true)
}

// This is how testdata/small.segment.gz was made.
func TestSmallSample(t *testing.T) {
	s := newScene(t)
	writer := s.create(env.MiB)
	writer.do("small")
	writer.Kill()
	storeSample(t, env.Must(os.ReadFile(s.path)))
	j := s.newJudge()
	fresh := j.describe(j.old, j.oldCopy)
	env.OK(t, os.WriteFile(s.path, readSample("testdata/small.segment.gz"), 0o600))
	env.Equal(t, "the stored sample", j.describe(j.new, j.newCopy), fresh)
	env.Equal(t, "it has a queue", strings.Contains(fresh, "waiting"), true)
}
