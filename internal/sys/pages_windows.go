package sys

// Each call is documented in pages_unix.go.

import (
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/casement/casement/internal/shm"
)

func reservePages(size shm.Size) (shm.Memory, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE, windows.PAGE_READWRITE)
	// The address is not Go memory, so the rules for converting it do not apply.
	return shm.MemoryAt(*(*unsafe.Pointer)(unsafe.Pointer(&address)), size), err
}

func commitPages(m shm.Memory) error {
	_, err := windows.VirtualAlloc(uintptr(m.Base()), uintptr(m.Size()), windows.MEM_COMMIT, windows.PAGE_READWRITE)
	return err
}

// discardPages decommits the pages and commits them again, which takes no memory until they are touched. A read between
// the two steps faults, as a read may in a full file system, and shm.Speculate allows for that.
func discardPages(m shm.Memory) error {
	if err := windows.VirtualFree(uintptr(m.Base()), uintptr(m.Size()), windows.MEM_DECOMMIT); err != nil {
		return err
	}
	return commitPages(m)
}

func releasePages(m shm.Memory) error {
	return windows.VirtualFree(uintptr(m.Base()), 0, windows.MEM_RELEASE)
}
