package binding

import (
	"math"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// readOnlyMapping is a segment's second mapping, through which callers see messages in place. A write to such a message
// faults, where it would otherwise change what other readers get. It is made for the first such message.
type readOnlyMapping struct {
	of *segment.Segment

	mu        sync.Mutex
	mem       shm.Memory
	borrowers int
	isClosed  bool // the last borrower is to unmap it
}

// borrow returns bytes of the segment as they lie in this mapping, unless the mapping cannot be made. The segment must be mapped.
func (m *readOnlyMapping) borrow(stored []byte) (_ []byte, isMapped bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mem.Size() == 0 && hasAddressSpace(m.of.Mem.Size()) {
		m.mem, _ = m.of.MapReadOnly() // the caller makes a copy instead
	}
	if m.mem.Size() == 0 {
		return nil, false
	}
	m.borrowers++
	return m.mem.Bytes(m.of.Mem.OffsetOf(unsafe.Pointer(&stored[0])), shm.Size(len(stored))), true
}

func (m *readOnlyMapping) giveBack() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.borrowers--
	m.unmapIfUnused()
}

func (m *readOnlyMapping) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isClosed = true
	m.unmapIfUnused()
}

func (m *readOnlyMapping) unmapIfUnused() {
	if m.isClosed && m.borrowers == 0 && m.mem.Size() != 0 {
		_ = sys.Unmap(m.mem)
		m.mem = shm.Memory{}
	}
}

// runtimeReserve is address space for the runtime's next threads and heap. The runtime ends the process if it finds no address space.
const runtimeReserve = 512 << 20

// hasAddressSpace reports whether ulimit -v admits so many more bytes, and the reserve.
func hasAddressSpace(size shm.Size) bool {
	if sys.AddressLimit() == math.MaxInt64 {
		return true
	}
	trial, err := unix.Mmap(-1, 0, int(size+runtimeReserve), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	return err == nil && unix.Munmap(trial) == nil
}
