package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A mode says how far apart the first two cores are. On a virtual machine the host changes that at will, and rates
// between the cores change several-fold with it.
type mode string

const (
	unprobed mode = ""
	near     mode = "near"
	far      mode = "far"
)

// farFrom lies between the round trips seen within a core complex (70 to 150 ns) and across two (over 400 ns).
const farFrom = 250

func modeOf(roundTrip float64) mode {
	switch {
	case roundTrip == 0:
		return unprobed
	case roundTrip < farFrom:
		return near
	}
	return far
}

func canProbe() bool { return runtime.NumCPU() > 1 && runtime.GOMAXPROCS(0) > 1 }

// probeRoundTrip returns the nanoseconds that a cache line takes from the first core to the second and back.
// It is the lower quartile of many bursts, so that an interrupt is not taken for a change of mode.
func probeRoundTrip() float64 {
	const bursts, trips = 60, 200
	line := new(struct {
		_    [128]byte
		step atomic.Uint64
		_    [128]byte
	})
	var times []float64
	var both sync.WaitGroup
	both.Go(func() {
		pin(1)
		for n := uint64(1); n < 2*bursts*trips; n += 2 {
			for line.step.Load() != n {
			}
			line.step.Store(n + 1)
		}
	})
	both.Go(func() {
		pin(0)
		for n := uint64(0); n < 2*bursts*trips; {
			begin := time.Now()
			for range trips {
				line.step.Store(n + 1)
				n += 2
				for line.step.Load() != n {
				}
			}
			times = append(times, float64(time.Since(begin))/trips)
		}
	})
	both.Wait()
	return quantile(times, 0.25)
}
