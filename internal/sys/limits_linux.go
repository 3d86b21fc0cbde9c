package sys

// The memory that the machine, the cgroups and the resource limits leave to this process.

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

// FileLimit returns how long a file this process may make, even in memory: ulimit -f.
func FileLimit() int64 { return resourceLimit(unix.RLIMIT_FSIZE) }

func resourceLimit(resource int) int64 {
	limit := unix.Rlimit{Cur: math.MaxInt64}
	_ = unix.Getrlimit(resource, &limit)
	return int64(min(limit.Cur, math.MaxInt64))
}

// AvailableMemory estimates how many more bytes this process can commit. A file
// that no directory holds has no other limit, short of the out-of-memory killer.
func AvailableMemory() int64 { return leastLeft(memoryLimits(), func(int64) int64 { return 0 }) }

// memoryLimit is the memory limit of the machine, or of a cgroup.
type memoryLimit struct{ size, left int64 }

// leastLeft returns the fewest bytes that any of the limits has left, after setting aside kept(size) of each.
func leastLeft(limits []memoryLimit, kept func(size int64) int64) int64 {
	least := int64(math.MaxInt64)
	for _, l := range limits {
		least = min(least, max(l.left-kept(l.size), 0))
	}
	return least
}

func memoryLimits() []memoryLimit {
	defer ReserveStandardDescriptors()()
	return readMemoryLimits(os.DirFS("/"))
}

func readMemoryLimits(root fs.FS) (limits []memoryLimit) {
	machine := readText(root, "proc/meminfo")
	if kib, ok := machine.number("MemAvailable:"); ok {
		total, _ := machine.number("MemTotal:")
		swap, _ := machine.number("SwapFree:")
		limits = append(limits, memoryLimit{total << 10, (kib + swap) << 10})
	}
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		_, line, _ = strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, group, _ := strings.Cut(line, ":")
		switch {
		case controllers == "":
			limits = append(limits, cgroupV2.limits(root, group)...)
		case slices.Contains(strings.Split(controllers, ","), "memory"):
			limits = append(limits, cgroupV1.limits(root, group)...)
		}
	}
	return limits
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

// limits returns the limits of a cgroup and of all its ancestors. A container may have only its own cgroup mounted,
// which is then found as the root.
func (c cgroupNames) limits(root fs.FS, group string) (limits []memoryLimit) {
	const unlimited = 1 << 62 // version 1 gives a huge number for no limit
	for group = path.Clean("/" + group); ; group = path.Dir(group) {
		dir := path.Join(c.mount, group)
		if size, ok := readText(root, path.Join(dir, c.limit)).number(""); ok && size < unlimited {
			used, _ := readText(root, path.Join(dir, c.usage)).number("")
			stat := readText(root, path.Join(dir, "memory.stat"))
			for _, label := range c.pageCache {
				cached, _ := stat.number(label + " ")
				used -= cached
			}
			limits = append(limits, memoryLimit{size, size - max(used, 0)})
		}
		if group == "/" {
			return limits
		}
	}
}

// text is a file's contents, or empty if it cannot be read.
type text string

func readText(root fs.FS, name string) text {
	contents, _ := fs.ReadFile(root, name)
	return text(contents)
}

// number returns the number that follows a label at the start of a line.
func (t text) number(label string) (n int64, ok bool) {
	_, rest, _ := strings.Cut("\n"+string(t), "\n"+label)
	_, err := fmt.Sscan(rest, &n)
	return n, err == nil
}
