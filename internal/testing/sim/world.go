//go:build sim

// Package sim runs the real library one step at a time, so that a test can
// switch, stop or kill a peer between any two accesses to shared memory.
//
// A peer is a coroutine with attachments of its own. The files, mappings and
// locks are the kernel's; futexes and time are simulated. A run is a function of
// its Schedule, so a failure can be replayed. Memory is sequentially consistent, but
// for the release stores that a schedule delays: see buffer.go. The hooks are global, so
// one run goes on at a time.
package sim

import (
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"unsafe"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// MaxSteps is the most steps that a peer may take between two Marks.
const MaxSteps = 20_000

// World is one run.
type World struct {
	peers         []*Peer
	current       *Peer // nil while steps are not counted
	racing        bool
	over          bool
	hasStopped    bool
	isUndisturbed bool // the schedule is empty
	failure       error

	pending Schedule // the events that have yet to happen
	event   Event    // why the current peer has parked, if the schedule said so
	blocked bool     // the last peer to run could not go on, so a switch now preempts nobody
	trace   []Step
	log     func(format string, args ...any)

	written *uint64 // the word that the last step may have changed, until finishWrite has looked
	before  uint64  // its value before that step
	poisoner
}

type status uint8

const (
	idle       status = iota // has no task, or has finished it
	notStarted               // its task waits for its Trigger
	ready
	asleep
	stopped
	dead
)

// Peer stands for a process.
type Peer struct {
	Name  string
	Index int
	// Killed, if not nil, is called at the peer's death. It must take no step.
	Killed func()
	// TimedOut, if not nil, runs in the peer when a sleep ends because nobody else
	// can run. It stands for what the process does in the background meanwhile.
	TimedOut func()
	// Forbids, if not nil, says what is wrong with a write, or nothing. It is slow, so it is asked only in a run with no events.
	Forbids func(word *uint64) string
	// HaltsAt, if not nil, picks the step before which [Peer.DoAndDie] kills it.
	HaltsAt func(op shm.Op, word *uint64) bool

	world    *World
	process  *Peer // itself, unless it is a Thread. That has the files and mappings
	status   status
	trigger  Trigger
	steps    int         // since the last Mark
	futex    shm.Offset  // while asleep; cleared by a wake-up
	since    int         // the step at which it fell asleep
	buffer   storeBuffer // empty unless it is running or delayed
	files    []*sys.File
	mappings []shm.Memory

	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	unwind func()
}

// errOver is the panic that unwinds what is left when a run has ended.
var errOver = errors.New("the run is over")

// Run runs a scenario under a schedule, and returns the steps of its race.
func Run(s Schedule, scenario func(*World)) ([]Step, error) { return run(s, scenario, nil, nil) }

// Replay is Run that logs each step of the race and where it was taken.
func Replay(s Schedule, scenario func(*World), log func(format string, args ...any)) error {
	_, err := run(s, scenario, nil, log)
	return err
}

func run(s Schedule, scenario func(*World), trace []Step, log func(string, ...any)) ([]Step, error) {
	w := &World{pending: s, trace: trace[:0], log: log, isUndisturbed: len(s) == 0}
	shm.Clock = Epoch
	shm.Hook, shm.Copying, sys.Opened, sys.Mapped = w.step, w.copying, w.opened, w.mapped
	sys.Slept, sys.Woke, sys.WokeOne = w.sleep, w.wakeAll, func(word *uint32) { w.wakeOne(word) }
	w.catchPanic(func() { scenario(w) })

	// A killed peer's deferred calls must have no effect. So its coroutine is unwound
	// only after the memory is unmapped, and each such call panics at its first step.
	w.current, w.over = nil, false
	for _, p := range w.peers {
		p.detach()
	}
	w.over = true
	for _, p := range w.peers {
		if p.unwind != nil {
			p.unwind()
		}
	}
	shm.Hook, shm.Copying, sys.Opened, sys.Mapped = nil, nil, nil, nil
	sys.Slept, sys.Woke, sys.WokeOne = nil, nil, nil
	return w.trace, w.failure
}

// catchPanic turns a panic or a memory fault into the run's failure.
func (w *World) catchPanic(f func()) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		r := recover()
		if r != nil && !w.over {
			w.failure, w.over = fmt.Errorf("panic: %v\n%s", r, debug.Stack()), true
		}
	}()
	f()
}

// Failf ends the run with a failure. It does not return.
func (w *World) Failf(format string, args ...any) {
	if !w.over {
		w.failure, w.over = fmt.Errorf(format, args...), true
	}
	panic(errOver)
}

// Peer adds a peer. There can be 16.
func (w *World) Peer(name string) *Peer {
	p := &Peer{Name: name, Index: len(w.peers), world: w}
	p.process = p
	w.peers = append(w.peers, p)
	return p
}

// Thread adds a peer that stands for another goroutine of p's process. The two are stopped and killed
// together. Neither may want a Go lock that the other holds across a step.
func (p *Peer) Thread(name string) *Peer {
	t := p.world.Peer(name)
	t.process = p.process
	return t
}

// setProcess gives a status to each thread of p's process that has one of some others.
func (p *Peer) setProcess(to status, from ...status) {
	for _, t := range p.world.peers {
		if t.process == p.process && slices.Contains(from, t.status) {
			t.status = to
		}
	}
}

// Stopped reports whether p is stopped.
func (p *Peer) Stopped() bool { return p.status == stopped }

// Do runs f as p, outside the race: nothing interrupts it.
func (p *Peer) Do(f func()) {
	w := p.world
	outer := w.current
	w.current, p.steps = p, 0
	f()
	w.finishWrite()
	w.current = outer
}

// DoAndDie runs f as p before the race, until it ends or [Peer.HaltsAt] says so, and then kills p.
func (p *Peer) DoAndDie(f func()) {
	w := p.world
	p.Go(AtOnce, f)
	w.current = p
	p.resume()
	w.current = nil
	if w.over {
		panic(errOver)
	}
	p.Kill()
}

// Dead reports whether p has been killed.
func (p *Peer) Dead() bool { return p.status == dead }

// Idle reports whether p is alive, and has no task or has finished it.
func (p *Peer) Idle() bool { return p.status == idle }

// Kill ends p as SIGKILL would: it loses its mappings and descriptors, and so its
// locks. The peer that is running can be killed only by the schedule.
func (p *Peer) Kill() {
	for _, t := range p.world.peers {
		if t.process == p.process {
			t.status = dead
			t.buffer.restore() // if it is delayed: a killed process's stores land
			t.buffer.drain()
		}
	}
	p.world.Untraced(p.process.detach)
	if p.Killed != nil {
		p.Killed()
	}
}

func (p *Peer) detach() {
	for _, m := range p.mappings {
		_ = sys.Unmap(m)
	}
	for _, f := range p.files {
		_ = f.Close() // its owner may have done so
	}
	p.mappings, p.files = nil, nil
}

// Untraced runs f, whose accesses are not steps. A test uses it to inspect memory.
func (w *World) Untraced(f func()) {
	w.Drain()
	w.finishWrite()
	outer := w.current
	w.current = nil
	f()
	w.current = outer
}

func (w *World) opened(f *sys.File) {
	if p := w.current; p != nil {
		p.process.files = append(p.process.files, f)
	}
}

func (w *World) mapped(m shm.Memory, mapped bool) {
	p := w.current
	if p == nil {
		return
	}
	p = p.process
	if mapped {
		p.mappings = append(p.mappings, m)
	} else {
		p.mappings = slices.DeleteFunc(p.mappings, func(other shm.Memory) bool { return other == m })
	}
}

// offsetOf returns where an address lies in the segment, unless it is the process's own.
func (p *Peer) offsetOf(address unsafe.Pointer) (_ shm.Offset, isShared bool) {
	for _, m := range p.process.mappings {
		if off := m.OffsetOf(address); off < m.End() {
			return off, true
		}
	}
	return 0, false
}

// locate identifies an address in a way that all peers agree on: by its offset, if it is shared.
func (p *Peer) locate(address unsafe.Pointer) shm.Offset {
	if off, isShared := p.offsetOf(address); isShared {
		return off
	}
	return shm.Offset(uintptr(address))
}

// extentOf returns where some bytes lie in the segment, or nothing if they are the process's own.
func (p *Peer) extentOf(b []byte) Extent {
	off, isShared := p.offsetOf(unsafe.Pointer(unsafe.SliceData(b)))
	if !isShared || len(b) == 0 {
		return Extent{}
	}
	return Extent{off, shm.Size(len(b))}
}

// Trigger says when a task begins.
type Trigger uint8

// The triggers. A task whose trigger never comes is not run.
const (
	AtOnce     Trigger = iota
	AfterKill          // straight after the first kill
	DuringStop         // when a peer is stopped or delayed, and the others have finished
)

// Go gives p its task for the race.
func (p *Peer) Go(trigger Trigger, task func()) {
	p.status, p.trigger = notStarted, trigger
	if trigger == AtOnce {
		p.status = ready
	}
	p.resume, p.unwind = iter.Pull(func(yield func(struct{}) bool) {
		p.yield, p.steps = yield, 0
		p.world.catchPanic(func() {
			task()
			p.world.Mark() // so that it can die with nothing in progress
			p.status = idle
		})
	})
}
