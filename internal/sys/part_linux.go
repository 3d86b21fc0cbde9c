package sys

import "github.com/casement/casement/internal/shm"

// part is what makes a File stand for the rest of another, from an offset on.
type part struct {
	isPart  bool
	base    shm.Offset
	quota   int64 // the most storage that the whole file may take, or zero for no limit
	refusal error
}

// Part returns a File in which one goroutine can build something that nobody else uses yet. Its Commit,
// Punch and Map count offsets from base. It takes no locks, and closing it leaves f open.
//
// A part of a file in memory commits no more than is available now. Going beyond that would
// give no error: the kernel would kill some process.
func (f *File) Part(base shm.Offset) *File {
	p := &File{fd: f.fd, medium: f.medium, part: part{isPart: true, base: base}}
	if f.medium == memory && !shm.Simulated {
		const spared = 16 // one byte in so many is left to the process itself, and to its page tables
		_, committed, _ := f.Size()
		available := AvailableMemory()
		p.quota = max(committed+available-available/spared, 1)
	}
	return p
}

// exceedsQuota reports whether n more bytes of storage would.
func (f *File) exceedsQuota(n shm.Size) bool {
	if f.quota == 0 {
		return false
	}
	_, committed, _ := f.Size()
	return committed+int64(n) > f.quota
}

// Refusal returns the error of a part's last Commit that has failed, or nil.
func (f *File) Refusal() error { return f.refusal }
