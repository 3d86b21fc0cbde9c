package sys

// What the machine, the process's cgroups and its resource limits leave to it.

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// AddressLimit returns how many bytes this process may map: ulimit -v.
func AddressLimit() int64 { return resourceLimit(unix.RLIMIT_AS) }

// FileLimit returns how long a file of this process may be, also one in memory: ulimit -f.
func FileLimit() int64 { return resourceLimit(unix.RLIMIT_FSIZE) }

func resourceLimit(resource int) int64 {
	limit := unix.Rlimit{Cur: math.MaxInt64}
	_ = unix.Getrlimit(resource, &limit)
	return int64(min(limit.Cur, math.MaxInt64))
}

// AvailableMemory estimates how many more bytes this process can commit. A file
// that no directory holds has no other limit, short of the out-of-memory killer.
func AvailableMemory() int64 { return availableMemory(os.DirFS("/")) }

func availableMemory(root fs.FS) int64 {
	available := int64(math.MaxInt64)
	if kib, ok := readNumber(root, "proc/meminfo", "MemAvailable:"); ok {
		swap, _ := readNumber(root, "proc/meminfo", "SwapFree:")
		available = (kib + swap) << 10
	}
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		_, line, _ = strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, group, _ := strings.Cut(line, ":")
		switch {
		case controllers == "":
			available = min(available, cgroupV2.room(root, group))
		case slices.Contains(strings.Split(controllers, ","), "memory"):
			available = min(available, cgroupV1.room(root, group))
		}
	}
	return available
}

// cgroupNames is what one version of the memory controller calls things.
type cgroupNames struct {
	mount, limit, usage string
	pageCache           [2]string // in memory.stat: the part of the usage that the kernel can reclaim
}

var (
	cgroupV1 = cgroupNames{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", [...]string{"total_active_file", "total_inactive_file"}}
	cgroupV2 = cgroupNames{"sys/fs/cgroup", "memory.max", "memory.current", [...]string{"active_file", "inactive_file"}}
)

// room returns the least that a cgroup or any above it has left. A container may have only
// its own mounted, which is then found as the root.
func (c cgroupNames) room(root fs.FS, group string) int64 {
	least := int64(math.MaxInt64)
	for group = path.Clean("/" + group); ; group = path.Dir(group) {
		dir := path.Join(c.mount, group)
		if limit, ok := readNumber(root, path.Join(dir, c.limit), ""); ok {
			used, _ := readNumber(root, path.Join(dir, c.usage), "")
			for _, label := range c.pageCache {
				cached, _ := readNumber(root, path.Join(dir, "memory.stat"), label+" ")
				used -= cached
			}
			least = min(least, max(limit-max(used, 0), 0))
		}
		if group == "/" {
			return least
		}
	}
}

// readNumber returns the number that follows a label at the start of one of a file's lines.
func readNumber(root fs.FS, name, label string) (n int64, ok bool) {
	text, _ := fs.ReadFile(root, name)
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+label)
	_, err := fmt.Sscan(rest, &n)
	return n, err == nil
}
