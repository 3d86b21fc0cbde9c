//go:build capi

package main

// The calls from Go to C.

/*
#include "private.h"

static void set_error(struct host *h, const char *text, size_t size) { h->set_error(text, size); }
static void hold_off_forks(struct host *h) { h->hold_off_forks(); }
static void allow_forks(struct host *h) { h->allow_forks(); }
static void forget_descriptor(struct host *h, int descriptor) { h->forget_descriptor(descriptor); }
static int call_fill(casement_fill fill, void *room, size_t size, void *context) { return fill(room, size, context); }
*/
import "C"

import "unsafe"

// host is set before any other call.
var host *C.struct_host

// setError relies on Go running a call from C on the caller's own thread.
func setError(text string) {
	C.set_error(host, (*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.size_t(len(text)))
}

func holdOffForks() (allow func()) {
	C.hold_off_forks(host)
	return func() { C.allow_forks(host) }
}

func forgetDescriptor(descriptor int) { C.forget_descriptor(host, C.int(descriptor)) }

func callFill(fill C.casement_fill, room []byte, context unsafe.Pointer) bool {
	return C.call_fill(fill, unsafe.Pointer(unsafe.SliceData(room)), C.size_t(len(room)), context) == 0
}
