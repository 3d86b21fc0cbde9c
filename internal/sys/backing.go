package sys

import "github.com/casement/casement/internal/shm"

// Backing is what one attachment has of the file behind a segment: a *File, or a *MemoryFile.
// File documents the methods.
type Backing interface {
	Reopen() (Backing, error)
	Close() error
	Verify() error
	IsLost() bool
	Names() (n int, ok bool)

	Map(address uintptr, size shm.Size) (shm.Memory, error)
	Unmap(shm.Memory) error
	ReadAt(b []byte, off shm.Offset) (n int, err error)

	Size() (length, committed int64, err error)
	Capacity() shm.Size
	FreeStorage(asksMemory bool) shm.Size
	Commit(off shm.Offset, n shm.Size) error
	Punch(off shm.Offset, n shm.Size) error
	Data(within Extent) ([]Extent, error)
	Sync() error

	SetLock(at uint64, locked bool) error
	Locked(at uint64) bool
	LockScope() LockScope
	LocksOnAnyLayer() map[uint64]bool
	RefuseOtherMachines() error
}

// Unmap undoes Map.
func (*File) Unmap(m shm.Memory) error { return Unmap(m) }
