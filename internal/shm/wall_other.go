//go:build !windows && !sim

package shm

import "time"

func wallClock() Instant { return Instant(time.Now().UnixNano()) }
