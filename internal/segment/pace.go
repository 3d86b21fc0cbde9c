package segment

// When the attachments of a segment in memory tick, and when its waiters recheck their conditions
// without having been notified.
//
// On a real clock both happen every TickPeriod, as for a file. But a testing/synctest bubble's clock jumps from
// one timer to the next, and a month has 35 million ticks. A tick has work to do only for a while after a call,
// or when something falls due. So on a fake clock the ticks thin out after the last use, and then stop until
// the next use or due time.
//
// Calls do not read the clock. After each tick the attachment makes its per-call contexts quiet, and the next call that
// takes a quiet context notes a use. The tick's own calls, and the waiters' looks that it prompts, must not count as
// uses. On a fake clock they all happen at one instant, so the tick lasts for a nanosecond, during which uses are
// ignored. Ticks fall on odd instants, on which no test's timer falls.
//
// Nothing here decides what a call finds: a tick that comes late only delays maintenance, and wake-ups that nobody sends.

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/casement/casement/internal/shm"
)

// TickPeriod is the time between an attachment's ticks.
const TickPeriod = 75 * time.Millisecond

const (
	oddInstant  = 7 * time.Nanosecond // after each multiple of TickPeriod
	steadyFor   = 4 * TickPeriod      // after a use; later, each gap is half of the time since steadyFor ended
	longestGap  = time.Minute
	restsAfter  = 2 * time.Minute // by when free pages have been merged and given back
	longestRest = 100 * 365 * 24 * time.Hour
)

// Pace times the ticks of one attachment. A segment in a file has a nil Pace, on which only NoteUse, Expect
// and MayTrim may be called.
type Pace struct {
	*activity
	stirred chan struct{} // holds one signal, which says that the next tick may have to be sooner
	timer   *time.Timer   // AwaitTick's

	// The activity's mutex guards these.
	nextLook  chan struct{} // nil until a waiter calls NextLook
	isTicking bool
	isDozing  bool // the attachment means to skip ticks
}

// activity is what the attachments of one segment share.
type activity struct {
	epoch time.Time // the times below count from the epoch

	mu      sync.Mutex
	paces   []*Pace
	ticking int // how many of the paces are in a tick
	lastUse time.Duration
	dues    []time.Duration // the ticks that are expected, in order
}

func newActivity() *activity { return &activity{epoch: time.Now()} }

func (a *activity) now() time.Duration { return time.Since(a.epoch) }

func (a *activity) join() *Pace {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := &Pace{activity: a, stirred: make(chan struct{}, 1), timer: time.NewTimer(longestRest)}
	p.timer.Stop()
	a.paces = append(a.paces, p)
	a.noteUse()
	return p
}

// leave runs after the peer has left. It makes every waiter look at once, since what the peer held may now be free.
func (p *Pace) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paces = slices.DeleteFunc(p.paces, func(other *Pace) bool { return other == p })
	p.noteUse()
	for _, other := range p.paces {
		other.promptLook()
	}
}

// NoteUse says that a call has been made. It ignores a call that a tick has made or prompted.
func (p *Pace) NoteUse() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ticking == 0 {
		p.noteUse()
	}
}

// NoteWaitOver says that a call has stopped waiting. That counts as a use even if a tick has ended the wait.
func (p *Pace) NoteWaitOver() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noteUse()
}

func (a *activity) noteUse() {
	a.lastUse = a.now()
	a.stir()
}

func (a *activity) stir() {
	for _, p := range a.paces {
		if p.isDozing {
			p.isDozing = false
			select {
			case p.stirred <- struct{}{}:
			default:
			}
		}
	}
}

// Expect asks for a tick at a time when something falls due, and no notification will say so.
func (p *Pace) Expect(due shm.Instant) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	tick := tickAfter(p.now() + min(max(due.Sub(shm.Now()), 0), longestRest))
	if i, found := slices.BinarySearch(p.dues, tick); !found {
		p.dues = slices.Insert(p.dues, i, tick)
		p.stir()
	}
}

func tickAfter(t time.Duration) time.Duration {
	return (t+TickPeriod-oddInstant)/TickPeriod*TickPeriod + oddInstant
}

// MayTrim reports false for all but the oldest attachment of a segment in memory. Otherwise each attachment would take
// a trimmer whose ticks have thinned out for a stopped trimmer, and would begin the trimmer's work again.
func (p *Pace) MayTrim() bool {
	if p == nil {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.paces) > 0 && p.paces[0] == p
}

// NextLook returns a channel that is closed after the next tick, or when another attachment has left.
func (p *Pace) NextLook() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.nextLook == nil {
		p.nextLook = make(chan struct{})
	}
	return p.nextLook
}

func (p *Pace) promptLook() {
	if p.nextLook != nil {
		close(p.nextLook)
		p.nextLook = nil
	}
}

// AwaitTick ends a tick, and waits for the next. It returns how many periods have passed, or zero once life has ended.
// makeQuiet must see to it that the next call runs NoteUse, and must report false if some call may not run it.
func (p *Pace) AwaitTick(life context.Context, makeQuiet func() bool) (periods int) {
	ended, isClockFake := p.endTick(life)
	isQuiet := isClockFake && makeQuiet()
	defer p.timer.Stop()
	var planned time.Duration
	for {
		next, isNeeded := p.nextTick(isClockFake, isQuiet)
		if isNeeded && (planned == 0 || next < planned) { // with no timer set, a bubble whose goroutines are all stuck reports its deadlock
			planned = next
			p.timer.Reset(next - p.now())
		}
		select {
		case <-life.Done():
			return 0
		case <-p.stirred:
		case <-p.timer.C:
			p.beginTick()
			return max(int(planned/TickPeriod-ended/TickPeriod), 1)
		}
	}
}

func (p *Pace) beginTick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isTicking, p.isDozing = true, false
	p.ticking++
	if passed, _ := slices.BinarySearch(p.dues, p.now()+1); passed > 0 {
		p.dues = p.dues[passed:]
		p.noteUse()
	}
}

// endTick prompts the waiters, and sleeps for a nanosecond. Only on a fake clock does the sleep last exactly that long.
func (p *Pace) endTick(life context.Context) (at time.Duration, isClockFake bool) {
	p.mu.Lock()
	if p.isTicking {
		p.promptLook()
	}
	p.mu.Unlock()

	at = p.now()
	p.timer.Reset(time.Nanosecond)
	select {
	case <-p.timer.C:
	case <-life.Done():
	}
	isClockFake = p.now()-at == time.Nanosecond

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isTicking {
		p.isTicking = false
		p.ticking--
	}
	return at, isClockFake
}

// nextTick returns the time of the next tick, if one is needed.
func (p *Pace) nextTick(mayDoze, isQuiet bool) (at time.Duration, isNeeded bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	idle := now - p.lastUse
	p.isDozing = mayDoze && idle > steadyFor
	if !p.isDozing {
		return tickAfter(now), true
	}
	at, isNeeded = tickAfter(now+min((idle-steadyFor)/2, longestGap)), idle < restsAfter || !isQuiet
	if len(p.dues) > 0 && (p.dues[0] < at || !isNeeded) {
		return p.dues[0], true
	}
	return at, isNeeded
}
