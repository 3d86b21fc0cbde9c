package shm_test

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

// side is one goroutine's part of a round, in cache lines of its own.
type side struct {
	flag shm.Counter
	saw  uint64
	_    [14]uint64
}

// Each side stores its flag and then loads the other's, as a hazard pointer's owner and
// a reclaimer do. At least one must see the other. The words are in a mapping, because
// the race detector treats those outside Go's heap differently.
func TestLoadDoesNotPassStore(t *testing.T) {
	const batches, rounds = 50, 2000
	if runtime.GOMAXPROCS(0) < 2 {
		env.Lacks(t, "two cores", errors.ErrUnsupported)
	}
	b, err := unix.Mmap(-1, 0, rounds*int(shm.SizeOf[[2]side]()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(b) }()
	sides := shm.Array[[2]side](shm.MemoryAt(unsafe.Pointer(&b[0]), shm.Size(len(b))), 0, rounds)
	for range batches {
		clear(b)
		storeThenLoad(sides)
		for i := range sides {
			if sides[i][0].saw == 0 && sides[i][1].saw == 0 {
				t.Fatal("neither side saw the other's store")
			}
		}
	}
}

func storeThenLoad(rounds [][2]side) {
	var arrived atomic.Int64
	var both sync.WaitGroup
	for me := range 2 {
		both.Go(func() {
			for i := range rounds {
				mine, theirs := &rounds[i][me], &rounds[i][1-me]
				theirs.flag.Load() // with their line cached here, their store is slow and our load fast
				arrived.Add(1)
				for spins := 0; arrived.Load() < int64(2*(i+1)) && spins < 1000; { // the other may have no core
					spins++
				}
				mine.flag.Store(1)
				mine.saw = theirs.flag.Load()
			}
		})
	}
	both.Wait()
}
