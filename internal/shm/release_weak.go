//go:build !amd64 || race

package shm

import "sync/atomic"

// StoreRelease stores v after all earlier accesses.
func StoreRelease(p *uint64, v uint64) { atomic.StoreUint64(p, v) }
