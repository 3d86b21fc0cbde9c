package cache

// This is the fast path of Load. It is the hash map's fast path (hashmap/load_fast.go has the
// argument), followed by a look at the item's expiry. It leaves a claim and an expired entry to the
// slow path. So it writes nothing but its own guard and the entry's usage, which is a hint.

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	isync "github.com/casement/casement/internal/sync"
)

// tryLoad is the fast path of load. If it returns no context, the caller must take the slow path.
// Otherwise the caller reads the value, and then passes the context to endTryLoad.
func (h *Handle) tryLoad(key []byte) (lent *isync.Call[call], value []byte, found bool) {
	var hash uint64
	if leaves.IsShort(key) {
		hash = h.index.HashShort(leaves.Shorten(key)) // unlike Hash, this is inlined
	} else if len(key) <= layout.MaxKey {
		hash = h.index.Hash(key)
	} else {
		return nil, nil, false
	}
	lent = h.handle.Calls.TryAcquire()
	if lent == nil {
		return nil, nil, false
	}
	value, outcome := h.index.TryFind(lent.State.Guard.Record, hash, key)
	shm.RaceAcquire(h.Root)
	if outcome == leaves.Absent {
		count(&lent.State, miss)
		return lent, nil, false
	}
	if len(value) >= headerSize {
		if it := itemIn(value); it.isCurrentNow() {
			count(&lent.State, hit)
			it.noteUse()
			return lent, it.payload, true
		}
	}
	endTryLoad(lent)
	return nil, nil, false
}

func endTryLoad(lent *isync.Call[call]) {
	leaves.EndTryFind(lent.State.Guard.Record)
	lent.Release()
}
