//go:build !amd64 || race

package shm

import "sync/atomic"

// AtomicsAreFences reports whether every read-modify-write is a full barrier for plain accesses too, and no race
// detector is there to object.
const AtomicsAreFences = false

// StoreRelease stores v after all earlier accesses.
func StoreRelease(p *uint64, v uint64) { atomic.StoreUint64(p, v) }
