//go:build sim

package simtest

import "github.com/casement/casement/internal/shm"

// Interrupt makes a call outside any trial, and runs other functions before some of its steps. It
// returns the number of steps. It is for a race that needs more switches than a sweep makes.
func Interrupt(before map[int]func(), call func() error) (steps int, err error) {
	defer func() { shm.Hook = nil }()
	shm.Hook = func(shm.Op, *uint64) {
		if f, hook := before[steps], shm.Hook; f != nil {
			shm.Hook = nil
			f()
			shm.Hook = hook
		}
		steps++
	}
	err = call()
	return steps, err
}
