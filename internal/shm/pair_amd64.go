package shm

import "golang.org/x/sys/cpu"

var hasPairs = cpu.X86.HasCX16

//go:noescape
func setPair(pair *uint64, first, second uint64) bool
