package window

import (
	"context"
	"errors"
	"fmt"

	"github.com/casement/casement/window/internal/agent"
	"github.com/casement/casement/window/internal/collective"
	"github.com/casement/casement/window/internal/job"
	"github.com/casement/casement/window/internal/node"
)

// Window is memory of which each rank of a group has a part, and in which any
// rank can operate on any part, by rank and displacement in bytes.
type Window struct {
	g      *Group
	id     int64
	region *node.Region
	// These point to the region's fields of the same names. Going through region
	// would make Flush too large to inline.
	slowFlush, fastFlushRanks *uint64

	places []job.Place // the group's, by rank
	leader int         // the lowest rank of this node
	size   int64       // of every part, if sizes is nil
	sizes  []int64     // by rank; nil if all parts have the same size

	private        bool // Create made it, so each part is in its own process's memory
	indirect       bool // see WithoutDirectAccess
	symmetric      bool
	maybeUnaligned bool // some part may not begin at a multiple of 8 bytes

	life context.Context // ends with Free or the group's Close
	end  context.CancelCauseFunc
}

// live reports whether the window is in use. An operation asks before it begins
// and again when it is done: memory that was freed meanwhile reads as zero.
func (w *Window) live() bool { return w.region.Enabled() }

// mapped returns a rank's part and its index on this node, if it is mapped here.
func (w *Window) mapped(rank int) (mem []byte, part int, ok bool) {
	if uint(rank) >= uint(len(w.places)) || w.places[rank].Leader != w.leader || !w.live() {
		return nil, 0, false
	}
	part = w.places[rank].Index
	mem, ok = w.region.Part(part)
	return mem, part, ok
}

// err says why the window is no longer live, if it is not.
func (w *Window) err() error {
	if w.live() {
		return nil
	}
	<-w.life.Done() // whoever disables the region also ends life
	return context.Cause(w.life)
}

// wrap adds the window and the call to an error.
func (w *Window) wrap(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("window %d: %s: %w", w.id, call, err)
}

// fail is wrap for a call on one rank.
func (w *Window) fail(call string, rank int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("window %d: %s at rank %d: %w", w.id, call, rank, err)
}

// check refuses a rank that does not exist, and a window that no longer does.
func (w *Window) check(rank int) error {
	if err := w.err(); err != nil {
		return err
	}
	return w.g.checkRank(rank)
}

// target says whom to ask for a rank's data.
func (w *Window) target(rank int) agent.Target {
	t := w.lockTarget(rank)
	if w.private {
		t.Server = w.g.jobRank(rank)
	}
	return t
}

// lockTarget says whom to ask for a rank's lock, which is always in its node's memory.
func (w *Window) lockTarget(rank int) agent.Target {
	return agent.Target{Server: w.places[rank].Leader, Window: w.id, Part: w.places[rank].Index}
}

// Size returns the length of a rank's part, or 0 if there is no such rank.
func (w *Window) Size(rank int) int64 {
	switch {
	case rank < 0 || rank >= len(w.places):
		return 0
	case w.sizes != nil:
		return w.sizes[rank]
	}
	return w.size
}

// Symmetric reports whether the window begins at the same address in every rank.
// Then an address in it means the same to all the ranks of a node.
func (w *Window) Symmetric() bool { return w.symmetric }

// Local returns this rank's part. Like the memory from [Window.SharedQuery], it
// is valid until Free or the group's Close, and nil afterwards.
func (w *Window) Local() []byte {
	mem, _ := w.SharedQuery(w.g.rank)
	return mem
}

// SharedQuery returns a rank's part, if plain loads and stores reach it: always
// for this rank, and for the others of its node if [Allocate] made the window.
func (w *Window) SharedQuery(rank int) (mem []byte, ok bool) {
	if w.indirect && rank != w.g.rank {
		return nil, false
	}
	mem, _, ok = w.mapped(rank)
	return mem, ok
}

// SharedQueryFirst is SharedQuery for the lowest rank whose part is within reach
// and not empty. If there is none, it returns -1 and nil.
func (w *Window) SharedQueryFirst() (rank int, mem []byte) {
	for rank := range w.places {
		if mem, _ := w.SharedQuery(rank); len(mem) > 0 {
			return rank, mem
		}
	}
	return -1, nil
}

// Free ends the window, once every rank has called it. It is collective. If a
// rank has died, Free returns [ErrRankDied] and frees the window all the same.
// An operation that is still running returns [ErrFreed], and does no harm.
func (w *Window) Free(ctx context.Context) error {
	call := w.g.call(collective.Free, w.id, 0)
	_, err := run(ctx, w.g, call, nil, func() (struct{}, error) {
		if err := w.err(); err != nil {
			return struct{}{}, err
		}
		_, err := w.g.job.Team.AllGather(call, nil)
		if err == nil || errors.Is(err, ErrRankDied) {
			w.end(ErrFreed)
			w.g.job.RemoveRegion(w.id, err, (*node.Region).Release)
		}
		if err == nil { // after a death, the node's other ranks may not have called Free
			w.region.Retire()
		}
		return struct{}{}, err
	})
	return w.wrap("Free", err)
}
