//go:build !race

package shm

const raceDetector = false

// RaceRelease tells the race detector that the caller is handing something over.
func RaceRelease(Offset) {}

// RaceAcquire tells the race detector that the caller has received what was handed over.
func RaceAcquire(Offset) {}
