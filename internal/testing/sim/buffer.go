//go:build sim

package sim

// A release store may wait in its processor's store buffer while the loads after it go ahead.
// So each peer has a buffer, in which its release stores gather until something drains it: a
// full barrier, a read-modify-write, a system call, a spin, or the end of a call under test.
// A preemption, a stop and a kill drain it too, since the kernel's switch is a barrier.
//
// A Delay is the one switch that does not. The others run as if on other processors, and miss
// the newest stores in the buffer. So stores land in the order in which they were made.
//
// The library reads memory directly, and a peer must see its own stores. So memory has the
// buffered stores of the peer that is running: they are taken back when it is delayed, and made
// again when it resumes. Plain accesses are not buffered. They too pass the stores in the
// buffer, which is all the order that a release store promises.

import (
	"slices"

	"github.com/casement/casement/internal/shm"
)

// storeBuffer is a peer's release stores that others need not see yet, the oldest first.
type storeBuffer []bufferedStore

type bufferedStore struct {
	word *uint64
	// other is the value that memory does not hold: the overwritten value while the peer
	// runs, and the stored value while it is delayed.
	other uint64
}

func (s *bufferedStore) exchange() { *s.word, s.other = s.other, *s.word }

// note is told of each step, before it is taken.
func (b *storeBuffer) note(op shm.Op, word *uint64) {
	switch {
	case op == shm.Release:
		*b = append(*b, bufferedStore{word, *word})
	case !passesStores(op):
		b.drain()
	}
}

// passesStores reports whether a step may be taken before the buffered stores are seen.
func passesStores(op shm.Op) bool { return op == shm.Read || op == shm.Plain }

// drain lets all the stores land. They must not be hidden.
func (b *storeBuffer) drain() { *b = (*b)[:0] }

// hide takes back the newest n stores, and lets the rest land.
func (b *storeBuffer) hide(n int) {
	*b = (*b)[max(len(*b)-n, 0):]
	for i := range slices.Backward(*b) {
		(*b)[i].exchange()
	}
}

// restore undoes hide.
func (b storeBuffer) restore() {
	for i := range b {
		b[i].exchange()
	}
}

// prolongDelay makes a delayed peer count as stopped once all the others have finished, though its
// stores stay hidden. So a task that begins DuringStop can free and reuse memory before they land.
// Until then the peer counts as ready, so that no sleeper times out in place of being woken by it.
func (w *World) prolongDelay() {
	delayed := w.find(0, func(p *Peer) bool { return p.status == ready && len(p.buffer) > 0 })
	isOther := func(p *Peer) bool { return p != delayed && (p.status == ready || p.status == asleep) }
	if delayed != nil && !slices.ContainsFunc(w.peers, isOther) {
		delayed.status = stopped
	}
}

// Drain lets the running peer's stores land. A test calls it before it tells other peers, by
// its own variables, that a call has ended: in a real program that news would be a later store.
// It is no step, but the schedule may delay the peer here, in place of before its next step.
func (w *World) Drain() {
	p := w.current
	if p == nil || len(p.buffer) == 0 {
		return
	}
	w.finishWrite()
	if w.isEventDue() && w.pending[0].Action == Delay {
		w.obeyEvent(p)
	}
	p.buffer.drain()
}
