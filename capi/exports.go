//go:build capi

// Capi is the engine of libcasement, the library for C and Python. casement.h documents it, and build.sh builds it.
//
// A call enters at loader/calls.c, is converted to Go's types here, and is made by package binding.
package main

// #include "private.h"
import "C"

import (
	"time"
	"unsafe"

	"github.com/casement/casement/capi/internal/binding"
	"github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/internal/sys"
)

func main() {}

//export goStart
func goStart(h *C.struct_host, outThreadKey *C.pthread_key_t) {
	host, sys.HoldOffForks = h, holdOffForks
	binding.NumberHandlesBy((*uint64)(unsafe.Pointer(h.next_handle)))
	*outThreadKey = C.engine_thread_key
	time.AfterFunc(time.Hour, nil).Stop() // which opens the runtime's descriptors, while the loader has room for them
}

//export goCountCallers
func goCountCallers(threads C.int) { binding.CountCallers(int(threads)) }

//export goClose
func goClose(h C.casement_handle) C.casement_status {
	return statusOf(binding.Close(binding.Handle(h)))
}

//export goOpenSegment
func goOpenSegment(name *C.char, size C.int64_t, out *C.casement_handle, outDescriptor *C.int) C.casement_status {
	h, descriptor, err := binding.OpenSegment(C.GoString(name), int64(size), forgetDescriptor)
	*outDescriptor = C.int(descriptor)
	return giveHandle(out, h, err)
}

//export goSegmentFile
func goSegmentFile(h C.casement_handle, out *C.int) C.casement_status {
	descriptor, err := binding.SegmentFile(binding.Handle(h))
	return giveDescriptor(out, descriptor, err)
}

//export goRemoveSegment
func goRemoveSegment(name *C.char) C.casement_status {
	return statusOf(binding.RemoveSegment(C.GoString(name)))
}

//export goOpen
func goOpen(in C.casement_handle, kind C.casement_kind, name *C.char, o C.casement_options, out *C.casement_handle) C.casement_status {
	h, err := binding.Open(binding.Handle(in), binding.Kind(kind), C.GoString(name), binding.Options{
		Type:      binding.Type(o._type &^ C.CASEMENT_EXISTING),
		MustExist: o._type&C.CASEMENT_EXISTING != 0,
		MaxBytes:  int64(o.max_bytes),
		QueueOptions: binding.QueueOptions{
			Limit:              int64(o.limit),
			AckDeadline:        binding.Milliseconds(o.ack_deadline_ms),
			DeadLetter:         C.GoString(o.dead_letter),
			DeadLetterAttempts: int64(o.dead_letter_attempts),
			AutoRemove:         o.auto_remove != 0,
		},
	})
	return giveHandle(out, h, err)
}

//export goTypes
func goTypes(h C.casement_handle, outKey, outValue *C.casement_type) C.casement_status {
	key, value, err := binding.Types(binding.Handle(h))
	*outKey, *outValue = C.casement_type(key), C.casement_type(value)
	return statusOf(err)
}

//export goLen
func goLen(h C.casement_handle, out *C.int64_t) C.casement_status {
	n, err := binding.Len(binding.Handle(h))
	*out = C.int64_t(n)
	return statusOf(err)
}

//export goPush
func goPush(h C.casement_handle, data unsafe.Pointer, size C.size_t, delay, timeout C.int64_t) C.casement_status {
	var a arguments
	message := a.readable("data", data, size)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.Push(binding.Handle(h), message, binding.Milliseconds(delay), binding.Milliseconds(timeout)))
}

//export goPushParts
func goPushParts(h C.casement_handle, first *C.casement_part, count C.size_t, timeout C.int64_t) C.casement_status {
	var a arguments
	var parts [][]byte
	for _, part := range arrayOf(&a, "parts", first, count) {
		parts = append(parts, a.readable("a part", part.data, part.size))
	}
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.PushParts(binding.Handle(h), parts, binding.Milliseconds(timeout)))
}

//export goPushInPlace
func goPushInPlace(h C.casement_handle, size C.size_t, fill C.casement_fill, context unsafe.Pointer, timeout C.int64_t) C.casement_status {
	filled := func(room []byte) bool { return callFill(fill, room, context) }
	return statusOf(binding.PushInPlace(binding.Handle(h), uint64(size), filled, binding.Milliseconds(timeout)))
}

//export goCloseSend
func goCloseSend(h C.casement_handle) C.casement_status {
	return statusOf(binding.CloseSend(binding.Handle(h)))
}

//export goReceive
func goReceive(h C.casement_handle, timeout C.int64_t, room unsafe.Pointer, capacity C.size_t, out *C.casement_message) C.casement_status {
	var a arguments
	buffer := a.buffer(room, capacity)
	if a.err != nil {
		return statusOf(a.err)
	}
	if room == nil {
		buffer = nil
	}
	m, err := binding.Receive(binding.Handle(h), binding.Milliseconds(timeout), buffer)
	return giveMessage(out, m, err)
}

//export goPop
func goPop(h C.casement_handle, timeout C.int64_t, room unsafe.Pointer, capacity C.size_t, inPlace bool, out *C.casement_message) C.casement_status {
	var a arguments
	buffer := a.buffer(room, capacity)
	if a.err != nil {
		return statusOf(a.err)
	}
	m, err := binding.Pop(binding.Handle(h), binding.Milliseconds(timeout), buffer, inPlace)
	return giveMessage(out, m, err)
}

//export goAck
func goAck(h C.casement_handle) C.casement_status {
	return statusOf(binding.Ack(binding.Handle(h)))
}

//export goFinish
func goFinish(h C.casement_handle) C.casement_status {
	return statusOf(binding.Finish(binding.Handle(h)))
}

//export goNack
func goNack(h C.casement_handle, delay C.int64_t) C.casement_status {
	return statusOf(binding.Nack(binding.Handle(h), binding.Milliseconds(delay)))
}

//export goPostpone
func goPostpone(h C.casement_handle, delay C.int64_t) C.casement_status {
	return statusOf(binding.Postpone(binding.Handle(h), binding.Milliseconds(delay)))
}

//export goFail
func goFail(h C.casement_handle, text *C.char) C.casement_status {
	return statusOf(binding.Fail(binding.Handle(h), C.GoString(text)))
}

//export goHistory
func goHistory(h C.casement_handle, outFailures *C.int64_t, outError **C.char) C.casement_status {
	failures, lastError, err := binding.History(binding.Handle(h))
	*outFailures, *outError = C.int64_t(failures), (*C.char)(unsafe.Pointer(lastError))
	return statusOf(err)
}

//export goSetBackoff
func goSetBackoff(h C.casement_handle, first *C.int64_t, count C.size_t) C.casement_status {
	var a arguments
	delays := arrayOf(&a, "delays_ms", (*binding.Milliseconds)(first), count)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.SetBackoff(binding.Handle(h), delays))
}

//export goExtend
func goExtend(h C.casement_handle) C.casement_status {
	return statusOf(binding.Extend(binding.Handle(h)))
}

//export goSubscribe
func goSubscribe(to C.casement_handle, name *C.char, start C.casement_start, out *C.casement_handle) C.casement_status {
	var position *string
	if name != nil {
		position = new(C.GoString(name))
	}
	h, err := binding.Subscribe(binding.Handle(to), position, topic.Start(start))
	return giveHandle(out, h, err)
}

//export goAcquire
func goAcquire(of C.casement_handle, timeout C.int64_t, out *C.casement_handle) C.casement_status {
	h, err := binding.Acquire(binding.Handle(of), binding.Milliseconds(timeout))
	return giveHandle(out, h, err)
}

//export goDescriptor
func goDescriptor(h C.casement_handle, out *C.int) C.casement_status {
	descriptor, err := binding.Descriptor(binding.Handle(h))
	return giveDescriptor(out, descriptor, err)
}

//export goRoomDescriptor
func goRoomDescriptor(h C.casement_handle, out *C.int) C.casement_status {
	descriptor, err := binding.RoomDescriptor(binding.Handle(h))
	return giveDescriptor(out, descriptor, err)
}

//export goAbandonPush
func goAbandonPush(h C.casement_handle) C.casement_status {
	return statusOf(binding.AbandonPush(binding.Handle(h)))
}

//export goLoad
func goLoad(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, out *C.casement_message) C.casement_status {
	var a arguments
	key := a.readable("key", keyData, keySize)
	if a.err != nil {
		return statusOf(a.err)
	}
	m, err := binding.Load(binding.Handle(h), key)
	return giveMessage(out, m, err)
}

//export goLoadInto
func goLoadInto(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, room unsafe.Pointer, capacity C.size_t, out *C.size_t) C.casement_status {
	var a arguments
	key, buffer := a.readable("key", keyData, keySize), a.buffer(room, capacity)
	if a.err != nil {
		return statusOf(a.err)
	}
	size, err := binding.LoadInto(binding.Handle(h), key, buffer)
	return giveSize(out, size, err)
}

//export goContains
func goContains(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t) C.casement_status {
	var a arguments
	key := a.readable("key", keyData, keySize)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.Contains(binding.Handle(h), key))
}

//export goStore
func goStore(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, valueData unsafe.Pointer, valueSize C.size_t, ttl C.int64_t) C.casement_status {
	var a arguments
	key, value := a.readable("key", keyData, keySize), a.readable("value", valueData, valueSize)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.Store(binding.Handle(h), key, value, binding.Milliseconds(ttl)))
}

//export goDelete
func goDelete(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t) C.casement_status {
	var a arguments
	key := a.readable("key", keyData, keySize)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.Delete(binding.Handle(h), key))
}

//export goTake
func goTake(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, room unsafe.Pointer, capacity C.size_t, out *C.size_t) C.casement_status {
	var a arguments
	key, buffer := a.readable("key", keyData, keySize), a.buffer(room, capacity)
	if a.err != nil {
		return statusOf(a.err)
	}
	size, err := binding.Take(binding.Handle(h), key, buffer)
	return giveSize(out, size, err)
}

//export goStoreIfAbsent
func goStoreIfAbsent(
	h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, valueData unsafe.Pointer, valueSize C.size_t, ttl C.int64_t, out *C.int,
) C.casement_status {
	var a arguments
	key, value := a.readable("key", keyData, keySize), a.readable("value", valueData, valueSize)
	if a.err != nil {
		return statusOf(a.err)
	}
	isStored, err := binding.StoreIfAbsent(binding.Handle(h), key, value, binding.Milliseconds(ttl))
	return giveFlag(out, isStored, err)
}

//export goCompareAndSwap
func goCompareAndSwap(
	h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, oldData unsafe.Pointer, oldSize C.size_t,
	valueData unsafe.Pointer, valueSize C.size_t, out *C.int,
) C.casement_status {
	var a arguments
	key, old, value := a.readable("key", keyData, keySize), a.readable("old", oldData, oldSize), a.readable("value", valueData, valueSize)
	if a.err != nil {
		return statusOf(a.err)
	}
	isSwapped, err := binding.CompareAndSwap(binding.Handle(h), key, old, value)
	return giveFlag(out, isSwapped, err)
}

//export goAdd
func goAdd(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, amount, ttl C.int64_t, out *C.int64_t) C.casement_status {
	var a arguments
	key := a.readable("key", keyData, keySize)
	if a.err != nil {
		return statusOf(a.err)
	}
	sum, err := binding.Add(binding.Handle(h), key, int64(amount), binding.Milliseconds(ttl))
	*out = C.int64_t(sum)
	return statusOf(err)
}

//export goCursor
func goCursor(of C.casement_handle, withValues bool, out *C.casement_handle) C.casement_status {
	h, err := binding.Cursor(binding.Handle(of), withValues)
	return giveHandle(out, h, err)
}

//export goNextBatch
func goNextBatch(of C.casement_handle, out *C.casement_batch) C.casement_status {
	h, entries, err := binding.NextBatch(binding.Handle(of))
	out.entries, out.count = (*C.casement_entry)(unsafe.Pointer(unsafe.SliceData(entries))), C.size_t(len(entries))
	return giveHandle(&out.handle, h, err)
}

//export goCompute
func goCompute(in C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, out *C.casement_handle) C.casement_status {
	var a arguments
	key := a.readable("key", keyData, keySize)
	if a.err != nil {
		return statusOf(a.err)
	}
	h, err := binding.Compute(binding.Handle(in), key)
	return giveHandle(out, h, err)
}

//export goSupply
func goSupply(h C.casement_handle, valueData unsafe.Pointer, valueSize C.size_t, ttl C.int64_t) C.casement_status {
	var a arguments
	value := a.readable("value", valueData, valueSize)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.Supply(binding.Handle(h), value, binding.Milliseconds(ttl)))
}

//export goBegin
func goBegin(in C.casement_handle, out *C.casement_handle) C.casement_status {
	h, err := binding.Begin(binding.Handle(in))
	return giveHandle(out, h, err)
}

//export goTxLoad
func goTxLoad(tx, h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, room unsafe.Pointer, capacity C.size_t, out *C.size_t) C.casement_status {
	var a arguments
	key, buffer := a.readable("key", keyData, keySize), a.buffer(room, capacity)
	if a.err != nil {
		return statusOf(a.err)
	}
	size, err := binding.LoadIn(binding.Handle(tx), binding.Handle(h), key, buffer)
	return giveSize(out, size, err)
}

//export goTxStore
func goTxStore(tx, h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, valueData unsafe.Pointer, valueSize C.size_t) C.casement_status {
	var a arguments
	key, value := a.readable("key", keyData, keySize), a.readable("value", valueData, valueSize)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.StoreIn(binding.Handle(tx), binding.Handle(h), key, value))
}

//export goTxDelete
func goTxDelete(tx, h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t) C.casement_status {
	var a arguments
	key := a.readable("key", keyData, keySize)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.DeleteIn(binding.Handle(tx), binding.Handle(h), key))
}

//export goTxPush
func goTxPush(tx, h C.casement_handle, data unsafe.Pointer, size C.size_t, delay C.int64_t) C.casement_status {
	var a arguments
	message := a.readable("data", data, size)
	if a.err != nil {
		return statusOf(a.err)
	}
	return statusOf(binding.PushIn(binding.Handle(tx), binding.Handle(h), message, binding.Milliseconds(delay)))
}

//export goTxAck
func goTxAck(tx, h C.casement_handle) C.casement_status {
	return statusOf(binding.AckIn(binding.Handle(tx), binding.Handle(h)))
}

//export goCommit
func goCommit(tx C.casement_handle, timeout C.int64_t) C.casement_status {
	return statusOf(binding.Commit(binding.Handle(tx), binding.Milliseconds(timeout)))
}
