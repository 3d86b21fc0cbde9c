//go:build sim

package cache_test

import (
	"slices"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/internal/testing/simtest"
)

// The keys are 0 to keys-1.
const keys = 5

// hour is a time, counted from the start of a trial. The clock moves only forwards, and by whole hours.
type hour int8

// Zero is no expiry, since nothing expires at the start.
const never hour = 0

func hourOf(t shm.Instant) hour { return hour(t.Sub(sim.Epoch) / time.Hour) }

// slot is what the model has for a key: nothing, a value or a claim.
type slot struct {
	value byte
	ends  hour // the expiry, or the deadline

	isClaim  bool
	running  peers // in its round
	holder   peers // one of those, or none
	hasDead  bool  // a computation of the round has died, and may still be counted
	failures int
}

// peers is a set of them.
type peers byte

func peerSet(index int) peers { return 1 << index }

func (s slot) endsBy(t hour) bool { return s.ends != never && s.ends <= t }

type model [keys]slot

func (m model) without(k int) model {
	m[k] = slot{}
	return m
}

// view is what a call may make of a key, given when it ran.
type view struct {
	simtest.Result
	first, last hour
	mayEvict    bool
}

// mayLoad reports whether the call can have found the value.
func (v view) mayLoad(s slot, value int) bool {
	return s.value != 0 && !s.endsBy(v.first) && (v.Killed || int(s.value) == value)
}

// mayMiss reports whether the call can have found no value. An eviction or an expiry takes effect
// in the model at the first call that sees it, and is for good.
func (v view) mayMiss(s slot) bool { return s.value == 0 || v.mayEvict || s.endsBy(v.last) }

func missed(s slot) slot {
	if s.value != 0 {
		return slot{}
	}
	return s
}

// mayLapse reports whether a claim can have been evicted or swept away.
func (v view) mayLapse(s slot) bool {
	return s.isClaim && s.holder == 0 && (s.hasDead || s.endsBy(v.last))
}

// set returns s with each end that the call can have given it.
func (v view) set(s slot, ttl hour) (all []slot) {
	if ttl == never {
		return []slot{s}
	}
	for now := v.first; now <= v.last; now++ {
		s.ends = now + ttl
		all = append(all, s)
	}
	return all
}

// stored is set for a call that may have failed for lack of room, which deletes the key.
func (v view) stored(s slot, ttl hour) (all []slot) {
	if v.Err == nil {
		all = v.set(s, ttl)
	}
	if v.HeapFull && (v.Err != nil || v.Killed) {
		all = append(all, slot{})
	}
	return all
}

// step is a transition of one key.
type step func(v view, s slot) []slot

func only(s slot, possible bool) []slot {
	if possible {
		return []slot{s}
	}
	return nil
}

func loadStep(v view, s slot) []slot {
	return append(only(s, (v.OK || v.Killed) && v.mayLoad(s, v.N)), only(missed(s), !v.OK && v.mayMiss(s))...)
}

func deleteStep(view, slot) []slot { return []slot{{}} }

// updateStep is for an update that gives an entry this time to live, unless it keeps an old one's expiry.
// N and OK are what its callback was last shown.
func updateStep(value byte, ttl hour, keeps bool) step {
	return func(v view, s slot) (next []slot) {
		loaded := (v.OK || v.Killed) && v.mayLoad(s, v.N)
		if loaded && keeps {
			next = v.stored(slot{value: value, ends: s.ends}, never)
		}
		if loaded && !keeps || (!v.OK || v.Killed) && v.mayMiss(s) {
			next = append(next, v.stored(slot{value: value}, ttl)...)
		}
		return next
	}
}

// computeTimeout is that of every handle.
const computeTimeout hour = 3

// joinStep is the first of a LoadOrCompute that has computed. Each call that overlaps it may have been a round that it waited for.
func joinStep(self peers) step {
	return func(v view, s slot) (next []slot) {
		if !v.mayMiss(s) {
			return nil
		}
		rounds := append(only(s, s.isClaim), only(slot{}, !s.isClaim || v.mayLapse(s))...)
		for _, r := range rounds {
			mayWait := r.holder != 0 && !r.endsBy(v.last)
			r.isClaim, r.holder, r.running = true, self, r.running|self
			r.failures = min(max(r.failures, s.failures)+v.Overlaps, 2)
			if !mayWait || r.failures == 2 {
				next = append(next, v.set(r, computeTimeout)...)
			}
		}
		return next
	}
}

// leaveStep is its second, which stores a value unless that is zero.
func leaveStep(self peers, value byte) step {
	return func(v view, s slot) (next []slot) {
		if s.running&self == 0 {
			return []slot{s}
		}
		next = only(slot{}, v.mayLapse(s))
		if value != 0 && v.Err == nil {
			next = append(next, slot{value: value})
		}
		if value != 0 && v.Err == nil && (!v.Killed || !v.HeapFull) {
			return next
		}
		s.running, s.holder, s.failures = s.running&^self, s.holder&^self, min(s.failures+1, 2)
		return slices.Concat(next, only(slot{}, s.running == 0 || v.HeapFull), only(s, s.running != 0 || s.hasDead))
	}
}

// waitStep is that of a LoadOrCompute that was still waiting when nothing could end its wait.
func waitStep(v view, s slot) []slot { return only(s, s.holder != 0 && !s.endsBy(v.first)) }

// release takes a peer that has died out of its round.
func release(m model, peer int) []model {
	for k, s := range m {
		if dead := peerSet(peer); s.running&dead != 0 {
			m[k].running, m[k].holder, m[k].hasDead = s.running&^dead, s.holder&^dead, true
		}
	}
	return []model{m}
}

// count returns how few and how many entries a walk can have found, if nothing changed meanwhile.
func (v view) count(m model) (least, most int) {
	for _, s := range m {
		if !v.mayMiss(s) {
			least++
		}
		if s.value != 0 && !s.endsBy(v.first) {
			most++
		}
	}
	return least, most
}
