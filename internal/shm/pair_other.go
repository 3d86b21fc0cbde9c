//go:build !amd64

package shm

const hasPairs = false

func setPair(*uint64, uint64, uint64) bool { panic("this processor has no pairs") }
