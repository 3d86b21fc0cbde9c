//go:build sim

package simkeyed

// What the scenarios of structures that are made of leaves must know about those.

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/testing/simtest"
)

// LargeSize is that of a key or a value which is too long for a leaf.
const LargeSize = 48

// HashedInt returns a key whose hash begins with the three bits of k, so that a scenario can choose its cell.
func HashedInt(k int) int {
	return hashed(k, func(n int) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(n)) })
}

// HashedString is HashedInt for a string, which is too long for a leaf if k is odd.
func HashedString(k int) string {
	key := func(n int) []byte { return fmt.Append(nil, SortedString(k), n) }
	return string(key(hashed(k, key)))
}

// SortedString returns a key that rises with k, and is too long for a leaf if k is odd.
func SortedString(k int) string {
	return fmt.Sprint("the same start ", k, strings.Repeat(".", k%2*LargeSize))
}

func hashed(k int, key func(n int) []byte) int {
	var table leaves.Table
	table.SetSeed(0) // as it is under the scheduler
	n := k
	for int(table.Hash(key(n))>>61) != k%8 {
		n += keys
	}
	return n
}

// CutShort is for a scenario's Dying. The client dies in op, just before the CAS that would change a leaf's cell.
func CutShort(op Op) Op {
	return func(c *Client) {
		blocks := c.Blocks()
		c.DieAt(func(step shm.Op, word *uint64) bool {
			if step != shm.Write {
				return false
			}
			w := leaves.Word(*word)
			return w.Live() != 0 && slices.ContainsFunc(blocks, func(b simtest.Block) bool { return b.At == int(w.Block()) })
		})
		op(c)
	}
}
