package sys

// What a process needs if its C code may fork. A child that inherited any mapping made through an attachment's
// description would keep that description's lock, and so make the parent look alive after its death.

import (
	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

// HoldOffForks is nil, or the C library's way to keep the process from forking until allow is called.
var HoldOffForks func() (allow func())

// mmapUnforked is mmap for a mapping that no child gets.
func (f *File) mmapUnforked(off shm.Offset, size shm.Size) (shm.Memory, error) {
	if HoldOffForks == nil {
		return f.mmap(0, off, size)
	}
	defer HoldOffForks()()
	m, err := f.mmap(0, off, size)
	if err != nil {
		return m, err
	}
	if err := DontFork(m); err != nil {
		_ = munmap(m)
		return shm.Memory{}, err
	}
	return m, nil
}

// MapReadOnly maps the file again, so that a write faults. The mapping is made through a description that holds no
// lock, so a child may inherit it.
func (f *File) MapReadOnly(size shm.Size) (shm.Memory, error) {
	if err := f.Verify(); err != nil {
		return shm.Memory{}, err
	}
	second, err := Open(procPath(f.fd), true)
	if err != nil {
		return shm.Memory{}, err
	}
	defer second.Close()
	m, err := second.Map(0, size)
	if err != nil {
		return m, err
	}
	if err := unix.Mprotect(m.All(), unix.PROT_READ); err != nil {
		_ = Unmap(m)
		return shm.Memory{}, err
	}
	return m, nil
}
