//go:build capi

// Capi is libcasement.so, the library for C and Python. casement.h documents it, and the Makefile builds it.
//
// A call enters at casement.c, is converted to Go's types here, and is made by package binding.
package main

// #include "private.h"
import "C"

import (
	"unsafe"

	"github.com/casement/casement/capi/internal/binding"
	"github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/segment"
)

func main() {}

//export goClose
func goClose(h C.casement_handle) C.casement_status {
	return statusOf(binding.Close(binding.Handle(h)))
}

//export goOpenSegment
func goOpenSegment(name *C.char, size C.int64_t, out *C.casement_handle, outDescriptor *C.int) C.casement_status {
	forget := func(descriptor int) { C.forget_descriptor(C.int(descriptor)) }
	h, descriptor, err := binding.OpenSegment(C.GoString(name), int64(size), forget)
	*out, *outDescriptor = C.casement_handle(h), C.int(descriptor)
	return statusOf(err)
}

//export goRemoveSegment
func goRemoveSegment(name *C.char) C.casement_status {
	return statusOf(segment.Remove(C.GoString(name)))
}

//export goOpen
func goOpen(in C.casement_handle, kind C.casement_kind, name *C.char, o *C.casement_options, out *C.casement_handle) C.casement_status {
	h, err := binding.Open(binding.Handle(in), binding.Kind(kind), C.GoString(name), binding.Options{
		Type:     binding.Type(o._type),
		MaxBytes: int64(o.max_bytes),
		QueueOptions: binding.QueueOptions{
			Limit:              int64(o.limit),
			AckDeadline:        binding.Milliseconds(o.ack_deadline_ms),
			DeadLetter:         C.GoString(o.dead_letter),
			DeadLetterAttempts: int64(o.dead_letter_attempts),
			AutoRemove:         o.auto_remove != 0,
		},
	})
	*out = C.casement_handle(h)
	return statusOf(err)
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
func goPush(h C.casement_handle, data unsafe.Pointer, size C.size_t, timeout C.int64_t) C.casement_status {
	message, err := binding.Readable("data", data, uint64(size))
	if err != nil {
		return statusOf(err)
	}
	return statusOf(binding.Push(binding.Handle(h), message, binding.Milliseconds(timeout)))
}

//export goCloseSend
func goCloseSend(h C.casement_handle) C.casement_status {
	return statusOf(binding.CloseSend(binding.Handle(h)))
}

//export goReceive
func goReceive(h C.casement_handle, timeout C.int64_t, out *C.casement_message) C.casement_status {
	m, err := binding.Receive(binding.Handle(h), binding.Milliseconds(timeout))
	return deliver(out, m, err)
}

//export goPop
func goPop(h C.casement_handle, timeout C.int64_t, room unsafe.Pointer, capacity C.size_t, out *C.casement_message) C.casement_status {
	buffer, err := binding.Writable("buffer", room, uint64(capacity))
	if err != nil {
		return statusOf(err)
	}
	m, err := binding.Pop(binding.Handle(h), binding.Milliseconds(timeout), buffer)
	return deliver(out, m, err)
}

//export goAck
func goAck(h C.casement_handle) C.casement_status {
	return statusOf(binding.Ack(binding.Handle(h)))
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
	*out = C.casement_handle(h)
	return statusOf(err)
}

//export goLoad
func goLoad(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, out *C.casement_message) C.casement_status {
	key, err := binding.Readable("key", keyData, uint64(keySize))
	if err != nil {
		return statusOf(err)
	}
	m, err := binding.Load(binding.Handle(h), key)
	return deliver(out, m, err)
}

//export goStore
func goStore(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t, valueData unsafe.Pointer, valueSize C.size_t, ttl C.int64_t) C.casement_status {
	key, err := binding.Readable("key", keyData, uint64(keySize))
	if err != nil {
		return statusOf(err)
	}
	value, err := binding.Readable("value", valueData, uint64(valueSize))
	if err != nil {
		return statusOf(err)
	}
	return statusOf(binding.Store(binding.Handle(h), key, value, binding.Milliseconds(ttl)))
}

//export goDelete
func goDelete(h C.casement_handle, keyData unsafe.Pointer, keySize C.size_t) C.casement_status {
	key, err := binding.Readable("key", keyData, uint64(keySize))
	if err != nil {
		return statusOf(err)
	}
	return statusOf(binding.Delete(binding.Handle(h), key))
}

//export goKeys
func goKeys(of C.casement_handle, out *C.casement_handle) C.casement_status {
	h, err := binding.Keys(binding.Handle(of))
	*out = C.casement_handle(h)
	return statusOf(err)
}

// deliver fills in a zeroed casement_message, unless the call has failed.
func deliver(out *C.casement_message, m binding.Message, err error) C.casement_status {
	if err != nil {
		return statusOf(err)
	}
	out.handle, out.size = C.casement_handle(m.Handle), C.size_t(len(m.Data))
	out.attempts, out.missed = C.int64_t(m.Attempts), C.int64_t(m.Missed)
	out.data = unsafe.Pointer(out) // memcpy takes no null pointer, even for no bytes
	if len(m.Data) > 0 {
		out.data = unsafe.Pointer(&m.Data[0])
	}
	return C.CASEMENT_OK
}
