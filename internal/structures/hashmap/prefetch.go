package hashmap

import (
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// PrefetchGroup is how many keys Prefetch takes: about as many cache misses as a core can have under way.
const PrefetchGroup = 16

// Prefetch asks for the buckets of some keys, and then for the first node of each. One call waits for
// its misses one after another, so a batch in a large map is quicker if it has them overlap first.
// It is only a hint, and does nothing unless h is a hash map's.
func Prefetch(h *keyed.Handle, keys [][]byte) {
	x, isMap := h.Index().(*Index)
	if !isMap {
		return
	}
	call := h.Calls().TryAcquireAny() // which keeps the segment mapped
	if call == nil {
		return
	}
	var buckets [PrefetchGroup]shm.Offset
	for i, key := range keys {
		buckets[i] = x.PrefetchBucket(x.Order(key))
	}
	for _, bucket := range buckets[:len(keys)] {
		if start := x.LinkIfReady(bucket); start != nil {
			chain.PrefetchAfter(x.mem, start)
		}
	}
	call.Release()
}
