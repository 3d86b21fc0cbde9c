//go:build !sim

package hashmap

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Root](t, 256, "seed@0 bits@8 pages@16 readied@64 inline@128")
	formattest.Struct[PageTable](t, 48, "direct@0 single@32 double@40")
	formattest.Struct[bucket](t, 16, "link@0 state@8")
	formattest.Struct[bucketPage](t, 32, "link@16")
	formattest.Number(t, "a bucket page's size", pageSize, 16320)
	formattest.Number(t, "ready", ready, 1)
}

func TestFormatOfOrders(t *testing.T) {
	x := Index{seed: 0x0123456789abcdef}
	for n := range 42 {
		key := []byte("the quick brown fox jumps over a lazy dog")[:n]
		d := xxhash.NewWithSeed(x.seed)
		_, _ = d.Write(key)
		formattest.Number(t, "the order of "+string(key), x.Order(key), d.Sum64()|1)
	}
}

// Only a map of millions of keys has every level, so this lays out the links by hand.
func TestFormatOfBucketPages(t *testing.T) {
	const page = 16 << 10
	words := make([]uint64, 7*page/8)
	mem := shm.MemoryAt(unsafe.Pointer(&words[0]), 7*page)
	x := Index{root: shm.At[Root](mem, 0), mem: mem}
	x.snapshot.Store(new(snapshot))
	words[16/8+3] = 1 * page
	words[48/8], words[(2*page+32)/8+5] = 2*page, 3*page
	words[56/8], words[(4*page+32)/8+6], words[(5*page+32)/8+7] = 4*page, 5*page, 6*page
	for b, want := range map[uint64]shm.Offset{
		7:                              128 + 7*16,
		8 + 3*1018 + 1017:              1*page + 32 + 1017*16,
		8 + (4+5)*1018:                 3*page + 32,
		8 + (4+2036+6*2036+7)*1018 + 9: 6*page + 32 + 9*16,
	} {
		found := x.bucket(b)
		formattest.Number(t, fmt.Sprint("the place of bucket ", b), mem.OffsetOf(unsafe.Pointer(found)), want)
	}
}
