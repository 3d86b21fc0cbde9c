//go:build !linux

package sys

// What the other packages need in order to compile. Each call is documented in its Linux file.

import (
	"io/fs"
	"os"
	"runtime"
	"time"

	"github.com/casement/casement/internal/shm"
)

// File is never made here, so nothing calls its methods, or the functions on mapped memory.
type File struct{}

func CreateUnnamed(string) (*File, error)          { return nil, errPlatform }
func CreateAnonymous() (*File, error)              { return nil, errPlatform }
func Open(string, bool) (*File, error)             { return nil, errPlatform }
func Reopen(*os.File) (*File, error)               { return nil, errPlatform }
func OpenInherited(int) (*File, error)             { return nil, errPlatform }
func Exists(string) bool                           { return false }
func Unlink(string) error                          { return errPlatform }
func AvailableMemory() int64                       { return 0 }
func AddressLimit() int64                          { return 0 }
func FileLimit() int64                             { return 0 }
func Boot() uint64                                 { return 0 }
func ReserveStandardDescriptors() (release func()) { return func() {} }
func addressBits() int                             { return 0 }

func (*File) Reopen() (Backing, error)                     { return nil, errPlatform }
func (*File) Share(string) (*os.File, error)               { return nil, errPlatform }
func (*File) ShareLocked(string, uint64) (*os.File, error) { return nil, errPlatform }
func (*File) Link(string) error                            { return errPlatform }
func (*File) Descriptor() int                              { return -1 }
func (*File) Verify() error                                { return errPlatform }
func (*File) IsLost() bool                                 { return false }
func (*File) LockScope() LockScope                         { return 0 }
func (*File) Names() (int, bool)                           { return 0, false }
func (*File) LocksOnAnyLayer() map[uint64]bool             { return nil }
func (*File) RefuseOtherMachines() error                   { return errPlatform }
func (*File) Close() error                                 { return errPlatform }
func (*File) Chmod(fs.FileMode) error                      { return errPlatform }
func (*File) Truncate(int64) error                         { return errPlatform }
func (*File) Size() (length, committed int64, err error)   { return 0, 0, errPlatform }

func (*File) FreeStorage(bool) shm.Size         { return 0 }
func (*File) Capacity() shm.Size                { return 0 }
func (*File) Commit(shm.Offset, shm.Size) error { return errPlatform }
func (*File) Punch(shm.Offset, shm.Size) error  { return errPlatform }

func (*File) ReadAt([]byte, shm.Offset) (int, error) { return 0, errPlatform }
func (*File) SizeUnit() shm.Size                     { return 1 }
func (*File) Data(Extent) ([]Extent, error)          { return nil, errPlatform }
func (*File) Sync() error                            { return errPlatform }
func (*File) Part(shm.Offset) *File                  { return nil }
func (*File) Refusal() error                         { return errPlatform }

func (*File) TryLock(Extent) (bool, error)          { return false, errPlatform }
func (*File) Unlock(Extent) error                   { return errPlatform }
func (*File) FindLock(Extent) (Extent, bool, error) { return Extent{}, false, errPlatform }
func (*File) SetLock(uint64, bool) error            { return errPlatform }
func (*File) Locked(uint64) bool                    { return true }

func (*File) Map(uintptr, shm.Size) (shm.Memory, error) { return shm.Memory{}, errPlatform }
func (*File) MapRange(uintptr, shm.Offset, shm.Size) (shm.Memory, error) {
	return shm.Memory{}, errPlatform
}
func (*File) MapReadOnly(shm.Size) (shm.Memory, error) { return shm.Memory{}, errPlatform }

func Unmap(shm.Memory) error    { return errPlatform }
func DontFork(shm.Memory) error { return errPlatform }
func Blank(shm.Memory) error    { return errPlatform }

func FutexWait(*uint32, uint32, time.Duration) (timedOut bool) { return false }
func FutexWaitRaw(*uint32, uint32, time.Duration)              {}
func CanWaitForAny() bool                                      { return false }
func FutexWaitAny([]Futex)                                     {}
func FutexWake(*uint32)                                        {}
func FutexWakeOne(*uint32)                                     {}
func Yield()                                                   { runtime.Gosched() }
