package fifo

// The quick files hold the whole of a busy caller's work: the steps of produce.go and consume.go for the
// case in which the worker's chunk will do. Here every instruction counts, so
// nothing panics or is deferred. On anything unusual these decline, and
// the caller goes on to calls.go.

import (
	"unsafe"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/lane"
	"github.com/casement/casement/internal/shm"
)

// Grip is a worker on loan for one quick call. What it shows in place is valid
// until its Release.
type Grip lane.Lane[core.Worker[worker]]

// Grip returns a worker if one is at hand, else nil.
func (q *Queue) Grip() *Grip { return (*Grip)(q.handle.Lanes.Try()) }

// Record is a record of one message, whose bounds have been checked.
type Record struct{ header shm.Word[header] }

// Payload returns the address of the message.
func (r *Record) Payload() unsafe.Pointer { return unsafe.Add(unsafe.Pointer(r), wordSize) }
