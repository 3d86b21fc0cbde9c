package segment

// Any instant of a segment is a state that recovery accepts, since all its processes might be killed then. So a backup
// needs only a time in which nobody writes: a pause. The peer that makes the backup is the coordinator, and every peer
// is a participant. The coordinator asks for the pause through one word of the root, the request, which holds a stage
// and a count. Each change is a CAS that raises the count, so no value returns.
//
//	none --post--> prepare --every peer is ready--> pause --the copy is made--> none
//	                  ^                               |
//	                  '------a peer is too slow-------'
//
// The prepare stage holds nobody up. At its next tick each peer sees that stage, says in its slot that it is ready, and
// polls the request. So a stopped peer is found before any other peer has paused, and a pause does not wait for ticks.
//
// Invariant: a peer that says in its slot that it is paused does not write until it has cleared that answer, and has
// then found the stage not to be pause. The coordinator sets the stage to pause, and then reads the slots. So each peer
// that it finds paused, even for an earlier request, stays paused. A dead peer writes nothing. A joiner takes its slot
// and then reads the stage, so either the coordinator waits for the joiner, or the joiner waits for the coordinator.
//
// The backup takes effect at the coordinator's last CAS, from the value that it last wrote. That CAS proves that the
// stage was pause throughout the copy.
//
// The coordinator renews the request as it works. A peer that sees no change for half a second revokes the request,
// by a CAS to none. So the peers go on if the coordinator dies or stops at any step. If it resumes, its next CAS
// fails and it begins again.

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
	prepare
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
	// lookEvery bounds a participant's sleep, since a renewal wakes nobody.
	lookEvery = 50 * time.Millisecond
)

// participant is a peer's part in every backup, including the backups that the peer coordinates.
type participant struct {
	request  *shm.Word[request]
	peers    *peer.Registry
	gate     *Gate
	hasFutex bool // a segment in memory has none

	seen      request // only the goroutine that takes part uses seen and unchanged
	unchanged timeout

	mu           sync.Mutex  // held while taking part begins or ends
	isTakingPart atomic.Bool // in a goroutine, which holds no reference on the segment
	isDismissed  atomic.Bool // the segment is about to be unmapped
}

// joinBackups is a joiner's first step after taking its slot.
func (s *Segment) joinBackups() {
	p := &s.participant
	_, p.hasFutex = s.file.(*sys.File)
	p.request, p.peers, p.gate = requestIn(s.Mem), s.Peers, &s.Gate
	p.standStill()
}

// poll begins to take part in a backup, if there is a request. It needs no reference on the segment.
func (p *participant) poll() {
	if !shm.Simulated && p.begin() {
		go p.takePart()
	}
}

func (p *participant) begin() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.isDismissed.Load() && (shm.Simulated || p.request.Load().stage() != none) && p.isTakingPart.CompareAndSwap(false, true)
}

// takePart does as the request says, until its stage is none.
func (p *participant) takePart() {
	defer p.isTakingPart.Store(false)
	p.peers.Say(peer.Ready, true)
	defer p.peers.Say(peer.Ready, false)
	for s := p.look(); s != none; s = p.look() {
		if s == pause {
			p.pauseCalls()
		} else {
			p.sleepBesideCalls()
		}
	}
}

func (p *participant) pauseCalls() {
	p.gate.shut()
	defer p.gate.open()
	for polls := 0; !p.gate.trySeal(); polls++ {
		if p.look() != pause {
			return
		}
		nap(polls)
	}
	p.standStill()
}

// standStill returns when the stage is not pause. The peer must not write meanwhile.
func (p *participant) standStill() {
	for p.look() == pause {
		p.peers.Say(peer.Paused, true)
		for p.look() == pause {
			p.sleep()
		}
		p.peers.Say(peer.Paused, false)
	}
}

// look returns the stage, and revokes a request that is stale.
func (p *participant) look() stage {
	for !p.isDismissed.Load() {
		r := p.request.Load()
		if r != p.seen {
			p.seen, p.unchanged = r, timeout{}
		}
		if r.stage() == none || !p.unchanged.hasReached(staleAfter) {
			return r.stage()
		}
		if p.request.CompareAndSwap(r, r.next(none)) {
			sys.FutexWake(p.request.Futex())
		}
	}
	return none
}

func (p *participant) sleep() {
	if !p.hasFutex {
		time.Sleep(time.Millisecond)
		return
	}
	sys.FutexWait(p.request.Futex(), uint32(p.seen), lookEvery)
	if !shm.Simulated {
		p.peers.Pulse() // the ticks may be waiting at the gate
	}
}

// sleepBesideCalls sleeps on a timer, whose goroutine runs next when it fires. A goroutine that returned from a futex
// wait would queue behind all runnable goroutines, which in a busy process takes longer than a coordinator waits. The
// more peers there are, the less often each looks.
func (p *participant) sleepBesideCalls() {
	const perPeer = 50 * time.Microsecond
	if shm.Simulated {
		p.sleep()
		return
	}
	time.Sleep(min(time.Millisecond+time.Duration(p.peers.Peak())*perPeer, lookEvery))
}

// dismiss ends the peer's part in backups for good. The peer has no call left that could write.
func (p *participant) dismiss() {
	p.mu.Lock()
	p.isDismissed.Store(true)
	p.mu.Unlock()
	for polls := 0; p.isTakingPart.Load(); polls++ {
		sys.FutexWake(p.request.Futex())
		nap(polls)
	}
}

// Linger stands in for the ticks of a closed segment, for as long as a call keeps it mapped. Backups wait for such a peer too.
func (s *Segment) Linger() {
	if !s.Unmapped() && !shm.Simulated {
		s.participant.poll()
		time.AfterFunc(lookEvery, s.Linger)
	}
}

// coordinator is one Backup's side of the request.
type coordinator struct {
	*Segment
	ctx    context.Context
	posted request // the value that it last wrote
}

var errRevoked = fmt.Errorf("%w: this process kept being held up during the copy, so the others have gone on", fault.ErrBusy)

// WhilePaused runs work while no peer writes, perhaps several times. work must call renew often, and return its error.
func (s *Segment) WhilePaused(ctx context.Context, work func(renew func() error) error) (err error) {
	const attempts = 4*shm.Normal + 2*shm.Tiny
	c := coordinator{Segment: s, ctx: ctx}
	patience := 100 * time.Millisecond // the other peers wait meanwhile, so it begins low
	for attempt := 1; ; attempt++ {
		var mayPass bool
		mayPass, err = c.attempt(patience, work)
		if !mayPass || attempt == attempts {
			return err
		}
		for polls, rest := 0, (timeout{}); !rest.hasReached(patience) && c.ended() == nil; polls++ {
			nap(polls)
		}
		patience *= 2
	}
}

// attempt tries once to run work in a pause. mayPass says that it has failed for a reason that may pass.
func (c *coordinator) attempt(patience time.Duration, work func(renew func() error) error) (mayPass bool, err error) {
	if err := c.post(); err != nil {
		return false, err
	}
	defer func() {
		if ended := c.move(none); err == nil && ended != nil {
			mayPass, err = true, ended
		}
	}()
	const tickPatience = 3 * time.Second
	err = c.awaitPeers(peer.Ready, tickPatience+c.Peers.TimeBetweenTicks(), "is stopped, or does not answer")
	if err != nil {
		return errors.Is(err, errRevoked), err
	}
	err = c.move(pause)
	if err == nil {
		err = c.awaitPeers(peer.Paused, patience, "stays in a call, or is stopped")
	}
	if err == nil {
		err = work(c.renew)
	}
	return errors.Is(err, fault.ErrBusy), err
}

// post waits for other backups to end, and sets the stage to prepare.
func (c *coordinator) post() error {
	word := c.participant.request
	for polls := 0; ; polls++ {
		if err := c.ended(); err != nil {
			return err
		}
		if r := word.Load(); r.stage() == none && word.CompareAndSwap(r, r.next(prepare)) {
			c.posted = r.next(prepare)
			return nil
		}
		c.participant.poll() // which revokes a stale request
		nap(polls)
	}
}

func (c *coordinator) ended() error {
	if c.Closed() {
		return fault.ErrClosed
	}
	return c.ctx.Err()
}

// move changes the stage, or fails with errRevoked.
func (c *coordinator) move(to stage) error {
	word, from := c.participant.request, c.posted
	if !word.CompareAndSwap(from, from.next(to)) {
		return errRevoked
	}
	c.posted = from.next(to)
	if to != from.stage() {
		sys.FutexWake(word.Futex())
	}
	return nil
}

func (c *coordinator) renew() error {
	if err := c.ended(); err != nil {
		return err
	}
	return c.move(c.posted.stage())
}

// awaitPeers waits until each peer that is attached now has given an answer, or is gone.
func (c *coordinator) awaitPeers(wanted peer.Answer, patience time.Duration, otherwise string) error {
	awaited, waited := c.Peers.Occupants(), timeout{}
	for polls := 0; ; polls++ {
		isLate := waited.hasReached(patience)
		first := slices.IndexFunc(awaited, func(id peer.ID) bool { return c.Peers.AnswerOf(id) != wanted && c.Peers.Alive(id) })
		if first < 0 {
			return nil
		}
		awaited = awaited[first:]
		if err := c.renew(); err != nil { // first, since a coordinator that was stopped is late by its own fault
			return err
		}
		if isLate {
			late := c.Peers.Describe(awaited[0])
			return fmt.Errorf("%w: the process %q (pid %d) will not pause for a backup: it %s", fault.ErrBusy, late.Program, late.PID, otherwise)
		}
		c.Pace.NoteUse() // or else the peers in memory may not tick
		c.participant.poll()
		nap(polls)
	}
}

// timeout tells when a wait has lasted too long. It starts at its first use. No time passes under the scheduler, so
// there it counts its uses. The waits that use it sleep with no lock held, and so need no shm.Stopwatch.
type timeout struct {
	start time.Time
	uses  int
}

func (t *timeout) hasReached(limit time.Duration) bool {
	const simulatedLimit = 6
	t.uses++
	if shm.Simulated {
		return t.uses > simulatedLimit
	}
	if t.uses == 1 {
		t.start = time.Now()
	}
	return time.Since(t.start) >= limit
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
