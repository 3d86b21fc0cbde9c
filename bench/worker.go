package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// workerCommand is the first argument of a worker process; the second is its assignment.
const workerCommand = "worker"

// What a worker inherits, counted from its first descriptor after standard error.
const (
	controlFile = iota
	segmentFile
	socketFiles                      // both ends
	pipeFiles      = socketFiles + 2 // the reading and the writing end of a pipe to each of two workers
	inheritedFiles = pipeFiles + 4

	firstInherited = 3
)

// maxSpinning is the most workers that spin while they wait for each other, and the most in a kill trial.
const maxSpinning = 4

// The control block is shared by a worker group and its parent. It lies outside the segment under test.
type control struct {
	timeUp   atomic.Bool // set by the parent; read on every operation, so it has its cache lines to itself
	_        [124]byte
	progress [maxSpinning]struct {
		done uint64 // operations; written by its worker alone
		_    [120]byte
	}
	started, mayExit atomic.Bool  // set by the parent
	finished         atomic.Int32 // workers that have added their totals
	ready            atomic.Int32 // workers that wait for started
	arrived          atomic.Int32 // calls of barrier, by all workers
	producersDone    atomic.Int32
	// Producers add to count and sum and consumers subtract, so both must end at zero.
	ops, count, sum atomic.Uint64
	begin, end      atomic.Int64
	figure          float64
}

func mapControl(fd int) (c *control, unmap func()) {
	const size = int(unsafe.Sizeof(control{}))
	must(unix.Ftruncate(fd, int64(size)))
	mem, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(err)
	return (*control)(unsafe.Pointer(&mem[0])), func() { must(unix.Munmap(mem)) }
}

type assignment struct {
	Job              job
	Index, Processes int
	Duration         time.Duration
	Quick            bool
	Profile          string
}

// A worker is one process of a worker group. Its job sets up, calls start, loops while more, and calls finish.
type worker struct {
	*control
	assignment
	barriers int32
}

var ctx = context.Background()

func runWorker(text string) {
	w := new(worker)
	must(json.Unmarshal([]byte(text), &w.assignment))
	w.control, _ = mapControl(firstInherited + controlFile)
	jobs[w.Job](w)
}

// must ends a worker on an error, which fails its row.
func must(err error) {
	if err != nil {
		fatal(err)
	}
}

func check(ok bool, complaint string) {
	if !ok {
		complain(complaint)
	}
}

//go:noinline
func complain(complaint string) { fatal(errors.New(complaint)) }

// now reads a clock that all processes share.
func now() time.Duration {
	var t unix.Timespec
	must(unix.ClockGettime(unix.CLOCK_MONOTONIC, &t))
	return time.Duration(t.Nano())
}

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// relax is the C++ drivers' pause between attempts: 256 of PAUSE, then sched_yield.
func relax(attempts int) {
	if attempts < 256 {
		shm.Spin(1)
	} else {
		yield()
	}
}

var inheritedSegment = sync.OnceValue(func() *os.File { return os.NewFile(firstInherited+segmentFile, "segment") })

// attach opens the worker group's segment.
func (w *worker) attach() *segment.Segment {
	s, err := segment.FromFile(inheritedSegment())
	must(err)
	return s
}

// shrunk is the size of a data set that takes seconds to build: an eighth of it with -quick.
func shrunk(size uint64, quick bool) uint64 {
	if quick && size > million {
		return size / 8
	}
	return size
}

func (w *worker) pin() { pin(w.Index) }

// sleepUntil leaves the cores to the parent's probe, and to workers that are still busy.
func (w *worker) sleepUntil(done func() bool) {
	for !done() {
		time.Sleep(max(time.Millisecond, time.Duration(w.Processes)*50*time.Microsecond))
	}
}

// barrier waits until every worker has called it as often as this one.
func (w *worker) barrier() {
	w.barriers++
	w.arrived.Add(1)
	all := func() bool { return w.arrived.Load() >= w.barriers*int32(w.Processes) }
	if w.Processes > maxSpinning {
		w.sleepUntil(all)
	}
	for !all() {
		yield()
	}
}

// start returns when the clock starts.
func (w *worker) start() {
	if w.Profile != "" {
		f, err := os.Create(fmt.Sprintf("%s.worker%d.pprof", w.Profile, w.Index))
		must(err)
		must(pprof.StartCPUProfile(f))
	}
	w.ready.Add(1)
	w.sleepUntil(w.started.Load)
	w.barrier()
	w.begin.CompareAndSwap(0, int64(now()))
}

func (c *control) more() bool { return !c.timeUp.Load() }

// totals are what a worker did: its operations, and what it added to the count and the checksum.
type totals struct{ ops, count, sum uint64 }

func (c *control) add(t totals) {
	c.ops.Add(t.ops)
	c.count.Add(t.count)
	c.sum.Add(t.sum)
}

// finish ends this worker's timed run, and returns when every worker has added its totals.
func (w *worker) finish(t totals) {
	at := int64(now())
	for end := w.end.Load(); end < at && !w.end.CompareAndSwap(end, at); end = w.end.Load() {
	}
	w.add(t)
	w.finished.Add(1)
	w.sleepUntil(w.mayExit.Load)
	pprof.StopCPUProfile()
}

// report finishes a worker that worked out the row's figure itself.
func (w *worker) report(figure float64) {
	w.figure = figure
	w.finish(totals{ops: 1})
}

// together runs n goroutines and adds up their totals. One alone is the caller's own, which may be pinned.
func (w *worker) together(n int, body func(goroutine int) totals) {
	if n == 1 {
		w.add(body(0))
		return
	}
	var all sync.WaitGroup
	for g := range n {
		all.Go(func() { w.add(body(g)) })
	}
	all.Wait()
}
