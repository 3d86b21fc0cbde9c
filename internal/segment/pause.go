package segment

// Any instant of a segment is a state that recovery accepts, since all its processes might be killed then. So a backup
// needs only a time in which nobody writes. One word of the root, the request, asks for that. It holds a stage and a
// count. Each change is a CAS that raises the count, so no value returns.
//
//	none --post--> notice --every peer is ready--> pause --the copy is made--> none
//	                  ^                              |
//	                  '------a peer is too slow------'
//
// A notice holds nobody up. At its next tick each peer sees it, says in its slot that it is ready, and watches the
// word. So a stopped peer is found before any other has paused, and a pause does not wait for ticks.
//
// Invariant: a peer that says in its slot that it is paused does not write until it has taken that back, and
// has then found the stage not to be pause. The leader sets that stage, and then reads the slots. So each peer that it finds paused,
// even for an earlier request, stays so. A dead peer writes nothing. A joiner takes its slot and then reads the stage,
// so either the leader waits for it, or it waits for the leader.
//
// The backup takes effect at the leader's last CAS, from the value that it last wrote. That proves that the stage
// was pause throughout the copy.
//
// The leader renews the request as it works. A peer that sees no change for half a second revokes it, by a CAS to none. So
// after the leader's death or stop at any step the peers go on, and if it resumes, its next CAS fails and it begins again.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// request is a count above a stage.
type request uint64

type stage uint8

const (
	none stage = iota
	notice
	pause

	stageBits = 2
)

func (r request) stage() stage { return stage(r % (1 << stageBits)) }

func (r request) next(s stage) request { return (r>>stageBits+1)<<stageBits | request(s) }

const requestAt shm.Offset = 448

func requestIn(mem shm.Memory) *shm.Word[request] { return shm.At[shm.Word[request]](mem, requestAt) }

const (
	// staleAfter is how long a request stands unless it is renewed.
	staleAfter = 500 * time.Millisecond
	// lookEvery bounds a follower's sleep, since a renewal wakes nobody.
	lookEvery = 50 * time.Millisecond
)

// follower is a peer's part in every backup, those that it leads included.
type follower struct {
	request  *shm.Word[request]
	peers    *peer.Registry
	gate     *Gate
	hasFutex bool // a segment in memory has none

	seen      request // only the goroutine that follows uses these two
	unchanged stopwatch

	mu          sync.Mutex  // held while following begins or ends
	isFollowing atomic.Bool // in a goroutine, which holds no reference on the segment
	isDismissed atomic.Bool // the segment is about to be unmapped
}

// joinFollowers is a joiner's first step after taking its slot.
func (s *Segment) joinFollowers() {
	f := &s.follower
	_, f.hasFutex = s.file.(*sys.File)
	f.request, f.peers, f.gate = requestIn(s.Mem), s.Peers, &s.Gate
	f.standStill()
}

// notice begins to follow, if there is a request. It needs no reference on the segment.
func (f *follower) notice() {
	if !shm.Simulated && f.begin() {
		go f.follow()
	}
}

func (f *follower) begin() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.isDismissed.Load() && (shm.Simulated || f.request.Load().stage() != none) && f.isFollowing.CompareAndSwap(false, true)
}

// follow does as the requests say, until there is none.
func (f *follower) follow() {
	defer f.isFollowing.Store(false)
	f.peers.Say(peer.Ready, true)
	defer f.peers.Say(peer.Ready, false)
	for s := f.look(); s != none; s = f.look() {
		if s == pause {
			f.pauseCalls()
		} else {
			f.sleepBesideCalls()
		}
	}
}

func (f *follower) pauseCalls() {
	f.gate.shut()
	defer f.gate.open()
	for polls := 0; !f.gate.trySeal(); polls++ {
		if f.look() != pause {
			return
		}
		nap(polls)
	}
	f.standStill()
}

// standStill returns when the stage is not pause. The peer must not write meanwhile.
func (f *follower) standStill() {
	for f.look() == pause {
		f.peers.Say(peer.Paused, true)
		for f.look() == pause {
			f.sleep()
		}
		f.peers.Say(peer.Paused, false)
	}
}

// look returns the stage, and revokes a request that is stale.
func (f *follower) look() stage {
	for !f.isDismissed.Load() {
		r := f.request.Load()
		if r != f.seen {
			f.seen, f.unchanged = r, stopwatch{}
		}
		if r.stage() == none || !f.unchanged.hasReached(staleAfter) {
			return r.stage()
		}
		if f.request.CompareAndSwap(r, r.next(none)) {
			sys.FutexWake(f.request.Futex())
		}
	}
	return none
}

func (f *follower) sleep() {
	if !f.hasFutex {
		time.Sleep(time.Millisecond)
		return
	}
	sys.FutexWait(f.request.Futex(), uint32(f.seen), lookEvery)
	if !shm.Simulated {
		f.peers.Pulse() // the ticks may be waiting at the gate
	}
}

// sleepBesideCalls uses a timer, whose goroutine runs next. One that returns from a system call waits behind
// all that can run, which in a busy process takes longer than a leader waits. The more peers, the less often each looks.
func (f *follower) sleepBesideCalls() {
	const perPeer = 50 * time.Microsecond
	if shm.Simulated {
		f.sleep()
		return
	}
	time.Sleep(min(time.Millisecond+time.Duration(f.peers.Peak())*perPeer, lookEvery))
}

// dismiss ends the following for good. The peer has no call left that could write.
func (f *follower) dismiss() {
	f.mu.Lock()
	f.isDismissed.Store(true)
	f.mu.Unlock()
	for polls := 0; f.isFollowing.Load(); polls++ {
		sys.FutexWake(f.request.Futex())
		nap(polls)
	}
}

// Linger stands in for the ticks of a closed segment, for as long as a call keeps it mapped. Backups wait for such a peer too.
func (s *Segment) Linger() {
	if !s.Unmapped() && !shm.Simulated {
		s.follower.notice()
		time.AfterFunc(lookEvery, s.Linger)
	}
}

// leader is one Backup's side of the request.
type leader struct {
	*Segment
	ctx    context.Context
	posted request // the value that it last wrote
}

var errRevoked = fmt.Errorf("%w: this process kept being held up during the copy, so the others have gone on", fault.ErrBusy)

// whilePaused runs work while no peer writes, perhaps several times. work must call renew often, and return its error.
func (s *Segment) whilePaused(ctx context.Context, work func(renew func() error) error) (err error) {
	const attempts = 4*shm.Normal + 2*shm.Tiny
	l := leader{Segment: s, ctx: ctx}
	patience := 100 * time.Millisecond // others wait meanwhile, so it begins low
	for attempt := 1; ; attempt++ {
		var mayPass bool
		mayPass, err = l.attempt(patience, work)
		if !mayPass || attempt == attempts {
			return err
		}
		for polls, rest := 0, (stopwatch{}); !rest.hasReached(patience) && l.ended() == nil; polls++ {
			nap(polls)
		}
		patience *= 2
	}
}

// attempt reports whether it has failed for a reason that may pass.
func (l *leader) attempt(patience time.Duration, work func(renew func() error) error) (mayPass bool, err error) {
	if err := l.post(); err != nil {
		return false, err
	}
	defer func() {
		if ended := l.move(none); err == nil && ended != nil {
			mayPass, err = true, ended
		}
	}()
	const tickPatience = 3 * time.Second
	err = l.awaitPeers(peer.Ready, tickPatience+l.Peers.TimeBetweenTicks(), "is stopped, or does not answer")
	if err != nil {
		return errors.Is(err, errRevoked), err
	}
	err = l.move(pause)
	if err == nil {
		err = l.awaitPeers(peer.Paused, patience, "stays in a call, or is stopped")
	}
	if err == nil {
		err = work(l.renew)
	}
	return errors.Is(err, fault.ErrBusy), err
}

// post waits for other backups, and posts a notice.
func (l *leader) post() error {
	word := l.follower.request
	for polls := 0; ; polls++ {
		if err := l.ended(); err != nil {
			return err
		}
		if r := word.Load(); r.stage() == none && word.CompareAndSwap(r, r.next(notice)) {
			l.posted = r.next(notice)
			return nil
		}
		l.follower.notice() // which revokes a stale request
		nap(polls)
	}
}

func (l *leader) ended() error {
	if l.Closed() {
		return fault.ErrClosed
	}
	return l.ctx.Err()
}

// move changes the stage, or fails with errRevoked.
func (l *leader) move(to stage) error {
	word, from := l.follower.request, l.posted
	if !word.CompareAndSwap(from, from.next(to)) {
		return errRevoked
	}
	l.posted = from.next(to)
	if to != from.stage() {
		sys.FutexWake(word.Futex())
	}
	return nil
}

func (l *leader) renew() error {
	if err := l.ended(); err != nil {
		return err
	}
	return l.move(l.posted.stage())
}

// awaitPeers waits until each peer that is attached now has given an answer, or is gone.
func (l *leader) awaitPeers(wanted peer.Answer, patience time.Duration, otherwise string) error {
	awaited, waited := l.Peers.Occupants(), stopwatch{}
	for polls := 0; ; polls++ {
		isLate := waited.hasReached(patience)
		first := slices.IndexFunc(awaited, func(id peer.ID) bool { return l.Peers.AnswerOf(id) != wanted && l.Peers.Alive(id) })
		if first < 0 {
			return nil
		}
		awaited = awaited[first:]
		if err := l.renew(); err != nil { // first, since a leader that was stopped is late by its own fault
			return err
		}
		if isLate {
			p := l.Peers.Describe(awaited[0])
			return fmt.Errorf("%w: the process %q (pid %d) will not pause for a backup: it %s", fault.ErrBusy, p.Program, p.PID, otherwise)
		}
		l.Pace.NoteUse() // or else the peers in memory may not tick
		l.follower.notice()
		nap(polls)
	}
}

// stopwatch starts at its first use. No time passes under the scheduler, so there it counts its uses.
type stopwatch struct {
	start time.Time
	uses  int
}

func (w *stopwatch) hasReached(limit time.Duration) bool {
	const simulatedLimit = 6
	w.uses++
	if shm.Simulated {
		return w.uses > simulatedLimit
	}
	if w.uses == 1 {
		w.start = time.Now()
	}
	return time.Since(w.start) >= limit
}

// nap sleeps between polls, for longer after many.
func nap(polls int) {
	const shortest, longest = 50 * time.Microsecond, 2 * time.Millisecond
	if shm.Simulated {
		sys.FutexWait(new(uint32), 0, 0)
		return
	}
	time.Sleep(min(shortest*time.Duration(1+polls), longest))
}
