//go:build !sim

package sys_test

import (
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

// The model has each page's first byte, which is zero unless the page is committed.
func TestMemoryFileCommitsAndPunches(t *testing.T) {
	const pages = 200
	page := os.Getpagesize()
	rapid.Check(t, func(t *rapid.T) {
		f := env.Must(sys.CreateInMemory(int64(pages * page)))
		defer f.Close()
		mem, model := env.Must(f.Map(0, shm.Size(pages*page))).All(), make([]byte, pages)
		for step := range byte(8) {
			from := rapid.IntRange(0, 2*pages-1).Draw(t, "from") * page / 2
			to := rapid.IntRange(2*from/page+1, 2*pages).Draw(t, "to") * page / 2
			if rapid.Bool().Draw(t, "punches") {
				env.OK(t, f.Punch(shm.Offset(from), shm.Size(to-from)))
				clear(model[min((from+page-1)/page, to/page) : to/page])
				continue
			}
			env.OK(t, f.Commit(shm.Offset(from), shm.Size(to-from)))
			for p := from / page; p*page < to; p++ {
				env.Equal(t, "a page that has just been committed", mem[p*page], model[p])
				mem[p*page], model[p] = step+1, step+1
			}
		}
		data, read, count := env.Must(f.Data(sys.Extent{Size: 1 << 40})), make([]byte, len(mem)+1), 0
		env.Equal(t, "bytes read", env.Must(f.ReadAt(read, 0)), len(mem))
		for p, want := range model {
			at := shm.Offset(p * page)
			isData := slices.ContainsFunc(data, func(e sys.Extent) bool { return e.At <= at && at < e.End() })
			env.Equal(t, "a page's byte, and whether it is data", [2]any{read[at], isData}, [2]any{want, want != 0})
			count += int(min(want, 1))
		}
		_, committed, err := f.Size()
		env.Equal(t, "committed", [2]any{committed, err}, [2]any{int64(count * page), nil})
	})
}

func TestMemoryFileLocksEndWithTheirDescription(t *testing.T) {
	f := env.Must(sys.CreateInMemory(env.MiB))
	other := env.Must(f.Reopen())
	defer other.Close()
	env.OK(t, f.SetLock(7, true))
	env.OK(t, other.SetLock(7, false))
	env.Is(t, other.SetLock(7, true), fault.ErrBusy)
	env.Equal(t, "who sees a lock", [3]bool{f.Locked(7), other.Locked(7), other.Locked(8)}, [3]bool{false, true, false})
	env.OK(t, f.Close())
	env.Equal(t, "after Close", other.Locked(7), false)
	env.Is(t, f.Commit(0, 1), fault.ErrClosed)
}
