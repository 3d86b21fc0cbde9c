package hashmap

// This is the fast path of Load, for keys whose memory is their encoding and values that no user's
// code decodes. It is safe because it takes the slow path's steps, and leaves to that whatever could
// go wrong. It touches the segment only while it has a per-call context, which keeps that mapped. It
// starts only at a bucket that is ready, and so in the chain, and chain.TryFind has the argument from
// there on. The value is copied before the hazards are cleared. Nothing panics, so nothing is deferred.

import (
	"encoding/binary"
	"unsafe"

	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

// Load returns the value of a key.
func (t *Typed[K, V]) Load(k K) (v V, ok bool, err error) {
	if !t.hasFastPath {
		return t.Typed.Load(k)
	}
	x, key := t.index, t.keys.View(&k)
	var order uint64
	if len(key) == 8 {
		order = x.wordOrder(binary.LittleEndian.Uint64(key)) // which is inlined
	} else {
		order = x.Order(key)
	}
	bucket := x.PrefetchBucket(order)
	call := t.calls.TryAcquire()
	if call == nil {
		return t.Typed.Load(k)
	}
	start := x.LinkIfReady(bucket)
	if start == nil {
		call.Release()
		return t.Typed.Load(k)
	}
	g := call.State.Guard.Record
	n, isAbsent := chain.TryFind(x.mem, g, start, order)
	shm.RaceAcquire(t.root)
	if n != nil && n.HasKey(key) {
		value := n.Value(len(key))
		shm.Step(shm.Plain)
		if t.isFlat && len(value) == int(unsafe.Sizeof(v)) {
			v, ok = *(*V)(unsafe.Pointer(unsafe.SliceData(value))), true
		} else {
			v, ok = t.decode(value)
		}
	}
	chain.EndTryFind(g)
	call.Release()
	if ok || isAbsent {
		return v, ok, nil
	}
	return t.Typed.Load(k)
}

// decode has a V of its own, so that Load's can stay in a register.
func (t *Typed[K, V]) decode(value []byte) (v V, ok bool) {
	err := t.Values.Decode(value, &v)
	return v, err == nil
}
