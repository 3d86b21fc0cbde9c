package agent

import (
	"bytes"
	"encoding/binary"

	"github.com/casement/casement/window/internal/message"
)

const combinerBits = 12

// Combiner adds up the integer deltas that a batch has for one key, so that the key is sent and updated once. Where words
// are counted, most keys are repeats. Sums of floats depend on their order, and so are never combined.
//
// It is a direct-mapped cache of the latest keys. A key that has lost its slot is just sent again. A slot is only
// a hint, so it needs no clearing between batches.
type Combiner [1 << combinerBits]struct {
	tag   uint32 // the low half of the key's hash
	entry uint32 // which key of its node's batch it was
}

// Add is b.Add for a batch of AddInt. hash is the key's.
func (c *Combiner) Add(b *Batch, index int, hash uint64, key, delta []byte) error {
	slot := &c[hash>>(64-combinerBits)]
	if slot.tag == uint32(hash) && b.addToEntry(int(slot.entry), key, delta) {
		return nil
	}
	slot.tag, slot.entry = uint32(hash), uint32(len(b.entries))
	return b.Add(index, key, delta)
}

// addToEntry adds a delta to that of an entry, if b has such an entry and it is for this key.
func (b *Batch) addToEntry(entry int, key, delta []byte) (ok bool) {
	if entry >= len(b.entries) {
		return false
	}
	r := message.Read(b.request[b.entries[entry].start:])
	if !bytes.Equal(r.Bytes(), key) {
		return false
	}
	sum := r.Bytes()
	binary.NativeEndian.PutUint64(sum, binary.NativeEndian.Uint64(sum)+binary.NativeEndian.Uint64(delta))
	return true
}
