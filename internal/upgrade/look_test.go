//go:build !sim

package upgrade

import (
	"fmt"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestLookChangesNothingAtAnyStage(t *testing.T) {
	want := Second.contents()
	for stages := range 3 {
		t.Run(fmt.Sprint(stages), func(t *testing.T) {
			f := Second.open(t)
			Advance(f, stages)
			before := fingerprint(f)
			s, isCopy, err := Look(nameOf(f), segment.Config{})
			env.Equal(t, "the copy's contents", env.Must(describe(s, err)), want)
			env.Equal(t, "it is a copy", isCopy, true)
			env.Equal(t, "it has a summary", env.Must(Summarize(nameOf(f))) != nil, stages == 0)
			env.Equal(t, "the file", fingerprint(f), before)

			env.Equal(t, "the contents", env.Must(upgraded(f)), want)
			s, isCopy, err = Look(nameOf(f), segment.Config{})
			env.Must(describe(s, err))
			env.Equal(t, "it is a copy after the upgrade", isCopy, false)
		})
	}
}

func TestLookRefusesASegmentInUse(t *testing.T) {
	f := Small.open(t)
	env.OK(t, reopen(t, f).SetLock(peek(f, slotsAt), true))
	env.Is(t, env.Err(lookedAt(f)), fault.ErrVersion, `"old"`, "is attached")
}

// A copy that holes have been punched in, as by cp --sparse=always, may be finished elsewhere.
func TestSparseCopyInMidUpgrade(t *testing.T) {
	f := Second.open(t)
	Advance(f, 1)
	whole := make([]byte, env.Must(f.Stat()).Size())
	env.Must(f.ReadAt(whole, 0))
	env.Equal(t, "the contents", env.Must(upgraded(Sample(func() []byte { return whole }).open(t))), Second.contents())
}

func TestStorageOfTheOldSegmentGoesBack(t *testing.T) {
	sparse, dense := reopen(t, Second.open(t)), Second.open(t)
	env.OK(t, reopen(t, dense).Commit(0, shm.Size(len(Second()))))
	var taken [2]int64
	for i, file := range []*sys.File{sparse, reopen(t, dense)} {
		env.OK(t, replace(file, env.Must(readHeader(file, 0))))
		_, taken[i], _ = file.Size()
	}
	if taken[1] > 2*taken[0] {
		t.Errorf("a file with no holes takes %d bytes afterwards, and a sparse one %d", taken[1], taken[0])
	}
}
