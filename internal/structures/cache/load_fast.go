package cache

// This is the fast path of Load. It is the hash map's, which has the argument (hashmap/load_fast.go), and
// then a look at the node's expiry. It leaves a claim and an expired entry to the slow path, so it
// writes nothing but its own guard and the entry's usage, which is a hint.

import (
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// tryLoad is load, unless it returns no context. The caller passes that to endTryLoad, once it has read the value.
func (h *Handle) tryLoad(key []byte) (lent *isync.Call[call], value []byte, found bool) {
	order := h.index.Order(key)
	bucket := h.index.PrefetchBucket(order)
	lent = h.handle.Calls.TryAcquire()
	if lent == nil {
		return nil, nil, false
	}
	if start := h.index.LinkIfReady(bucket); start != nil {
		seen, isAbsent := chain.TryFind(h.Chain.Mem, lent.State.Guard.Record, start, order)
		shm.RaceAcquire(h.Root)
		if isAbsent {
			count(&lent.State, miss)
			return lent, nil, false
		}
		if n := h.nodeWithKey(seen, key); n.isCurrentNow() {
			count(&lent.State, hit)
			n.noteUse()
			return lent, n.payload, true
		}
	}
	endTryLoad(lent)
	return nil, nil, false
}

// nodeWithKey returns the node that chain.TryFind has found, if there is one and it is the key's.
func (h *Handle) nodeWithKey(seen *chain.SmallNode, key []byte) node {
	if seen == nil {
		return node{}
	}
	seen.Prefetch()
	if !seen.HasKey(key) {
		return node{}
	}
	value := shm.MemoryOf(seen.Value(len(key)))
	if value.Size() < headerSize {
		return node{}
	}
	return node{shm.At[header](value, 0), value.All()[headerSize:]}
}

func endTryLoad(lent *isync.Call[call]) {
	chain.EndTryFind(lent.State.Guard.Record)
	lent.Release()
}
