//go:build !sim

package sys

import (
	"fmt"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func newPart(t *testing.T) (whole, part *File) {
	whole = env.Must(CreateAnonymous())
	t.Cleanup(func() { _ = whole.Close() })
	env.OK(t, whole.Truncate(16*env.MiB))
	return whole, whole.Part(8 * env.MiB)
}

func TestPartCountsFromItsBase(t *testing.T) {
	whole, part := newPart(t)
	const page = 64 * env.KiB
	mem := env.Must(part.Map(0, 3*page))
	defer func() { _ = Unmap(mem) }()
	for i := range mem.All() {
		mem.All()[i] = 1
	}
	env.OK(t, part.Punch(page, page))
	env.OK(t, part.Close())
	data := env.Must(whole.Data(Extent{0, 8*env.MiB + 3*page}))
	env.Equal(t, "the data", fmt.Sprint(data), fmt.Sprint([]Extent{{8 * env.MiB, page}, {8*env.MiB + 2*page, page}}))
}

func TestPartLeavesTheLocksAlone(t *testing.T) {
	whole, part := newPart(t)
	other := env.Must(OpenInherited(whole.Descriptor()))
	defer other.Close()
	env.Must(whole.TryLock(Extent{10, 10}))
	env.OK(t, part.SetLock(15, false))
	held, _, err := other.FindLock(Extent{15, 1})
	env.OK(t, err)
	env.Equal(t, "the lock", held, Extent{10, 10})
}
