//go:build amd64 && !race

package shm

// AtomicsAreFences reports whether any read-modify-write is a full barrier for
// plain accesses, with no race detector to tell.
const AtomicsAreFences = true

// StoreRelease stores v after all earlier accesses. On amd64 every store does
// that, and the compiler keeps stores in order; Go's atomic store would add a
// barrier that waits for all pending cache misses.
func StoreRelease(p *uint64, v uint64) { *p = v }
