//go:build sim

package sim

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/casement/casement/internal/shm"
)

// Step is what a peer did at one step of a race.
type Step struct {
	peer         int
	trigger      Trigger // of its task
	op           shm.Op
	word         shm.Offset // zero if what it touches is unknown
	changed      bool       // the word has another value now
	freed        Extent     // the block that this freed
	read, wrote  Extent     // the bytes that a copy or a sleep has touched
	buffered     int        // how many stores its peer's buffer has afterwards
	others       uint16     // a bit for each other peer that could have run
	switchIsFree bool       // running one of them instead would have preempted nobody
	isAlone      bool       // had its peer stopped, no other peer would have run
}

// mark is the Op of a Mark.
const mark = shm.Yield + 1

var opNames = [...]string{
	shm.Read: "read", shm.Write: "write", shm.Release: "release store", shm.Barrier: "fence",
	shm.Plain: "copy", shm.Syscall: "syscall", shm.Yield: "yield", mark: "mark",
}

// Race runs the tasks until all have finished or died. Left alone, each runs in
// turn until it ends or waits; the schedule says where else to intervene.
func (w *World) Race() {
	w.racing, w.blocked = true, true
	for p := w.next(0); p != nil; {
		w.current, w.event = p, Event{}
		p.buffer.restore()
		p.resume()
		w.current = nil
		if w.over {
			panic(errOver)
		}
		from := p.Index + 1
		w.blocked = p.status != ready
		p.buffer.hide(w.event.Stores)
		switch w.event.Action {
		case Preempt, Delay:
			from = w.event.To
		case Stop:
			p.setProcess(stopped, ready, asleep)
			w.hasStopped = true
		case Kill:
			p.Kill()
			recoverer := w.find(0, func(p *Peer) bool { return p.status == notStarted && p.trigger == AfterKill })
			if recoverer != nil {
				recoverer.status, from = ready, recoverer.Index
			}
		}
		w.prolongDelay()
		p = w.next(from)
	}
	w.racing = false
}

// next picks the peer to run. Time passes only when nobody can run, and a stopped
// peer resumes only when nobody else has anything left to do.
func (w *World) next(from int) *Peer {
	for _, eligible := range [...]func(*Peer) bool{
		func(p *Peer) bool { return p.status == ready },
		func(p *Peer) bool { return p.status == asleep },
		func(p *Peer) bool { return p.status == notStarted && p.trigger == DuringStop && w.Stopped() },
		func(p *Peer) bool { return p.status == stopped },
	} {
		if p := w.find(from, eligible); p != nil {
			if p.status == stopped {
				p.setProcess(ready, stopped)
			}
			p.status = ready
			return p
		}
	}
	return nil
}

func (w *World) find(from int, wanted func(*Peer) bool) *Peer {
	for i := range w.peers {
		if p := w.peers[(from+i)%len(w.peers)]; wanted(p) {
			return p
		}
	}
	return nil
}

// WatchOthers returns a function that reports whether any peer but the running one has taken a step since this call.
func (w *World) WatchOthers() func() (haveRun bool) {
	from, self := len(w.trace), w.current.Index
	return func() bool {
		return slices.ContainsFunc(w.trace[from:], func(s Step) bool { return s.peer != self })
	}
}

// Stopped reports whether any peer is stopped.
func (w *World) Stopped() bool {
	return slices.ContainsFunc(w.peers, func(p *Peer) bool { return p.status == stopped })
}

// HasStopped reports whether any peer has been stopped, now or earlier.
func (w *World) HasStopped() bool { return w.hasStopped }

func (p *Peer) park() {
	if !p.yield(struct{}{}) {
		panic(errOver)
	}
}

// Mark is a step that touches nothing, taken before each call under test.
func (w *World) Mark() {
	w.Drain()
	w.step(mark, nil)
	w.current.steps = 0
}

// step is called before each access, which the peer makes as soon as this returns.
func (w *World) step(op shm.Op, word *uint64) {
	if w.over {
		panic(errOver)
	}
	p := w.current
	if p == nil {
		return
	}
	w.finishWrite()
	p.steps++
	if p.steps > MaxSteps {
		w.Failf("%s has taken %d steps in one call, and is at %s", p.Name, MaxSteps, site())
	}
	if p.HaltsAt != nil && p.HaltsAt(op, word) {
		p.park()
	}
	if w.racing {
		for w.isEventDue() {
			w.obeyEvent(p)
		}
		p.buffer.note(op, word)
		w.record(p, op, word)
	}
	switch {
	case op == shm.Write || op == shm.Release:
		w.checkWrite(p, word)
		w.written, w.before = word, *word
		w.noteFreeable(p.locate(unsafe.Pointer(word)))
	case op == shm.Yield && w.racing:
		p.park()
	}
}

func (w *World) checkWrite(p *Peer, word *uint64) {
	if p.Forbids == nil || !w.isUndisturbed {
		return
	}
	if wrong := p.Forbids(word); wrong != "" {
		w.Failf("%s %s, at %s", p.Name, wrong, site())
	}
}

func (w *World) isEventDue() bool { return len(w.pending) > 0 && w.pending[0].At <= len(w.trace) }

// obeyEvent hands the next event to Race, and returns when p runs again.
func (w *World) obeyEvent(p *Peer) {
	w.event, w.pending = w.pending[0], w.pending[1:]
	if w.log != nil {
		w.log("      %s: %v", p.Name, w.event)
	}
	p.park()
}

func (w *World) record(p *Peer, op shm.Op, word *uint64) {
	s := Step{peer: p.Index, trigger: p.trigger, op: op, word: p.locate(unsafe.Pointer(word)), buffered: len(p.buffer), switchIsFree: w.blocked}
	s.isAlone = true
	for _, other := range w.peers {
		if other == p {
			continue
		}
		if other.status == ready {
			s.others |= 1 << other.Index
		}
		s.isAlone = s.isAlone && !other.wouldRunDuringStop()
	}
	if w.log != nil {
		what := opNames[op]
		if word != nil {
			what += fmt.Sprintf(" %#x (holds %#x)", s.word, *word)
		}
		w.log("%5d %s: %s at %s", len(w.trace), p.Name, what, site())
	}
	w.trace, w.blocked = append(w.trace, s), false
}

func (p *Peer) wouldRunDuringStop() bool {
	if p.status == notStarted {
		return p.trigger == DuringStop
	}
	return p.status != idle && p.status != dead
}

// finishWrite records what the last write changed, and poisons what it freed. The
// hook runs only before an access, so this has to wait until the next step.
func (w *World) finishWrite() {
	word := w.written
	w.written = nil
	if word != nil && *word == garbageWord && w.before == garbageWord { // which harms only a next owner who has stored the expected value
		w.Failf("a CAS has failed on a word of a block that has been freed")
	}
	if word == nil || *word == w.before {
		return
	}
	freed := w.poisonFreed()
	if w.racing {
		last := &w.trace[len(w.trace)-1]
		last.changed, last.freed = true, freed
	}
}

// copying adds to the step just recorded what it touches.
func (w *World) copying(dst, src []byte) {
	if p := w.current; p != nil && w.racing {
		last := &w.trace[len(w.trace)-1]
		last.read, last.wrote = p.extentOf(src), p.extentOf(dst)
	}
}

func (w *World) sleep(word *uint32, value uint32) {
	p := w.current
	w.step(shm.Syscall, nil)
	if w.racing {
		w.trace[len(w.trace)-1].read = p.extentOf(unsafe.Slice((*byte)(unsafe.Pointer(word)), unsafe.Sizeof(*word)))
	}
	if *word != value {
		return
	}
	p.futex = p.locate(unsafe.Pointer(word))
	if w.racing {
		p.status, p.since = asleep, len(w.trace)
		p.park()
	}
	if p.futex != 0 && p.TimedOut != nil {
		p.TimedOut()
	}
}

// wakeOne wakes the longest sleeper, as the kernel does, if there is any.
func (w *World) wakeOne(word *uint32) bool {
	var first *Peer
	for _, p := range w.peers {
		if p.status == asleep && p.futex == w.current.locate(unsafe.Pointer(word)) && (first == nil || p.since < first.since) {
			first = p
		}
	}
	if first != nil {
		first.status, first.futex = ready, 0
	}
	return first != nil
}

func (w *World) wakeAll(word *uint32) {
	for w.wakeOne(word) {
	}
}

// site describes the innermost frames outside this package and shm.
func site() string {
	var pcs [16]uintptr
	var sites []string
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more && len(sites) < 4; {
		var f runtime.Frame
		f, more = frames.Next()
		dir := filepath.Dir(f.File)
		if !strings.HasSuffix(dir, "/testing/sim") && !strings.HasSuffix(dir, "/shm") {
			sites = append(sites, fmt.Sprintf("%s/%s:%d", filepath.Base(dir), filepath.Base(f.File), f.Line))
		}
	}
	return strings.Join(sites, " < ")
}
