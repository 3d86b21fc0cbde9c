//go:build amd64 && !race

package shm

// AtomicsAreFences reports whether every read-modify-write is a full barrier for plain accesses too, and no race
// detector is there to object.
const AtomicsAreFences = true

// StoreRelease stores v after all earlier accesses. On amd64 every store has that order, and the compiler keeps stores
// in order. Go's atomic store would add a barrier that waits for all pending cache misses.
func StoreRelease(p *uint64, v uint64) { *p = v }
