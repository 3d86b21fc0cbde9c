//go:build sim

package simkeyed

import (
	"slices"
	"testing"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/simtest"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
)

// CheckBesideReuse frees a structure's blocks before each step of a Check. Their next owner fills them with
// what looks like a staged word, and names what looks like a commit's record. Check must not write to that.
func CheckBesideReuse(t *testing.T, open func(*segment.Segment, string) (Handle, error)) {
	s := env.Must(segment.Anonymous(env.MiB))
	defer s.Close()
	file := env.Must(s.File())
	defer file.Close()
	checker := env.Must(segment.FromFile(file))
	defer checker.Close()
	h, a := env.Must(open(s, Object)), object.Of(s)
	newBlock := func(words int) (shm.Offset, []uint64) {
		at := env.Must(a.Allocator.NewLoose(shm.Size(words) * shm.WordSize))
		return at, shm.Array[uint64](a.Segment.Mem, at, words)
	}
	undecided := []uint64{4: 1 << 32, 15: 0} // with one place
	recordAt, record := newBlock(len(undecided))
	copy(record, undecided)
	var reused []shm.Offset
	reuse := func() {
		env.Check(h.Clear())
		for words := 6; words <= 16; words += 2 {
			for range 4 {
				at, block := newBlock(words)
				copy(block, slices.Repeat([]uint64{offptr.Staged | uint64(recordAt/16)}, words))
				reused = append(reused, at)
			}
		}
	}
	for step := 0; ; step++ {
		for k := range 5 {
			env.OK(t, h.Store(k, 1))
		}
		_, err := simtest.Interrupt(map[int]func(){step: reuse}, checker.Check)
		if err != nil || !slices.Equal(record, undecided) {
			t.Fatalf("with its blocks reused at step %d, Check returns %v and leaves another's block as %x", step, err, record)
		}
		if reused == nil { // it has no such step
			return
		}
		for _, at := range reused {
			env.OK(t, a.Allocator.FreeLoose(at))
		}
		reused = nil
	}
}
