package sys

// A file in memory counts against the cgroup of the process that commits it. At the cgroup's limit, as at the
// machine's, the kernel gives no error: it kills a process, and the file's pages stay. So Commit first asks how much
// memory is left, and leaves some of it to the processes themselves.

import (
	"fmt"
	"sync"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

var errNoMemory = fmt.Errorf("%w in the memory that the machine and this process's cgroup allow, less some that is left to processes", fault.ErrNoSpace)

// headroom returns how many bytes of a memory limit a file must leave free, given how many it has committed. A small
// file leaves less, so that it can be used in a cgroup that is nearly full of other things.
func headroom(limit, committed int64) int64 {
	const least, most = 32 << 20, 256 << 20
	full := min(max(limit/8, least), most, limit/4)
	return min(max(committed, full/4), full)
}

// spareMemory returns how many more bytes a file in memory may take. It takes some hundred microseconds.
func (f *File) spareMemory() shm.Size {
	_, committed, _ := f.Size()
	return shm.Size(leastLeft(memoryLimits(), func(limit int64) int64 { return headroom(limit, committed) }))
}

// allowance is the memory that the process may commit without asking again. It is a small part of the memory that was
// spare, since other processes draw on the same memory.
var allowance struct {
	sync.Mutex
	left    shm.Size
	expires time.Time
	// A failing allocation tries many places. So a refusal stands for a moment.
	refused      shm.Size
	refusedUntil time.Time
}

// takeMemory reports whether the file may take n more bytes.
func (f *File) takeMemory(n shm.Size) bool {
	const share, lasts, refusalLasts = 32, 100 * time.Millisecond, 2 * time.Millisecond
	if f.medium != memory || shm.Simulated {
		return true
	}
	a := &allowance
	a.Lock()
	defer a.Unlock()
	switch now := time.Now(); {
	case n <= a.left && now.Before(a.expires):
		a.left -= n
		return true
	case n >= a.refused && now.Before(a.refusedUntil):
		return false
	}
	spare := f.spareMemory()
	a.left, a.expires = (spare-min(n, spare))/share, time.Now().Add(lasts)
	if n > spare {
		a.refused, a.refusedUntil = spare+1, time.Now().Add(refusalLasts)
	}
	return n <= spare
}

// forgetRefusal ends a standing refusal, after memory has been given back.
func forgetRefusal() {
	allowance.Lock()
	defer allowance.Unlock()
	allowance.refusedUntil = time.Time{}
}
