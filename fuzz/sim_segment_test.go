//go:build sim

package fuzz_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// founding has two peers open or create one named segment. Each leaves a named
// value in it and closes it. If unlink is set, the second then removes it.
func founding(w *sim.World, unlink bool) {
	name := fmt.Sprint("casement-sim-", os.Getpid())
	path, _ := core.Path(name)
	defer os.Remove(path)
	must := func(err error) {
		if err != nil {
			w.Failf("%v", err)
		}
	}
	var opened, unlinking, unlinked bool
	signed := map[string]bool{}
	for _, who := range []string{"a", "b"} {
		w.Peer(who).Go(sim.AtOnce, func() {
			s, err := segment.OpenOrCreate(name, core.MinSize)
			must(err)
			opened = true
			_, err = offptr.Named[int](s, who, nil)
			must(err)
			signed[who] = true
			must(s.Close())
			if unlink && who == "b" {
				unlinking = true
				must(segment.Remove(name))
				unlinked = true
			}
		})
	}
	w.Race()
	w.Peer("judge").Do(func() {
		s, err := segment.Open(name)
		if errors.Is(err, fs.ErrNotExist) && (!opened || unlinking) {
			return
		}
		must(err)
		must(s.Check())
		for _, who := range []string{"a", "b"} {
			switch err := offptr.RemoveNamed(s, who); {
			case err == nil && unlinked && who == "b":
				w.Failf("the segment that was removed is still there")
			case !errors.Is(err, fs.ErrNotExist) || signed[who] && !unlinking:
				must(err)
			}
		}
		must(checkEmpty(s))
	})
}

var _ = func() bool {
	for i, name := range []string{"segment/create", "segment/remove"} {
		races = append(races, race{name: name, play: func(w *sim.World, _ aftermath) { founding(w, i == 1) }, aftermaths: []aftermath{ticked}})
	}
	return true
}()
