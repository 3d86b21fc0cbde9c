package lease

// A producer at a bound must know how many messages are on leases, and their size, and a shared count would slow every
// delivery. So each guard counts the leases that it has filled, less the leases that it has cleared.
//
// Invariant: the number of held leases is the sum of the guards' counts, plus one for each held lease that a count names.
//
// Before a guard's owner changes a lease's state, it names the lease in its count and takes the lease out of that count, in
// one store. Another store drops the name afterwards, and counts the lease if it is held. If the owner dies in between, the
// lease's adopter or the guard's next owner takes that step by CAS, and until then the lease keeps its state. A commit that
// clears leases stages the counts instead.

import (
	"unsafe"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// Tally is a guard's two countAndLease words: of messages, and of their sizes in whole units. Each change
// of a lease to or from held goes through its methods, for which the guard and the lease must be ours.
type Tally struct{ messages, units shm.Counter }

// sizeUnit lets the sum of the sizes reach 16 GiB.
const sizeUnit = 64

func tallyIn(t *offptr.Tally) *Tally { return (*Tally)(unsafe.Pointer(&t.Events)) }

// set stores the counts. The count of units stays as it is for a message that is smaller than a unit.
func (t *Tally) set(messages, units countAndLease, size shm.Size) {
	t.messages.StoreRelease(messages)
	if size >= sizeUnit {
		t.units.StoreRelease(units)
	}
}

// plus adds to a count, and drops its name.
func plus(w countAndLease, more int64) countAndLease {
	return (w + uint64(more)<<leaseBits) & countMask
}

// Advance moves a head cursor past one message, in the name of a lease that was spare before the cursor was read.
func (t *Tally) Advance(l Ref, head *chunklog.OpenChunk, from, to chunklog.Cursor, message Extent, now shm.Instant) (won bool) {
	seq, size := head.Sequence(from), message.size()
	messages, units, name := t.messages.Load(), t.units.Load(), pack(0, l.At)
	l.block.StoreRelease(head.At.Block())
	l.message.StoreRelease(message)
	l.History.StoreRelease(FirstDelivery)
	l.errorText.StoreRelease(0)
	l.RecordDeliveryTime(now)
	l.state.StoreRelease(logState(pending, seq))
	t.set(messages|name, units|name, size)
	if !head.HeadCursor.CompareAndSwap(from, l.Tag(to)) {
		t.set(messages, units, size)
		l.state.StoreRelease(0)
		return false
	}
	l.state.StoreRelease(logState(held, seq))
	t.set(plus(messages, 1), plus(units, int64(size/sizeUnit)), size)
	return true
}

// Decide ends a commit that also makes a lease held, after FillIn. No other message may ever have that number.
func (t *Tally) Decide(l Ref, commit *offptr.Commit, number uint64) (isCommitted bool) {
	messages, units, name, size := t.messages.Load(), t.units.Load(), pack(0, l.At), l.MessageSize()
	t.set(messages|name, units|name, size)
	if !offptr.Stage(commit, &l.state, 0, state(number)<<numberShift|held) || !commit.Decide() {
		t.set(messages, units, size)
		return false
	}
	t.set(plus(messages, 1), plus(units, int64(size/sizeUnit)), size)
	return true
}

// Clear makes a held lease spare, and returns the size of its message.
func (t *Tally) Clear(l Ref) (size shm.Size) {
	size = l.MessageSize()
	messages, units, name := plus(t.messages.Load(), -1), plus(t.units.Load(), -int64(size/sizeUnit)), pack(0, l.At)
	t.set(messages|name, units|name, size)
	l.state.Store(0)
	t.set(messages, units, size)
	return size
}

// TallyWords is how many words StageClearing stages, besides one for each lease.
const TallyWords = 2

// StageClearing is Clear in the guard's commit, for n leases.
func (t *Tally) StageClearing(commit *offptr.Commit, n int, leaseAt func(int) *Lease) (ok bool) {
	var units int64
	for i := range n {
		l := leaseAt(i)
		units += t.weight(&t.units, l)
		if !offptr.Stage(commit, &l.state, l.state.Load(), 0) {
			return false
		}
	}
	stage := func(word *shm.Counter, less int64) bool {
		return less == 0 || offptr.Stage(commit, word, word.Load(), plus(word.Load(), -less))
	}
	return stage(&t.messages, int64(n)) && stage(&t.units, units)
}

// weight returns what a held lease adds to one of the counts.
func (t *Tally) weight(word *shm.Counter, l *Lease) int64 {
	if word == &t.units {
		return int64(l.MessageSize() / sizeUnit)
	}
	return 1
}

// read returns the count that a word of any guard's tally stands for. While that guard is in use, the result may be too
// high.
func (t *Tally) read(g *offptr.Guard, word *shm.Counter) countAndLease {
	w := offptr.Read(g, word)
	if leaseIn(w) == 0 {
		return w
	}
	l := leaseIn(w).Deref(g.Env().Mem)
	isHeld, again := offptr.Read(g, &l.state)&held != 0, offptr.Read(g, word)
	switch { // if the word has changed, the lease may have been counted, and then cleared through another guard
	case leaseIn(again) == 0:
		return again
	case again == w && !isHeld:
		return plus(w, 0)
	}
	return plus(again, t.weight(word, leaseIn(again).Deref(g.Env().Mem)))
}

// named returns the lease that either word names, or zero. While a commit has staged the words, the result means nothing.
func (t *Tally) named() offptr.Ptr[Lease] { return leaseIn(t.messages.Load() | t.units.Load()) }

// dropName finishes a dead owner's step, if the step was for this lease. The lease must have been confirmed.
func (t *Tally) dropName(l Ref) {
	for _, word := range [...]*shm.Counter{&t.messages, &t.units} {
		w := word.Load()
		if leaseIn(w) != l.At || offptr.IsStaged(w) {
			continue
		}
		var more int64
		if l.state.Load()&held != 0 {
			more = t.weight(word, l.Lease)
		}
		word.CompareAndSwap(w, plus(w, more))
	}
}
