//go:build sim

package segment_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// simOpenOrCreate has two peers open or create one named segment. Each leaves a named
// value in it and closes it. If remove is set, the second then removes the segment.
func simOpenOrCreate(w *sim.World, remove bool) {
	name := fmt.Sprint("casement-sim-", os.Getpid())
	path, _ := simtest.SegmentPath(name)
	defer os.Remove(path)
	must := func(err error) {
		if err != nil {
			w.Failf("%v", err)
		}
	}
	var opened, removeBegun, removed bool
	stored := map[string]bool{}
	for _, who := range []string{"a", "b"} {
		w.Peer(who).Go(sim.AtOnce, func() {
			s, err := segment.OpenOrCreate(name, simtest.SegmentSize)
			must(err)
			opened = true
			_, err = offptr.Named[int](s, who, nil)
			must(err)
			stored[who] = true
			must(s.Close())
			if remove && who == "b" {
				removeBegun = true
				must(segment.Remove(name))
				removed = true
			}
		})
	}
	w.Race()
	w.Peer("verifier").Do(func() {
		s, err := segment.Open(name)
		if errors.Is(err, fs.ErrNotExist) && (!opened || removeBegun) {
			return
		}
		must(err)
		must(s.Check())
		for _, who := range []string{"a", "b"} {
			err := offptr.RemoveNamed(s, who)
			switch {
			case err == nil && removed && who == "b":
				w.Failf("the segment that was removed is still there")
			case !errors.Is(err, fs.ErrNotExist) || stored[who] && !removeBegun:
				must(err)
			}
		}
		must(simtest.CheckEmpty(s))
	})
}

func TestSim(t *testing.T) {
	simtest.Run(t, append(pauseScenarios(),
		simtest.Custom{Name: "segment/create", Run: func(w *sim.World) { simOpenOrCreate(w, false) }},
		simtest.Custom{Name: "segment/remove", Run: func(w *sim.World) { simOpenOrCreate(w, true) }},
	)...)
}
