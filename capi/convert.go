//go:build capi

package main

// The conversions of a call's inputs and outputs.

// #include "private.h"
import "C"

import (
	"unsafe"

	"github.com/casement/casement/capi/internal/binding"
)

// arguments checks the memory that a call is given, and keeps the first error.
type arguments struct{ err error }

func (a *arguments) readable(parameter string, at unsafe.Pointer, size C.size_t) (b []byte) {
	if a.err == nil {
		b, a.err = binding.Readable(parameter, at, uint64(size))
	}
	return b
}

func (a *arguments) buffer(at unsafe.Pointer, capacity C.size_t) (b []byte) {
	if a.err == nil {
		b, a.err = binding.Writable("buffer", at, uint64(capacity))
	}
	return b
}

func arrayOf[T any](a *arguments, parameter string, first *T, count C.size_t) []T {
	const most = 1 << 48 // which is refused, and cannot overflow
	a.readable(parameter, unsafe.Pointer(first), min(count, most)*C.size_t(unsafe.Sizeof(*first)))
	if a.err != nil {
		return nil
	}
	return unsafe.Slice(first, count)
}

func giveHandle(out *C.casement_handle, h binding.Handle, err error) C.casement_status {
	*out = C.casement_handle(h)
	return statusOf(err)
}

func giveDescriptor(out *C.int, descriptor int, err error) C.casement_status {
	*out = C.int(descriptor)
	if err != nil {
		*out = -1
	}
	return statusOf(err)
}

func giveSize(out *C.size_t, size int, err error) C.casement_status {
	*out = C.size_t(size)
	return statusOf(err)
}

func giveFlag(out *C.int, isSet bool, err error) C.casement_status {
	if isSet && err == nil {
		*out = 1
	}
	return statusOf(err)
}

// giveMessage fills in a zeroed casement_message, unless the call has failed.
func giveMessage(out *C.casement_message, m binding.Message, err error) C.casement_status {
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
