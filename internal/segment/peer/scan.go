package peer

// The kernel keeps a file's locks in a list, so asking about one of n peers takes time in proportion to n, and
// a whole liveness scan to n². The periodic scan is therefore a lap of the slots, made in legs, at a rate that keeps it to a
// small part of one core. A leg is as many peers as the time since the last leg pays for. Among a few
// hundred peers, one leg covers them all.
//
// A peer begins a leg by a CAS of lastLeg, moves nextSlot past the leg's slots, and only then asks the kernel. So
// legs do not overlap, and nobody holds anything while scanning. If a scanner dies or stops, the next scanner goes on
// after the unfinished leg, whose slots wait for the next lap.
//
// All these words are hints. Whatever they hold, some peer soon begins a leg, and nextSlot goes round the slots.
// Scanners that race can repeat or put off a leg, and reaping is safe however many peers try it.

import (
	"time"

	"github.com/casement/casement/internal/shm"
)

const (
	// legSpacing is the least time between legs, so that not every peer's tick makes a leg.
	legSpacing = 20 * time.Millisecond
	// longestLeg is the most time that pays for one leg, which bounds a tick's work.
	longestLeg = 150 * time.Millisecond
	// lapPerPair times n² is the time of one lap among n peers: about twenty times its cost.
	lapPerPair = 100 * time.Nanosecond

	// crowd is the most peers for which a call other than Recover makes a whole scan. With so many peers, a whole
	// scan takes some milliseconds.
	crowd = 1024*shm.Normal + 16*shm.Tiny
	// peersPerTick is about how many of many peers need to wake on each tick.
	peersPerTick = 128
)

// ScanLeg makes the next leg of the liveness scan, if a leg is due. releasePages is as for ReapDead.
func (r *Registry) ScanLeg(now time.Time, releasePages func(touched uint64)) {
	if r.file.IsLost() { // we would find nobody dead, and keep other peers from looking
		return
	}
	elapsed, due := r.beginLeg(now)
	if !due {
		return
	}
	slots := r.usedSlots()
	population := occupied(slots)
	r.header.population.Store(uint64(population))
	size := legSize(elapsed, population)
	if size >= population {
		r.ReapDead(releasePages)
		return
	}
	// Dead peers do not count towards the size, so that when many die at once they are soon reaped.
	for visited := 0; size > 0 && visited < len(slots); {
		n := min(size, len(slots)-visited)
		first := r.takeSlots(n, len(slots))
		for i := range n {
			if r.reapIfDead(&slots[(first+i)%len(slots)], releasePages) {
				size--
			}
		}
		visited += n
	}
}

// beginLeg reports whether the caller is to make a leg, and returns the time since the last leg. A clock that has
// been set back makes that time seem long.
func (r *Registry) beginLeg(now time.Time) (elapsed time.Duration, due bool) {
	if shm.Simulated {
		return longestLeg, true
	}
	last, stamp := r.header.lastLeg.Load(), uint64(now.UnixNano())
	if last-stamp < uint64(longestLeg) { // another peer read the clock after us, and has begun a leg
		return 0, false
	}
	elapsed = time.Duration(min(stamp-last, uint64(longestLeg)))
	if elapsed < legSpacing || !r.header.lastLeg.CompareAndSwap(last, stamp) {
		return 0, false
	}
	return elapsed, true
}

// legSize returns how many living peers to ask about.
func legSize(elapsed time.Duration, population int) int {
	if shm.Simulated && population > crowd {
		return crowd / 2
	}
	return int(elapsed / (lapPerPair * time.Duration(max(population, 1))))
}

// takeSlots moves nextSlot past n of the used slots, and returns the first.
func (r *Registry) takeSlots(n, used int) (first int) {
	first = int(r.header.nextSlot.Load() % uint64(used))
	r.header.nextSlot.Store(uint64((first + n) % used))
	return first
}

func occupied(slots []Slot) (n int) {
	for i := range slots {
		if !slots[i].id.Load().isEmpty() {
			n++
		}
	}
	return n
}

// population returns about how many peers there are.
func (r *Registry) population() int { return int(min(r.header.population.Load(), uint64(r.Peak()))) }

// Crowded reports whether there are so many peers that ReapDead is too slow to call often.
func (r *Registry) Crowded() bool { return r.population() > crowd }

// TicksToSkip returns how many ticks this peer should sleep through, after the tick with this number. Waking a process
// costs more than its tick's work, so in a crowd the peers take turns.
func (r *Registry) TicksToSkip(tick int) int {
	period := max(r.population()/peersPerTick, 1)
	return period - 1 - (tick+int(r.self%MaxSlots))%period
}
