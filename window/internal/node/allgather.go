package node

import (
	"context"

	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// An all-gather goes in numbered rounds. In each, a member writes a slot and a
// buffer of its own and reads everybody's, so nothing is contended and all see
// the same.
//
// A member arrives when it stores the round's number in its slot; a death before
// that is a death before the round. Rounds alternate between two slots. A member
// enters round r+2 only after all have arrived in r+1, and so have finished reading r.

// BufferSize is how many bytes a member can contribute to one round.
const BufferSize = 16 << 10

type buffer [BufferSize]byte

// Tag says which call a member is making.
type Tag [3]uint64

// slot describes what a member contributes to a round.
type slot struct {
	round shm.Counter // stored last, which publishes the rest and the buffer
	tag   [len(Tag{})]shm.Counter
	total shm.Counter // the length of the member's data over all the rounds of the call
	_     [3]uint64
}

// raceKey is the one key under which the race detector is told of synchronisation
// through an arena.
const raceKey = 0

// maxLivenessChecks is how many absent members a waiter asks the kernel about before
// each sleep. The rest are checked once these have arrived, and the launcher
// reports deaths too.
const maxLivenessChecks = 8

// Contribute enters the next round. Only the first BufferSize bytes of data are copied.
func (a *Arena) Contribute(tag Tag, total int, data []byte) {
	a.round++
	rec := &a.records[a.self]
	s := &rec.slots[a.round%2]
	copy(a.buffer(a.self)[:], data)
	// Others are polling this cache line, so each needless store could cost a miss.
	if was, length, _ := a.Read(a.self); was != tag || length != uint64(total) {
		for k, v := range tag {
			s.tag[k].StoreRelease(v)
		}
		s.total.StoreRelease(uint64(total))
	}
	shm.RaceRelease(raceKey)
	s.round.Store(a.round)
	rec.arrived.Notify()
}

func (a *Arena) buffer(i int) *buffer { return &a.buffers[2*i+int(a.round%2)] }

func (a *Arena) hasArrived(i int) bool { return a.records[i].slots[a.round%2].round.Load() == a.round }

// Await waits until all have arrived, and returns -1; or returns a member that
// never will. It can be called again after ctx has ended.
func (a *Arena) Await(ctx context.Context) (absent int, err error) {
	for i := range a.records {
		if a.hasArrived(i) {
			continue
		}
		if absent, err := a.awaitOne(ctx, i); absent >= 0 || err != nil {
			return absent, err
		}
	}
	shm.RaceAcquire(raceKey)
	return -1, nil
}

func (a *Arena) awaitOne(ctx context.Context, i int) (absent int, err error) {
	if a.waitQueues[i] == nil {
		a.waitQueues[i] = isync.NewWaitQueue(a.life, a.mapping, &a.records[i].arrived)
	}
	w := isync.Waiter{Queue: a.waitQueues[i]}
	defer w.Done()
	for {
		w.Arm()
		if a.hasArrived(i) {
			return -1, nil
		}
		if w.AboutToPark() {
			if absent := a.findDeparted(i); absent >= 0 {
				return absent, nil
			}
		}
		if err := w.Pause(ctx, 1); err != nil {
			return -1, err
		}
	}
}

// findDeparted returns a member, from the given one on, that has left or died
// without arriving, or -1.
func (a *Arena) findDeparted(from int) int {
	asked := 0
	for i := from; i < len(a.records); i++ {
		if a.hasArrived(i) {
			continue
		}
		asked++
		// It may have arrived just before it left.
		if (a.records[i].state.Load() >= leaving || asked <= maxLivenessChecks && a.Gone(i)) && !a.hasArrived(i) {
			return i
		}
	}
	return -1
}

// Read returns member i's contribution. It is valid once Await has succeeded, and
// until the next Contribute.
func (a *Arena) Read(i int) (tag Tag, total uint64, data []byte) {
	s := &a.records[i].slots[a.round%2]
	for k := range tag {
		tag[k] = s.tag[k].Load()
	}
	return tag, s.total.Load(), a.buffer(i)[:]
}
