package leaves

import (
	"encoding/binary"
	"math/bits"

	"github.com/zeebo/xxh3"
)

// Hash returns the hash of a key, with the table's seed.
func (t *Table) Hash(key []byte) uint64 {
	if IsShort(key) {
		return t.HashShort(Shorten(key))
	}
	return xxh3.HashSeed(key, t.seed)
}

// ShortKey is a key of 8 to 16 bytes, the commonest sizes, as two words that may overlap. It is
// hashed and compared without a function call.
type ShortKey struct {
	first, last uint64
	size        uint64
}

// IsShort reports whether a key can be a ShortKey.
func IsShort(key []byte) bool { return len(key) >= 8 && len(key) <= 16 }

// Shorten returns the ShortKey of a key for which IsShort is true.
func Shorten(key []byte) ShortKey {
	return ShortKey{binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[len(key)-8:]), uint64(len(key))}
}

// HashShort is Hash for a short key: two multiplications, each folded to a word.
func (t *Table) HashShort(k ShortKey) uint64 {
	const multiplier = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(k.first^t.seed, k.last^t.otherSeed)
	high, low = bits.Mul64(high^low^k.size, multiplier)
	return high ^ low
}

// SetSeed sets the seed, and derives from it a second seed for a short key's last word.
func (t *Table) SetSeed(seed uint64) { t.seed, t.otherSeed = seed, (seed+1)*0xbf58476d1ce4e5b9 }

// HeadOf returns the first eight bytes of b as a big-endian number, padded with zeros.
func HeadOf(b []byte) uint64 {
	if len(b) >= 8 {
		return binary.BigEndian.Uint64(b)
	}
	var head uint64
	for i, c := range b {
		head |= uint64(c) << (56 - 8*i)
	}
	return head
}
