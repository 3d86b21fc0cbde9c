package main

import (
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// workload is one way of using some objects, with the means to judge the outcome.
//
// A step notes in a ledger what it is about to do, and then that it has done it. So a call
// that a kill cuts short has two allowed outcomes, and every other call has one.
type workload interface {
	// step makes a few calls, and waits at most briefly for another process.
	step(w *worker)
	// audit compares the objects with the ledger, when nobody is working.
	audit()
	Close() error
	// remove removes the objects, when nobody has them open.
	remove()
}

// workloads opens each by its name, constructing its objects if need be.
var workloads = map[string]func() workload{}

// slots is how many processes may work at once. One that is killed leaves its slot, and
// so its part of each ledger, to the next.
const slots = 3

// worker is the goroutine that makes this process's steps.
type worker struct {
	*rand.Rand
	slot  int
	steps atomic.Int64
}

func init() {
	var open []workload
	byName := map[string]workload{}
	var w *worker
	commands["workloads"] = func([]string) string { return strings.Join(slices.Sorted(maps.Keys(workloads)), " ") }
	command("open", func(names []string) {
		for _, name := range names {
			byName[name] = workloads[name]()
			open = append(open, byName[name])
		}
	})
	command("work", func(args []string) { // SLOT SEED
		w = &worker{Rand: rand.New(rand.NewPCG(uint64(number(args[1])), 0)), slot: number(args[0])}
		go w.run(open)
	})
	command("steps", func(args []string) { // answers when that many more are done
		goal := w.steps.Load() + int64(number(args[0]))
		for w.steps.Load() < goal {
			time.Sleep(briefly)
		}
	})
	each := func(name string, do func(workload)) {
		command(name, func([]string) {
			for _, load := range open {
				do(load)
			}
		})
	}
	each("audit", workload.audit)
	each("close", func(load workload) { check(load.Close()) })
	command("remove", func(names []string) {
		for _, name := range names {
			byName[name].remove()
		}
	})
}

func (w *worker) run(open []workload) {
	for { // until it is killed
		open[w.IntN(len(open))].step(w)
		w.steps.Add(1)
	}
}

// briefly is long enough for a wait to reach the kernel.
const briefly = 100 * time.Microsecond

// waitBriefly runs a call that may wait, and reports whether it succeeded in time.
func waitBriefly(call func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(forever, briefly)
	defer cancel()
	return succeeded(call(ctx), context.DeadlineExceeded)
}

// openLedger maps a T that all helpers share. It is a plain file, so that the judge does
// not depend on the library that it judges.
func openLedger[T any](name string) *T {
	var ledger *T
	size := int(unsafe.Sizeof(*ledger))
	f := must(os.OpenFile(filepath.Join(os.Args[2], name), os.O_RDWR|os.O_CREATE, 0o600))
	defer f.Close()
	check(f.Truncate(int64(size)))
	memory := must(syscall.Mmap(int(f.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))
	return (*T)(unsafe.Pointer(&memory[0]))
}

// tally is a ledger's record of the increments of one counter.
type tally struct{ begun, done atomic.Uint64 }

// count runs an increment, which returns the new value.
func (t *tally) count(increment func() uint64) {
	least := t.done.Load() + 1
	t.begun.Add(1)
	n := increment()
	require(n >= least, "an increment was lost: it gave %d, not at least %d", n, least)
	t.done.Add(1)
}

func (t *tally) audit(n uint64) {
	require(t.done.Load() <= n && n <= t.begun.Load(), "the count is %d, after %d to %d increments", n, t.done.Load(), t.begun.Load())
}

// versioned is a ledger's record of something that only one slot changes. Version zero
// means absent. The two differ while a change is under way.
type versioned struct{ was, want atomic.Uint64 }

// confirm checks the version found, which decides the outcome of a change cut short.
func (v *versioned) confirm(what any, found uint64) {
	require(found == v.was.Load() || found == v.want.Load(), "%v has version %d, not %d or %d", what, found, v.was.Load(), v.want.Load())
	v.was.Store(found)
	v.want.Store(found)
}

func (v *versioned) change(to uint64, do func()) {
	v.want.Store(to)
	do()
	v.was.Store(to)
}
