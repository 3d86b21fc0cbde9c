package hashmap

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// XXH64's constants.
const (
	prime1 = 0x9e3779b185ebca87
	prime2 = 0xc2b2ae3d27d4eb4f
	prime3 = 0x165667b19e3779f9
	prime4 = 0x85ebca77c2b2ae63
	prime5 = 0x27d4eb2f165667c5

	stripeSize = 32
)

// Order is XXH64 of the key with the map's seed, made odd. The module has no seeded form
// that is quick for a key of less than a stripe, so that case is written out.
func (x *Index) Order(key []byte) uint64 {
	if len(key) == 8 {
		return x.wordOrder(binary.LittleEndian.Uint64(key))
	}
	if len(key) >= stripeSize {
		return longOrder(x.seed, key)
	}
	h := x.seed + prime5 + uint64(len(key))
	i := 0
	for ; i+8 <= len(key); i += 8 {
		h = mixWord(h, binary.LittleEndian.Uint64(key[i:i+8]))
	}
	if i+4 <= len(key) {
		h = bits.RotateLeft64(h^uint64(binary.LittleEndian.Uint32(key[i:i+4]))*prime1, 23)*prime2 + prime3
		i += 4
	}
	for ; i < len(key); i++ {
		h = bits.RotateLeft64(h^uint64(key[i])*prime5, 11) * prime1
	}
	return avalanche(h) | 1
}

// wordOrder is Order for a key of eight bytes, the commonest.
func (x *Index) wordOrder(key uint64) uint64 { return avalanche(mixWord(x.seed+prime5+8, key)) | 1 }

func mixWord(h, word uint64) uint64 {
	return bits.RotateLeft64(h^bits.RotateLeft64(word*prime2, 31)*prime1, 27)*prime1 + prime4
}

func avalanche(h uint64) uint64 {
	h = (h ^ h>>33) * prime2
	h = (h ^ h>>29) * prime3
	return h ^ h>>32
}

func longOrder(seed uint64, key []byte) uint64 {
	var d xxhash.Digest
	d.ResetWithSeed(seed)
	_, _ = d.Write(key)
	return d.Sum64() | 1
}
