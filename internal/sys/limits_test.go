//go:build linux && !sim

package sys

import (
	"testing"
	"testing/fstest"
)

func TestAvailableMemoryIsTheLeastThatAnyCgroupHasLeft(t *testing.T) {
	const v1, v2 = "sys/fs/cgroup/memory/", "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no limit": {map[string]string{"proc/self/cgroup": "0::/job\n", v2 + "job/memory.max": "max\n"}, 1024 << 10},
		"nested, with the limit above": {map[string]string{
			"proc/self/cgroup":         "0::/job/step\n",
			v2 + "job/step/memory.max": "9000\n",
			v2 + "job/memory.max":      "10000\n",
			v2 + "job/memory.current":  "7000\n",
			v2 + "job/memory.stat":     "shmem 5000\ninactive_file 200\nactive_file 30\n",
		}, 3230},
		"version 1": {map[string]string{
			"proc/self/cgroup":               "5:cpu:/other\n4:blkio,memory:/job\n0::/\n",
			v1 + "memory.limit_in_bytes":     "9223372036854771712\n",
			v1 + "job/memory.limit_in_bytes": "10000\n",
			v1 + "job/memory.usage_in_bytes": "4000\n",
			v1 + "job/memory.stat":           "inactive_file 1\ntotal_inactive_file 500\n",
		}, 6500},
		"a container that sees only its own": {map[string]string{
			"proc/self/cgroup":           "4:memory:/docker/abc\n",
			v1 + "memory.limit_in_bytes": "10000\n",
			v1 + "memory.usage_in_bytes": "10100\n",
		}, 0},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 9999 kB\nMemAvailable:   1000 kB\nSwapFree: 24 kB\n")}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := leastLeft(readMemoryLimits(root), func(int64) int64 { return 0 }); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestQuietAddressesLieInTheAddressSpace(t *testing.T) {
	const largestWindow = 64 << 30
	for _, bits := range []int{39, 42, 47, 48} {
		start, span := quietRange(bits)
		if start == 0 || span == 0 || start+span+largestWindow > 1<<bits {
			t.Errorf("%d bits: %#x bytes from %#x", bits, span, start)
		}
	}
}
