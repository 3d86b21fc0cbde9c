//go:build !sim

package compat_test

// The upgrade among real processes: old ones that come and go, and upgraders that are killed.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/internal/upgrade"
	"github.com/casement/casement/segment"
)

var keys = flag.Int("keys", 100_000, "how many keys the large map has")

func TestOldProcessKeepsTheUpgradeOff(t *testing.T) {
	s := newScene(t)
	old := s.create(env.MiB)
	old.do("store-keys", 0, 10)
	old.Stop()
	before := env.Must(os.ReadFile(s.path))
	env.Is(t, env.Err(segment.Open(s.path)), segment.ErrVersion, `"old"`, fmt.Sprint("pid ", old.Cmd.Process.Pid), "stop all")
	env.Equal(t, "the file is as it was", bytes.Equal(env.Must(os.ReadFile(s.path)), before), true)
	attached := env.Must(upgrade.Summarize(s.path)).Attached
	env.Equal(t, "attached", fmt.Sprint(attached), fmt.Sprint([]upgrade.Process{{PID: old.Cmd.Process.Pid, Program: "old"}}))

	old.Continue()
	old.do("store-keys", 10, 20)
	s.attach(oldSide).Kill()
	old.Kill()
	s.attach(newSide).do("load-keys", 20)
}

// An old process is paused at each step of joining. Either it keeps the upgrade off, or it never gets in.
func TestOldProcessPausedWhileJoining(t *testing.T) {
	for pauses, isRefused := 0, false; !isRefused; pauses++ {
		s := newScene(t)
		s.create(env.MiB).Kill()
		joiner := s.start(oldSide)
		joiner.Tell("join").Expect("paused")
		for range pauses {
			joiner.Tell().Expect("paused")
		}
		upgraded, err := segment.Open(s.path)
		if isRefused = errors.Is(err, segment.ErrVersion); !isRefused {
			env.OK(t, err)
			env.OK(t, upgraded.Close()) // so that its slot is vacant again
		}
		outcome := "paused"
		for outcome == "paused" {
			outcome = joiner.Tell().Line()
		}
		env.Equal(t, fmt.Sprintf("after %d steps and %v, it has joined (%s)", pauses, err, outcome), outcome == "ok <nil>", isRefused)
		joiner.Kill()
		env.OK(t, testseg.Keep(t, env.Must(segment.Open(s.path))).Check())
	}
}

func versionOf(path string) uint32 {
	f := env.Must(os.Open(path))
	defer f.Close()
	var word [4]byte
	env.Must(f.ReadAt(word[:], 8))
	return binary.LittleEndian.Uint32(word[:])
}

// Each round kills one upgrader while it builds, the next while it copies, and a third soon after it starts.
func TestUpgraderKilled(t *testing.T) {
	const size, count = 64 * env.MiB, 20_000
	random := rand.New(rand.NewPCG(*seed, 0))
	original := newScene(t)
	writer := original.create(size)
	writer.do("store-keys", 0, count)
	writer.do("scatter")
	writer.Kill()
	found := map[string]int{}
	for round := range rounds(6) {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			s := newScene(t)
			if round%2 == 1 {
				s.path = s.folder + "/on a disk"
			}
			copySparsely(s.path, original.path)
			killAfter := func(moment func() bool, longest time.Duration) {
				upgrader := s.start(newSide)
				upgrader.Tell("attach")
				for deadline := time.Now().Add(env.Patience); !moment() && versionOf(s.path) != 2; { // a sleep would miss it
					env.Equal(t, "it hangs", time.Now().After(deadline), false)
				}
				for start, delay := time.Now(), time.Duration(random.Int64N(int64(longest))); time.Since(start) < delay; {
				}
				upgrader.Kill()
				found[fmt.Sprintf("version %#x, image %v", versionOf(s.path), lengthOf(s.path) > size)]++
			}
			killAfter(func() bool { return lengthOf(s.path) > size }, 10*time.Millisecond)
			killAfter(func() bool { return versionOf(s.path) != 1 }, time.Millisecond)
			killAfter(func() bool { return true }, 5*time.Millisecond)
			reader := s.attach(newSide)
			reader.do("load-keys", count)
			reader.do("gather")
			reader.do("check")
			env.Equal(t, "the length", lengthOf(s.path), size)
		})
	}
	t.Log("the kills have left:", found)
}

func TestManyKeys(t *testing.T) {
	const chunk = 1_000_000 // so that the helper answers in time
	s := newScene(t)
	writer := s.create(64 << 30)
	for from := 0; from < *keys; from += chunk {
		writer.do("store-keys", from, min(from+chunk, *keys))
	}
	writer.Kill()
	before, peak := storageOf(s.path), int64(0)

	upgraders := []helper{s.start(newSide), s.start(newSide)} // one of which waits
	start := time.Now()
	for _, h := range upgraders {
		h.Tell("attach")
	}
	for versionOf(s.path) != 2 && time.Since(start) < 20*env.Patience {
		peak = max(peak, storageOf(s.path))
		time.Sleep(time.Millisecond)
	}
	took, after := time.Since(start), storageOf(s.path)
	var own int64
	for _, h := range upgraders {
		h.Expect("ok ")
		own = max(own, anonymousMemory(h.Cmd.Process.Pid))
	}
	upgraders[0].do("load-keys", *keys)
	t.Logf("%d keys: %v; the file took %d MiB, at most %d, and then %d; the process itself %d MiB",
		*keys, took.Round(time.Millisecond), before>>20, peak>>20, after>>20, own>>20)
	if peak > 3*before {
		t.Errorf("it took %d bytes, for contents of %d", peak, before)
	}
}

func anonymousMemory(pid int) (size int64) {
	_, rest, _ := strings.Cut(string(env.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "RssAnon:")
	env.Must(fmt.Sscan(rest, &size))
	return size * env.KiB
}
