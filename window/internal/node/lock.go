package node

import (
	"context"
	"math/bits"
	"time"

	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/window/internal/message"
)

// Each part has a readers-writer lock.
//
// A writer takes the writer word by CAS, waits until no reader's bit is set, and then sets held:
// that is when it has the lock. A reader sets its bit, and has the lock if the writer word has no
// owner after that. So of a writer and a reader that race, at least one sees the other.
//
// The writer word and the readers' bits name their members, so a waiter clears what dead members
// have left. If a dead writer had set held, the waiter leaves the flag abandoned, which stays until
// a writer unlocks. A member stands for all its goroutines, and an agent stands for the ranks of
// other nodes too.
//
// A holder that unlocks and locks again at once beats any waiter that has to wake up. So a waiter
// that has waited for starvationTime sets a hint, and newcomers defer to the hint for as long. The
// hint decides only who tries. Whoever has seen the hint clears it on leaving. So a hint that a
// dead or stopped waiter has left costs starvationTime once, and living waiters set it again at
// their next look.

const starvationTime = isync.StarvationTime

// writer is the index plus one of the member that owns the word, or zero, and two flags.
type writer uint64

const (
	ownerBits writer = 1<<32 - 1
	held      writer = 1 << 32
	abandoned writer = 1 << 33
)

// afterDeath returns what is left of w when its owner goes without unlocking.
func (w writer) afterDeath() writer {
	if w&(held|abandoned) != 0 {
		return abandoned
	}
	return 0
}

// Hold says who holds a lock, and how.
type Hold struct {
	Rank   int // in the job
	Shared bool
}

// lock is this process's side of one part's lock.
type lock struct {
	waitQueue *isync.WaitQueue
	holds     map[Hold]int // how many times each is held
	readers   int          // how many of those holds are shared
	users     int          // holds plus waiters; the entry is dropped at zero
}

// attempt is the progress of one call of Lock.
type attempt struct {
	control      *control
	lock         *lock
	shared       bool
	ownsWord     bool // the call owns the writer word, and waits for the readers to leave
	looks        int  // how many times the call has looked at the lock since it began to sleep
	waitingSince time.Time
	sawHint      bool
}

// Lock waits for the lock on part i, until either context ends.
func (r *Region) Lock(ctx, life context.Context, i int, h Hold) (ownerDied bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, l := &r.controls[i], r.addUser(i)
	a := attempt{control: c, lock: l, shared: h.Shared}
	err = r.acquire(ctx, life, &a)
	if a.sawHint {
		c.starving.Store(0)
	}
	if err != nil {
		if a.ownsWord {
			c.writer.ClearBits(ownerBits)
			c.unlocked.Notify()
		}
		r.dropUser(i, l)
		return false, r.unlessFreed(err)
	}
	l.holds[h]++
	RaceSync()
	ownerDied = c.writer.Load()&abandoned != 0
	return ownerDied, r.unlessFreed(nil)
}

// acquire spins for the lock, and then sleeps for it. The caller holds r.mu.
func (r *Region) acquire(ctx, life context.Context, a *attempt) error {
	w := isync.Waiter{Queue: a.lock.waitQueue, OwnCondition: true}
	defer w.Done()
	r.deferToStarving(ctx, a)
	for !w.AboutToPark() {
		if r.tryLock(a) {
			return nil
		}
		if err := r.waitUnlocked(ctx, &w); err != nil {
			return err
		}
	}
	// The two contexts are joined only now, since that allocates.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	for {
		w.Arm()
		a.hintIfStarving()
		r.reapDead(a.control)
		if r.tryLock(a) {
			return nil
		}
		if err := r.waitUnlocked(ctx, &w); err != nil {
			return err
		}
	}
}

// deferToStarving waits while a hint stands, but not for long.
func (r *Region) deferToStarving(ctx context.Context, a *attempt) {
	const looks = 10
	a.sawHint = a.control.starving.Load() != 0
	if !a.sawHint || shm.Simulated {
		return
	}
	r.mu.Unlock()
	defer r.mu.Lock()
	deadline := time.Now().Add(starvationTime)
	for a.control.starving.Load() != 0 && ctx.Err() == nil && time.Now().Before(deadline) {
		time.Sleep(starvationTime / looks)
	}
}

func (a *attempt) hintIfStarving() {
	a.looks++
	switch {
	case a.looks == 1:
		a.waitingSince = time.Now()
	case shm.Simulated || time.Since(a.waitingSince) >= starvationTime:
		a.sawHint = true
		a.control.starving.Store(1)
	}
}

// waitUnlocked lets go of r.mu while it waits.
func (r *Region) waitUnlocked(ctx context.Context, w *isync.Waiter) error {
	r.mu.Unlock()
	defer r.mu.Lock()
	return w.Wait(ctx, 1)
}

func (r *Region) tryLock(a *attempt) bool {
	if a.shared {
		return r.tryRead(a.control, a.lock)
	}
	return r.tryWrite(a.control, &a.ownsWord)
}

func (r *Region) unlessFreed(err error) error {
	if r.life.Err() != nil {
		return message.ErrFreed
	}
	return err
}

func (r *Region) tryWrite(c *control, ownsWord *bool) bool {
	if !*ownsWord {
		w := c.writer.Load()
		if w&ownerBits != 0 || !c.writer.CompareAndSwap(w, w|writer(r.arena.self+1)) {
			return false
		}
		*ownsWord = true
	}
	for k := 0; 64*k < len(r.controls); k++ {
		if c.readers[k].Load() != 0 {
			return false
		}
	}
	c.writer.SetBits(held)
	return true
}

func (r *Region) tryRead(c *control, l *lock) bool {
	if c.writer.Load()&ownerBits != 0 {
		return false
	}
	if l.readers == 0 {
		c.readers[r.arena.self/64].SetBits(1 << (r.arena.self % 64))
		if c.writer.Load()&ownerBits != 0 {
			c.dropReader(r.arena.self)
			return false
		}
	}
	l.readers++
	return true
}

func (c *control) dropReader(member int) {
	c.readers[member/64].ClearBits(1 << (member % 64))
	c.unlocked.Notify()
}

// reapDead clears the writer word and the readers' bits of members that are gone.
func (r *Region) reapDead(c *control) {
	dead := func(member int) bool { return member >= len(r.controls) || r.arena.Gone(member) }
	if w := c.writer.Load(); w&ownerBits != 0 && dead(int(w&ownerBits)-1) {
		if c.writer.CompareAndSwap(w, w.afterDeath()) {
			c.unlocked.Notify()
		}
	}
	for k := 0; 64*k < len(r.controls); k++ {
		for set := c.readers[k].Load(); set != 0; set &= set - 1 {
			if member := 64*k + bits.TrailingZeros64(set); dead(member) {
				c.dropReader(member)
			}
		}
	}
}

// Unlock gives up a hold on part i.
func (r *Region) Unlock(i int, h Hold) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.locks[i]
	if l == nil || l.holds[h] == 0 {
		return message.ErrNotLocked
	}
	r.unlock(i, l, h, 0)
	return nil
}

// Abandon gives up all the holds of a rank, as its death would.
func (r *Region) Abandon(rank int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, l := range r.locks {
		for _, h := range []Hold{{rank, false}, {rank, true}} {
			for l.holds[h] > 0 {
				r.unlock(i, l, h, abandoned)
			}
		}
	}
}

// unlock gives up a hold. After an exclusive hold, the writer word becomes next.
func (r *Region) unlock(i int, l *lock, h Hold, next writer) {
	RaceSync()
	c := &r.controls[i]
	l.holds[h]--
	if !h.Shared {
		// A CAS and not a store: once this member has closed, another member may have the lock.
		if w := c.writer.Load(); w&ownerBits == writer(r.arena.self+1) && c.writer.CompareAndSwap(w, next) {
			c.unlocked.Notify()
		}
	} else {
		l.readers--
		if l.readers == 0 {
			c.dropReader(r.arena.self)
		}
	}
	r.dropUser(i, l)
}

// addUser returns this process's side of part i's lock, which lasts until dropUser.
func (r *Region) addUser(i int) *lock {
	l := r.locks[i]
	if l == nil {
		l = &lock{waitQueue: r.mapping.newWaitQueue(r.life, &r.controls[i].unlocked), holds: map[Hold]int{}}
		if r.locks == nil {
			r.locks = map[int]*lock{}
		}
		r.locks[i] = l
	}
	l.users++
	return l
}

func (r *Region) dropUser(i int, l *lock) {
	l.users--
	if l.users == 0 {
		delete(r.locks, i)
	}
}
