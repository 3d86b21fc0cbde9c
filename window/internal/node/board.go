package node

import (
	"context"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/wait"
)

// The members meet in numbered rounds. Each writes a post of its own and reads
// everybody's, so nothing is contended and all see the same.
//
// A post takes effect at the store of its round; a death before that is a death
// before the round. Rounds alternate between two posts. A member enters round
// r+2 only after all have posted r+1, and so have finished reading r.

// SheetSize is how many bytes a member can show in one round.
const SheetSize = 16 << 10

type sheet [SheetSize]byte

// Tag says which call a member is making.
type Tag [3]uint64

type post struct {
	round shm.Counter
	tag   [len(Tag{})]shm.Counter
	total shm.Counter // the length of all that the call shows, in this round and later ones
	_     [3]uint64
}

// raceKey stands for every hand-over through an arena.
const raceKey = 0

// probes is how many absent members a sleeper asks the kernel about at a time.
// The launcher reports deaths too, and the rest get their turn as these arrive.
const probes = 8

// Post enters the next round. data is at most a sheet.
func (a *Arena) Post(tag Tag, total int, data []byte) {
	a.round++
	s := &a.slots[a.self]
	p := &s.posts[a.round%2]
	copy(a.sheet(a.self)[:], data)
	// Others are polling this line, so each needless store could cost a trip.
	if was, length, _ := a.Read(a.self); was != tag || length != uint64(total) {
		for k, v := range tag {
			p.tag[k].Publish(v)
		}
		p.total.Publish(uint64(total))
	}
	shm.RaceRelease(raceKey)
	p.round.Store(a.round)
	s.arrived.Notify()
}

func (a *Arena) sheet(i int) *sheet { return &a.sheets[2*i+int(a.round%2)] }

func (a *Arena) posted(i int) bool { return a.slots[i].posts[a.round%2].round.Load() == a.round }

// Await waits until all have posted, and returns -1; or returns a member that
// never will. It can be called again after ctx has ended.
func (a *Arena) Await(ctx context.Context) (absent int, err error) {
	for i := range a.slots {
		if a.posted(i) {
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
	if a.gates[i] == nil {
		a.gates[i] = wait.NewGate(a.life, a.mapping, &a.slots[i].arrived)
	}
	w := wait.Waiter{Gate: a.gates[i]}
	defer w.Done()
	for {
		w.Arm()
		if a.posted(i) {
			return -1, nil
		}
		if w.Drowsy() {
			if absent := a.absentee(i); absent >= 0 {
				return absent, nil
			}
		}
		if err := w.Pause(ctx, 1); err != nil {
			return -1, err
		}
	}
}

func (a *Arena) absentee(from int) int {
	asked := 0
	for i := from; i < len(a.slots); i++ {
		if a.posted(i) {
			continue
		}
		asked++
		// It may have posted just before it went.
		if (a.slots[i].state.Load() >= leaving || asked <= probes && a.Gone(i)) && !a.posted(i) {
			return i
		}
	}
	return -1
}

// Read returns member i's post, once Await has succeeded and until the next Post.
func (a *Arena) Read(i int) (tag Tag, total uint64, data []byte) {
	p := &a.slots[i].posts[a.round%2]
	for k := range tag {
		tag[k] = p.tag[k].Load()
	}
	return tag, p.total.Load(), a.sheet(i)[:]
}
