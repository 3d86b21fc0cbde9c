package shm_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

// newMemory returns 64 bytes with room after them, so that their end is a valid Go pointer.
func newMemory() shm.Memory { return shm.MemoryAt(unsafe.Pointer(new([16]uint64)), 64) }

func TestPartLiesInsideOrIsDamage(t *testing.T) {
	m := newMemory()
	for _, c := range []struct {
		off    shm.Offset
		n      shm.Size
		inside bool
	}{
		{0, 64, true}, {63, 1, true}, {64, 0, true},
		{0, 65, false}, {64, 1, false}, {65, 0, false},
		{8, math.MaxUint64 - 7, false}, {math.MaxUint64, 2, false}, // the sums wrap
	} {
		t.Run(fmt.Sprintf("%d bytes at %d", c.n, c.off), func(t *testing.T) {
			env.Equal(t, "Contains", m.Contains(c.off, c.n), c.inside)
			var part shm.Memory
			err := fault.Try(func() { part = m.Part(c.off, c.n) })
			if !c.inside {
				env.Is(t, err, fault.ErrCorrupt, fmt.Sprintf("offset %#x", uint64(c.off)))
				return
			}
			env.OK(t, err)
			env.Equal(t, "place", m.OffsetOf(part.Base()), c.off)
			env.Equal(t, "length", len(part.All()), int(c.n))
		})
	}
}

func TestStructuresAreAlignedAndWhole(t *testing.T) {
	type pair [2]uint64
	m := newMemory()
	env.Equal(t, "place", m.OffsetOf(unsafe.Pointer(shm.At[pair](m, 48))), 48)
	env.Equal(t, "the array's last", &shm.Array[pair](m, 16, 3)[2], shm.At[pair](m, 48))
	for name, reach := range map[string]func(){
		"misaligned":          func() { shm.At[pair](m, 4) },
		"across the end":      func() { shm.At[pair](m, 56) },
		"in empty memory":     func() { shm.At[pair](shm.Memory{}, 0) },
		"beyond a part":       func() { shm.At[pair](m.Part(0, 16), 8) },
		"a misaligned array":  func() { shm.Array[pair](m, 4, 1) },
		"too long an array":   func() { shm.Array[pair](m, 16, 4) },
		"a length below zero": func() { shm.Array[pair](m, 16, -1) },
	} {
		t.Run(name, func(t *testing.T) { env.Is(t, fault.Try(reach), fault.ErrCorrupt) })
	}
}

func TestAlign(t *testing.T) {
	for n, want := range map[shm.Size]shm.Size{0: 0, 1: 64, 64: 64, 65: 128} {
		env.Equal(t, fmt.Sprint(n, " aligned"), shm.Align(n, shm.CacheLine), want)
	}
}

func TestCycleCheckFindsEveryCycleSoon(t *testing.T) {
	for lead := range 20 {
		for loop := 1; loop <= 20; loop++ {
			var check shm.CycleCheck
			visits := 0
			err := fault.Try(func() {
				for ; visits < 3*(lead+loop); visits++ {
					node := min(visits, lead+(visits-lead)%loop)
					check.Visit(shm.Offset(8 + 8*node))
				}
			})
			env.Is(t, err, fault.ErrCorrupt)
			env.Equal(t, "every node was visited first", visits >= lead+loop, true)
		}
	}
}

func TestWord(t *testing.T) {
	var w shm.Counter
	w.Store(5)
	env.Equal(t, "a stale CAS", w.CompareAndSwap(4, 9), false)
	env.Equal(t, "a CAS", w.CompareAndSwap(5, 6), true)
	env.Equal(t, "Swap", w.Swap(7), 6)
	env.Equal(t, "Add", w.Add(2), 9)
	w.Raise(8)
	env.Equal(t, "raised to less", w.Load(), 9)
	w.Raise(0b1100)
	w.SetBits(0b0110) // one is set already
	env.Equal(t, "after SetBits", w.Load(), 0b1110)
	w.ClearBits(0b0101)
	env.Equal(t, "after ClearBits", w.Load(), 0b1010)
	w.StoreRelease(1<<32 | 3)
	env.Equal(t, "the futex", *w.Futex(), 3)
}

// The sizes lie on each side of those at which Copy and Clear change their method.
func TestCopyAndClearTouchExactlyTheirBytes(t *testing.T) {
	for _, n := range []int{0, 7, 8, 9, 3 * env.KiB, 3*env.KiB + 1, 10_001, 128 * env.KiB, 128*env.KiB + 1} {
		got, want := env.Pattern(1, n+2), env.Pattern(1, n+2)
		source := env.Pattern(2, n)
		shm.Copy(got[1:n+1], source)
		copy(want[1:], source)
		env.Equal(t, fmt.Sprint("a copy of ", n, " bytes is exact"), bytes.Equal(got, want), true)
		shm.Clear(got[1 : n+1])
		clear(want[1 : n+1])
		env.Equal(t, fmt.Sprint("a clearing of ", n, " bytes is exact"), bytes.Equal(got, want), true)
	}
}
