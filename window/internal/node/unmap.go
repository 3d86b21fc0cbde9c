package node

// The garbage collector unmaps a released range, but knows nothing of its size. With a large Go
// heap, collections are so rare that the process would run out of mappings or of addresses first.
// So a collection is forced when many ranges are waiting to be unmapped.

import (
	"errors"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// blanked counts the mappings that have been released and not yet unmapped.
var blanked struct {
	bytes      atomic.Int64
	sinceForce atomic.Int64 // the bytes released since the last forced collection
}

// unmapWhenUnreachable ends a mapping that has been blanked.
func unmapWhenUnreachable(m *mapping) {
	blanked.bytes.Add(int64(m.Size()))
	blanked.sinceForce.Add(max(int64(m.Size()), blankedBudget()/mappingsPerBudget))
	runtime.AddCleanup(m, func(mem shm.Memory) {
		_ = sys.Unmap(mem)
		blanked.bytes.Add(-int64(mem.Size()))
	}, m.Memory)
}

// mappingsPerBudget is far below the kernel's usual limit of 65,530.
const mappingsPerBudget = 4096

func blankedBudget() int64 { return min(sys.AddressLimit()/8, 1<<40) }

// mapMakingRoom maps a range. It forces a garbage collection first if a collection is due, and
// again if addresses are short.
func mapMakingRoom(file *sys.File, address uintptr, at shm.Offset, size shm.Size) (shm.Memory, error) {
	const collections = 5 // cleanups run in the background, some time after each collection
	if blanked.sinceForce.Load() > blankedBudget() {
		blanked.sinceForce.Store(0)
		runtime.GC()
	}
	for i := 0; ; i++ {
		mem, err := file.MapRange(address, at, size)
		if !errors.Is(err, syscall.ENOMEM) || i == collections || i > 0 && blanked.bytes.Load() == 0 {
			return mem, err
		}
		runtime.GC()
		time.Sleep(time.Millisecond << i)
	}
}
