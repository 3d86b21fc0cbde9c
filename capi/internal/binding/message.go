package binding

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/casement/casement/internal/shm"
)

// Message is casement_message. Data does not move until the handle is closed.
type Message struct {
	Handle           Handle
	Data             []byte
	Attempts, Missed int
}

// contents is the data of a message. Unless the data lies in the caller's buffer, it is lent until release.
type contents struct {
	data    []byte
	isLent  bool
	release func() // nil if the collector is to free the data
}

// message is the resource behind a Message. It has no parent, since it outlives its segment's handle.
type message struct {
	pinner  runtime.Pinner
	release func()
}

// keep lets C keep the address of the contents.
func (m *message) keep(c contents) {
	m.release = c.release
	if c.isLent && len(c.data) > 0 {
		m.pinner.Pin(unsafe.SliceData(c.data)) // which does nothing to shared memory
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

// asMessage is for contents that are not a delivery's.
func (c contents) asMessage() Message {
	if !c.isLent {
		return Message{Data: c.data}
	}
	m := new(message)
	m.keep(c)
	return Message{Handle: add(m), Data: c.data}
}

// leastFrame is the size above which a message is aligned to a cache line. Go's allocator aligns such copies by itself.
const leastFrame = 32 << 10

// spareFrames has the *[]byte of large copies that have been closed. Fresh memory would take longer than the copy.
var spareFrames sync.Pool

func fits(data, buffer []byte) bool { return buffer != nil && len(data) <= len(buffer) }

// copyOf copies data into the buffer if it fits. A nil buffer fits nothing.
func copyOf(data, buffer []byte) contents {
	switch {
	case fits(data, buffer):
		return contents{data: buffer[:copy(buffer, data)]}
	case len(data) <= leastFrame:
		return contents{data: append([]byte(nil), data...), isLent: true}
	}
	frame, _ := spareFrames.Get().(*[]byte)
	if frame == nil || cap(*frame) > 2*len(data) {
		frame = new([]byte)
	}
	*frame = append((*frame)[:0], data...)
	return contents{*frame, true, func() { spareFrames.Put(frame) }}
}

// reader gets the contents of one handle's messages.
type reader struct {
	form   form
	frames *readOnlyMapping
	of     interface{ HasSpareContext() bool }
	// inPlace counts the open messages that lie in shared memory. Each keeps its chunk,
	// a per-call context and, past the segment's close, the mappings.
	inPlace atomic.Int32
}

const (
	leastInPlace = 1 << 10 // bytes: a copy of less is cheaper than keeping a chunk
	mostInPlace  = 1 << 10 // messages: each has a guard, which all scans must read
)

// taken is a message of a queue or a topic, in shared memory until Done.
type taken interface {
	Bytes() []byte
	StepOut()
	StepIn()
	Done()
}

// read returns a message's contents: in the buffer, or else in place, or else as a copy. It takes the place of Done.
func read[T taken](r *reader, m T, buffer []byte) (contents, error) {
	stored := m.Bytes()
	if fits(stored, buffer) || !r.mayStayInPlace(stored) {
		return readCopy(r, m, buffer)
	}
	data, isMapped := r.frames.borrow(stored)
	if !isMapped {
		return readCopy(r, m, buffer)
	}
	r.inPlace.Add(1)
	m.StepOut()
	return contents{data, true, func() {
		m.StepIn()
		m.Done()
		r.frames.giveBack()
		r.inPlace.Add(-1)
	}}, nil
}

func readCopy[T taken](r *reader, m T, buffer []byte) (contents, error) {
	defer m.Done()
	data, err := r.form.decode(m.Bytes())
	if err != nil {
		return contents{}, err
	}
	return copyOf(data, buffer), nil
}

// mayStayInPlace is asked of a message that has been taken.
//
// Its handle must be left a context for acks. The last caller to find a spare context already has its own context,
// as do all the earlier callers, so no message keeps the spare context.
func (r *reader) mayStayInPlace(stored []byte) bool {
	if r.form.Type == GoType || len(stored) < leastInPlace {
		return false
	}
	isMisaligned := len(stored) > leastFrame && uintptr(unsafe.Pointer(&stored[0]))%shm.CacheLine != 0
	return !isMisaligned && r.inPlace.Load() < mostInPlace && r.of.HasSpareContext()
}
