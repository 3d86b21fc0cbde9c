package node

import (
	"context"
	"runtime"
	"time"

	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/sys"
)

// An all-gather goes in numbered rounds. In each round, a member writes a slot and a buffer of its
// own, and reads every member's. So no write is contended, and all members see the same data.
//
// A member arrives when it stores the round's number in its slot; a death before
// that is a death before the round. Rounds alternate between two slots. A member
// enters round r+2 only after all have arrived in r+1, and so have finished reading r.
// For the same reason the one member that has data for a round may fill the others' buffers too.
//
// Waiters sleep on member 0's eventcount. The member whose arrival comes last finds at its first
// look that all are there, and wakes them, so each waiter sleeps once in a round. If that member
// dies first, they find out when their sleep ends. A member that dies after arriving has completed
// its part of the round, and fails only the next round.

// BufferSize is how many bytes a member can contribute to one round.
const BufferSize = 16 << 10

type buffer [BufferSize]byte

// Tag says which call a member is making. As an array it would not be kept in registers,
// which doubled the time of a barrier.
type Tag struct{ Kind, A, B uint64 }

// sharedTag is a Tag in a slot.
type sharedTag struct{ kind, a, b shm.Counter }

func (s *sharedTag) load() Tag { return Tag{s.kind.Load(), s.a.Load(), s.b.Load()} }

func (s *sharedTag) store(t Tag) {
	s.kind.StoreRelease(t.Kind)
	s.a.StoreRelease(t.A)
	s.b.StoreRelease(t.B)
}

// slot describes what a member contributes to a round.
type slot struct {
	round shm.Counter // stored last, which publishes the rest and the buffer
	tag   sharedTag
	total shm.Counter // the length of the member's data over all the rounds of the call
	word  shm.Counter // data that is one word, in place of the buffer
	_     [2]uint64
}

// raceKey is the one key under which the race detector is told of synchronisation
// through an arena.
const raceKey = 0

// maxLivenessChecks is how many absent members a waiter asks the kernel about before each sleep but
// its first. Further members are checked once these members have arrived, and the launcher reports
// deaths too.
const maxLivenessChecks = 8

// Contribute enters the next round. Data beyond BufferSize goes on into the next members' buffers,
// up to one for each member, and then the other members must contribute no data.
func (a *Arena) Contribute(tag Tag, total int, data []byte) {
	a.round++
	for i := a.self; len(data) > 0; i = (i + 1) % len(a.records) {
		n := min(len(data), BufferSize)
		shm.Copy(a.Buffer(i)[:n], data[:n])
		data = data[n:]
	}
	a.arrive(tag, total)
}

// ContributeWord enters the next round with one word.
func (a *Arena) ContributeWord(tag Tag, word uint64) {
	a.round++
	a.slot(a.self).word.StoreRelease(word)
	a.arrive(tag, 0)
}

// Round returns the number of the last round that this member has entered.
func (a *Arena) Round() uint64 { return a.round }

func (a *Arena) arrive(tag Tag, total int) {
	s := a.slot(a.self)
	// Others are polling this cache line, so each needless store could cost a miss.
	if s.tag.load() != tag || s.total.Load() != uint64(total) {
		s.tag.store(tag)
		s.total.StoreRelease(uint64(total))
	}
	shm.RaceRelease(raceKey)
	s.round.Store(a.round)
}

func (a *Arena) slot(i int) *slot { return &a.records[i].slots[a.round%2] }

func (a *Arena) hasArrived(i int) bool { return a.slot(i).round.Load() == a.round }

// firstAbsent returns the first member from the index from on that has not arrived, or the number
// of members.
func (a *Arena) firstAbsent(from int) int {
	for from < len(a.records) && a.hasArrived(from) {
		from++
	}
	return from
}

// Await waits until all members have arrived, and returns -1. If some member never will arrive,
// Await returns that member instead. It can be called again after ctx has ended.
func (a *Arena) Await(ctx context.Context) (absent int, err error) {
	absent = a.firstAbsent(0)
	if absent == len(a.records) {
		a.records[0].arrived.Notify()
		absent = -1
	} else {
		absent, err = a.awaitFrom(ctx, absent)
	}
	shm.RaceAcquire(raceKey)
	return absent, err
}

func (a *Arena) awaitFrom(ctx context.Context, next int) (absent int, err error) {
	allArrived := func() bool {
		next = a.firstAbsent(next)
		return next == len(a.records)
	}
	if a.waitQueue.SpinLong(allArrived) || a.yieldInCrowd(ctx, allArrived) {
		return -1, nil
	}
	w := isync.Waiter{Queue: a.waitQueue, Spun: true}
	defer w.Done()
	for livenessChecks := 0; ; {
		if err := w.Wait(ctx, 1); err != nil {
			return -1, err
		}
		w.Arm()
		if allArrived() {
			return -1, nil
		}
		if w.AboutToPark() {
			if absent := a.findDeparted(next, livenessChecks); absent >= 0 {
				return absent, nil
			}
			livenessChecks = maxLivenessChecks
		}
	}
}

// yieldInCrowd polls and yields, if members far outnumber the cores, and reports whether ready came true.
// A yield is then slow because the other members take their turns, which is what the caller waits for.
// The yields together cost less than a sleep, after which Go's monitor thread wakes a hundred times.
func (a *Arena) yieldInCrowd(ctx context.Context, ready func() bool) bool {
	const membersPerCore, mostYields = 16, 256
	if len(a.records) < membersPerCore*runtime.NumCPU() {
		return false
	}
	deadline := time.Now().Add(isync.MaxSleep) // deaths are looked for only afterwards
	for n := 0; n < mostYields && ctx.Err() == nil && time.Now().Before(deadline); n++ {
		sys.Yield()
		if ready() {
			return true
		}
	}
	return false
}

// findDeparted returns a member, from the given one on, that has left or died
// without arriving, or -1.
func (a *Arena) findDeparted(from, livenessChecks int) int {
	asked := 0
	for i := from; i < len(a.records); i++ {
		if a.hasArrived(i) {
			continue
		}
		asked++
		// The member may have arrived just before it left.
		if (a.records[i].state.Load() >= leaving || asked <= livenessChecks && a.Gone(i)) && !a.hasArrived(i) {
			return i
		}
	}
	return -1
}

// Tag returns the call that member i is making. Like the methods below, it is valid once
// Await has succeeded, and until the next Contribute.
func (a *Arena) Tag(i int) Tag { return a.slot(i).tag.load() }

// Dissenter returns the first member whose tag differs from member 0's tag, or -1.
func (a *Arena) Dissenter() int {
	first := a.Tag(0)
	for i := 1; i < len(a.records); i++ {
		if a.Tag(i) != first {
			return i
		}
	}
	return -1
}

// Total returns the length of member i's data over all the rounds of the call.
func (a *Arena) Total(i int) uint64 { return a.slot(i).total.Load() }

// Buffer returns member i's data of this round.
func (a *Arena) Buffer(i int) []byte { return a.buffers[2*i+int(a.round%2)][:] }

// Word returns what member i gave to ContributeWord.
func (a *Arena) Word(i int) uint64 { return a.slot(i).word.Load() }
