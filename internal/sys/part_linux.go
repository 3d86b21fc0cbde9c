package sys

import "github.com/casement/casement/internal/shm"

// part holds what a File needs in order to stand for the rest of another file, from an offset on.
type part struct {
	isPart  bool
	base    shm.Offset
	refusal error
}

// Part returns a File in which one goroutine can build something that nobody else uses yet. Its Commit,
// Punch and Map count offsets from base. It takes no locks, and closing it leaves f open.
func (f *File) Part(base shm.Offset) *File {
	return &File{descriptor: f.descriptor, medium: f.medium, part: part{isPart: true, base: base}}
}

// Refusal returns the error of the part's last failed Commit, or nil.
func (f *File) Refusal() error { return f.refusal }
