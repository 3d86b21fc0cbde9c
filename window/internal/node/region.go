package node

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/sys"
)

// control is the shared record of one member's part of a window.
type control struct {
	// These fields are for Region.Await. Only the part's owner writes watched and seen.
	changed isync.EventCount // notified when the watched word may have changed
	watched shm.Word[watch]  // which word of the part the owner sleeps on
	seen    shm.Counter      // that word's value when the owner last looked
	_       [5]uint64

	writer   shm.Word[writer] // who holds the exclusive lock, or waits for the readers to leave
	unlocked isync.EventCount // notified when the writer word or a reader's bit is cleared
	released shm.Counter      // set by the owner when it has freed the window or closed
	// slowFlush is zero until some member is about to sleep on a word of the window.
	// That member sets it to all ones in every control, for good, so that flushes
	// look for waiters from then on.
	slowFlush uint64
	starving  shm.Counter // a hint: 1 while somebody has waited long for the lock
	_         [3]uint64

	readers [MaxMembers / 64]shm.Counter // a bit for each member that holds the shared lock
}

// Region is this process's view of a window's memory on this node.
type Region struct {
	FastPath
	plan     Plan
	mem      []byte // all the parts
	controls []control
	private  []byte // our part of a window over private memory, whose other parts we cannot reach; else nil
	arena    *Arena
	mapping  *mapping
	disabled atomic.Bool
	life     context.Context // ends with Release or Unmap
	end      context.CancelFunc

	mu           sync.Mutex
	locks        map[int]*lock    // by part, while this process holds or waits for its lock
	watchers     int              // goroutines that sleep in Await
	slowFlushSet bool             // this process has set slowFlush in every control
	waitQueue    *isync.WaitQueue // for Await; made on first use
}

// Map maps a plan at an address, or anywhere if the address is zero.
func (a *Arena) Map(p *Plan, address uintptr, private []byte) (*Region, error) {
	r := &Region{plan: *p, arena: a, private: private}
	err := a.withFile(func(f *sys.File) (err error) {
		r.mapping, err = mapRange(f, address, p.at, p.size, &a.lingering)
		return err
	})
	if err != nil {
		return nil, err
	}
	r.mem = r.mapping.Bytes(0, p.controlsAt.Minus(0))
	r.controls = shm.Array[control](r.mapping.Memory, p.controlsAt, a.Members())
	r.SlowFlush = &r.controls[a.self].slowFlush
	r.life, r.end = context.WithCancel(context.Background())
	return r, nil
}

// Parts returns the number of members.
func (r *Region) Parts() int { return len(r.controls) }

// Part returns member i's part, if this process can reach it. The caller keeps r
// reachable while it uses the memory.
func (r *Region) Part(i int) (mem []byte, ok bool) {
	switch {
	case r.private == nil:
		s := r.plan.span(i)
		return r.mem[s.at:][:s.size:s.size], true
	case i == r.arena.self:
		return r.private, true
	}
	return nil, false
}

// Disable marks the region as no longer for its own rank's use. It may still be served.
func (r *Region) Disable() {
	r.count.Store(0)
	atomic.StoreUint64(&r.FastFlushRanks, 0)
	r.disabled.Store(true)
}

// Enabled reports whether neither Disable nor Release has been called. After Release
// the memory may at any moment turn into zeroes.
func (r *Region) Enabled() bool { return !r.disabled.Load() }

// Unmap drops a region that has never been used.
func (r *Region) Unmap() {
	r.end()
	r.mapping.disown()
}

// Release lets go of the region. The last member to do so gives the memory back: each member sets
// its flag and then reads the others' flags, so at least one member sees all the flags set.
func (r *Region) Release() {
	r.Disable()
	r.end()
	r.controls[r.arena.self].released.Store(1)
	last := true
	for i := 0; last && i < len(r.controls); i++ {
		last = r.controls[i].released.Load() != 0 || r.arena.Gone(i)
	}
	r.mapping.disown()
	if last {
		r.arena.Discard(&r.plan)
	}
}

// Retire is Arena.Retire for the region's plan.
func (r *Region) Retire() { r.arena.Retire(&r.plan) }

// RaceSync tells the race detector that the caller synchronises with other ranks,
// whose requests a goroutine of this process carries out on private memory.
func RaceSync() {
	shm.RaceRelease(raceKey)
	shm.RaceAcquire(raceKey)
}
