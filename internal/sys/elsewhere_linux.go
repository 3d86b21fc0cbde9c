package sys

// How to detect users of a file that do not share this process's locks, or its memory.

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

// LocksOnAnyLayer returns the offsets at which the kernel lists a lock on any file with f's inode number. An overlay
// and its upper directory give a file the same number, but so may two unrelated file systems.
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

// machineBytes is the range in which each user of a file on a network locks a byte that stands for its machine.
var machineBytes = Extent{At: 3 << 61, Size: 1 << 60}

// RefuseOtherMachines returns an error if the file is on a network and another machine is using it. Otherwise it keeps
// other machines out. Two machines would see each other's locks, but each would have its own copy of the memory.
func (f *File) RefuseOtherMachines() error {
	const lustre = 0x0bd00bd0
	switch f.fileSystem() {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, lustre:
		return f.lockForMachine(Boot())
	}
	return nil
}

// lockForMachine takes a shared lock on this machine's byte, and only then looks for locks on the other bytes. So of
// two machines, at least one is refused.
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
