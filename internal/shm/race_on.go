//go:build race

package shm

import "sync/atomic"

const raceDetector = true

// The race detector ignores mapped memory, so each hand-over through it is
// mirrored on a word that the detector does see. The key is an offset, which all
// mappings agree on.
var edges [1021]atomic.Uint32

// RaceRelease tells the race detector that the caller is handing something over.
func RaceRelease(key Offset) { edges[key%Offset(len(edges))].Add(1) }

// RaceAcquire tells the race detector that the caller has received what was handed over.
func RaceAcquire(key Offset) { edges[key%Offset(len(edges))].Load() }
