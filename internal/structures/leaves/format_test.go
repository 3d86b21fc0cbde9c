//go:build !sim

package leaves

import (
	"encoding/hex"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Root](t, 24, "seed@0 tidiness@8 noMergeBefore@16")
	formattest.Struct[largeHeader](t, largeHeaderSize, "kind@8 keySize@12 valueSize@16")
	formattest.Number(t, "a large entry's size", largeSize(9, 5), 24+16+5)
	formattest.Number(t, "a cell's word", MakeWord(3, 0b101, 0x120), 3<<58|0b101<<36|0x12)
	formattest.Number(t, "a vacant cell", Vacant, 0)
	formattest.Number(t, "a cell that is gone", Gone, 1<<63)
	formattest.Number(t, "the most entries in a leaf", Capacity, 22)
	formattest.Number(t, "the largest small entry", maxSmall, 160)
	for i, kind := range []BlockKind{leafBlock, largeBlock, NodeBlock, CellsBlock, DirectoryBlock, HistoryBlock} {
		formattest.Number(t, "a kind of block", int(kind), i+1)
	}
}

func TestFormatOfALeaf(t *testing.T) {
	const at, size = 16, 80
	words := new([(at + size) / shm.WordSize]uint64)
	table := Table{Mem: shm.MemoryAt(unsafe.Pointer(words), at+size)}
	w := table.beginLeaf(at, 3, size)
	w.add(0xa1, 2<<8|3, []byte("val"), []byte("ke"))
	w.add(0xa2, isLarge|1<<8|8, []byte("the link"), []byte("k"))
	w.add(0xa3, isLarge|keyOutside|16, []byte("the linkan order"), nil)
	want := strings.ReplaceAll("0000000000000000 01 03 a1a2a3 000000 03022000 08012810 10003830 00000000", " ", "") +
		hex.EncodeToString([]byte("valke\x00\x00\x00the linkk\x00\x00\x00\x00\x00\x00\x00the linkan order"))
	leaf := leafAt(table.Mem, at, 0)
	if got := hex.EncodeToString(table.Mem.Bytes(at, leaf.size())); got != want {
		t.Errorf("a leaf is\n%s; the format says\n%s", got, want)
	}
}

// XXH3 has a way of its own for each of these lengths.
func TestFormatOfTheHash(t *testing.T) {
	var table Table
	table.SetSeed(0x0123456789abcdef)
	for size, want := range map[int]uint64{
		0: 0xcc1ca35a1b089c5c, 3: 0x45e13be634c5ac44, 7: 0xb7a062a15796fbc9, 8: 0xdc69a97e46c01130,
		16: 0xae257e8a487431f3, 100: 0x3a5d831bebf8a8e0, 200: 0xa986c08f1b30c020, 2000: 0x92b427928b16701b,
	} {
		key := []byte(strings.Repeat("casement", 250)[:size])
		formattest.Number(t, "the hash of "+strconv.Itoa(size)+" bytes", table.Hash(key), want)
	}
}
