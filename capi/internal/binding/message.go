package binding

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// Message is casement_message. Data does not move until the handle is closed.
type Message struct {
	Handle           Handle
	Data             []byte
	Attempts, Missed int
}

// message is the resource behind a Message. It has no parent, since it outlives its segment's handle.
type message struct {
	pinner  runtime.Pinner
	release func() // lets go of the shared memory; nil if the data is a copy
}

// pin lets C keep the address of data.
func (m *message) pin(data []byte) {
	if len(data) > 0 {
		m.pinner.Pin(unsafe.SliceData(data)) // which does nothing to shared memory
	}
}

func (m *message) close() error {
	m.pinner.Unpin()
	if m.release != nil {
		m.release()
	}
	return nil
}

func (*message) noun() string { return "message that was not received from a queue" }

// lend returns a message that is not from a queue.
func lend(data []byte, release func()) Message {
	m := &message{release: release}
	m.pin(data)
	return Message{Handle: add(m), Data: data}
}

// inPlaceCount counts the open messages of one handle that lie in shared memory. Each keeps its chunk,
// a per-call context and, past the segment's close, the mapping.
type inPlaceCount struct{ atomic.Int32 }

const (
	leastInPlace = 1 << 10 // bytes: a copy of less is cheaper than keeping a chunk
	mostInPlace  = 1 << 10 // messages: each has a guard, which all scans must read
)

// contexts is a queue or a topic.
type contexts interface{ HasSpareContext() bool }

// admit counts a message that has been taken, and reports true, if it should stay in place.
//
// Its handle must be left a context for acks. The last caller to find a spare one already has its own,
// as do all the earlier ones, so no message keeps that spare.
func (n *inPlaceCount) admit(f form, stored []byte, of contexts) bool {
	if f.Type == GoType || len(stored) < leastInPlace || n.Load() >= mostInPlace || !of.HasSpareContext() {
		return false
	}
	n.Add(1)
	return true
}
