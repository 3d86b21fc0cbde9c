package sys

// Users of a file whose locks or memory are not this process's.

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// LocksOnAnyLayer returns the bytes at which the kernel lists a lock on a file with this one's inode number. An overlay
// and its upper directory give a file the same number, but so may two file systems that have nothing to do with each other.
func (f *File) LocksOnAnyLayer() map[uint64]bool {
	defer ReserveStandardDescriptors()()
	var st unix.Stat_t
	list, err := os.ReadFile("/proc/locks")
	if err != nil || unix.Fstat(f.fd, &st) != nil {
		return nil
	}
	locked, inode := map[uint64]bool{}, fmt.Sprint(":", st.Ino)
	for line := range strings.Lines(string(list)) {
		// As in "1: OFDLCK ADVISORY  WRITE -1 00:2f:7 4096 4096".
		if fields := strings.Fields(line); len(fields) == 8 && fields[1] == "OFDLCK" && strings.HasSuffix(fields[5], inode) {
			at, _ := strconv.ParseUint(fields[6], 10, 64)
			locked[at] = true
		}
	}
	return locked
}

// machineBytes is the bytes on which the users of a file on a network say which machine they are on.
var machineBytes = Extent{At: 3 << 61, Size: 1 << 60}

// RefuseOtherMachines returns an error if another machine is using a file on a network, and otherwise keeps
// other machines out. They would see each other's locks, but each would have its own copy of the memory.
func (f *File) RefuseOtherMachines() error {
	const lustre = 0x0bd00bd0
	switch f.fileSystem() {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, lustre:
		return f.lockForMachine(Boot())
	}
	return nil
}

// lockForMachine shares the lock on this machine's byte, and only then looks at the others. So of two machines at least one is refused.
func (f *File) lockForMachine(boot uint64) error {
	ours := machineBytes.At + 1 + shm.Offset(boot>>5)
	lock := unix.Flock_t{Type: unix.F_RDLCK, Whence: io.SeekStart, Start: int64(ours), Len: 1}
	if err := f.use(func() error { return unix.FcntlFlock(uintptr(f.fd), unix.F_OFD_SETLK, &lock) }); err != nil {
		return fmt.Errorf("locking the file: %w", err)
	}
	_, isBelow, errBelow := f.FindLock(Between(machineBytes.At, ours))
	_, isAbove, errAbove := f.FindLock(Between(ours+1, machineBytes.End()))
	if isBelow || isAbove {
		return fmt.Errorf("%w: another machine is using it over the network, and machines cannot share memory", fault.ErrBusy)
	}
	return errors.Join(errBelow, errAbove)
}
