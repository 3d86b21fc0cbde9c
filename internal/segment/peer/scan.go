package peer

// The kernel keeps a file's locks in a list, so asking about one of n peers takes time in proportion to n, and
// a whole liveness scan to n². The periodic scan is therefore made in shares, at a rate that keeps it to a
// small part of one core. A share is as many peers as the time since the last share pays for. Among a few
// hundred peers, one share covers them all.
//
// A peer begins a share by a CAS of lastShare, moves nextSlot past the share's slots, and only then asks the kernel. So
// shares do not overlap, and nobody holds anything while scanning. If a scanner dies or stops, the next scanner goes on
// after the unfinished share, whose slots wait for the next lap.
//
// All these words are hints. Whatever they hold, some peer soon begins a share, and nextSlot goes round the slots.
// Scanners that race can repeat or put off a share, and reaping is safe however many peers try it.

import (
	"time"

	"github.com/casement/casement/internal/shm"
)

const (
	// shareSpacing is the least time between shares, so that not every peer's tick makes a share.
	shareSpacing = 20 * time.Millisecond
	// longestShare is the most time that pays for one share, which bounds a tick's work.
	longestShare = 150 * time.Millisecond
	// lapPerPair times n² is the time of one lap among n peers: about twenty times its cost.
	lapPerPair = 100 * time.Nanosecond

	// crowd is the most peers for which a call other than Recover makes a whole scan. With so many peers, a whole
	// scan takes some milliseconds.
	crowd = 1024*shm.Normal + 16*shm.Tiny
	// peersPerTick is about how many of many peers need to wake on each tick.
	peersPerTick = 128
)

// ScanShare makes the next share of the liveness scan, if a share is due. releasePages is as for ReapDead.
func (r *Registry) ScanShare(now time.Time, releasePages func(touched uint64)) {
	if r.file.IsLost() { // we would find nobody dead, and keep other peers from looking
		return
	}
	elapsed, due := r.beginShare(now)
	if !due {
		return
	}
	slots := r.usedSlots()
	population := occupied(slots)
	r.header.population.Store(uint64(population))
	size := shareSize(elapsed, population)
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

// beginShare reports whether the caller is to make a share, and returns the time since the last share. A clock that has
// been set back makes that time seem long.
func (r *Registry) beginShare(now time.Time) (elapsed time.Duration, due bool) {
	if shm.Simulated {
		return longestShare, true
	}
	last, stamp := r.header.lastShare.Load(), uint64(now.UnixNano())
	if last-stamp < uint64(longestShare) { // another peer read the clock after us, and has begun a share
		return 0, false
	}
	elapsed = time.Duration(min(stamp-last, uint64(longestShare)))
	if elapsed < shareSpacing || !r.header.lastShare.CompareAndSwap(last, stamp) {
		return 0, false
	}
	return elapsed, true
}

// shareSize returns how many living peers to ask about.
func shareSize(elapsed time.Duration, population int) int {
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
