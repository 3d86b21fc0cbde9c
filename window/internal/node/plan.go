package node

import (
	"cmp"
	"slices"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Every member works out for itself where each window lies, so all must make and retire the same
// plans in the same order.
//
// The arena's length counts against ulimit -f, so the range of a freed window is used again. But a
// goroutine may still have that range mapped, and write to it. So before the round that precedes a
// plan, each member says whether any of its goroutines may still have a freed range mapped. A range
// is reused only if no member says so.

// extent is a range of the arena.
type extent struct{ at, end shm.Offset }

// PrepareToPlan must be called before the round that precedes a plan.
func (a *Arena) PrepareToPlan() { a.records[a.self].lingering.Store(uint64(a.lingering.Load())) }

func (a *Arena) allHaveLetGo() bool {
	for i := range a.records {
		if a.records[i].lingering.Load() != 0 {
			return false
		}
	}
	return true
}

// setAside returns the lowest range of this size that may be used.
func (a *Arena) setAside(size shm.Size) extent {
	at, i := a.next, len(a.inUse)
	if a.allHaveLetGo() {
		at, i = a.firstRegion, 0
		for ; i < len(a.inUse) && at.Plus(size) > a.inUse[i].at; i++ {
			at = a.inUse[i].end
		}
	}
	e := extent{at, at.Plus(size)}
	a.inUse, a.next = slices.Insert(a.inUse, i, e), max(a.next, e.end)
	return e
}

// Retire lets a plan's range be used again, once every member has released or discarded it.
func (a *Arena) Retire(p *Plan) {
	a.inUse = slices.DeleteFunc(a.inUse, func(e extent) bool { return e.at == p.at })
}

// Plan says where a window lies in the arena: its parts, then their controls.
type Plan struct {
	at               shm.Offset // in the arena
	controlsAt       shm.Offset // counted from at
	size             shm.Size
	partSize, stride shm.Size // of every part, if spans is nil
	spans            []span   // by member; nil if all parts have the same size
}

type span struct {
	at   shm.Offset
	size shm.Size
}

// Plan sets aside a range.
func (a *Arena) Plan(sizes []int64, alignment int) *Plan {
	p := &Plan{partSize: shm.Size(sizes[0])}
	p.stride = shm.Align(p.partSize, shm.Size(alignment))
	var all shm.Size
	for _, size := range sizes {
		p.spans = append(p.spans, span{shm.Offset(all), shm.Size(size)})
		all += shm.Align(shm.Size(size), shm.Size(alignment))
	}
	if slices.Min(sizes) == slices.Max(sizes) {
		p.spans = nil
	}
	all = shm.Align(all, shm.SizeOf[control]())
	p.controlsAt = shm.Offset(all)
	p.size = all + shm.Size(len(sizes))*shm.SizeOf[control]()
	p.at = a.setAside(shm.Align(p.size, granule)).at
	return p
}

func (p *Plan) span(i int) span {
	if p.spans != nil {
		return p.spans[i]
	}
	return span{shm.Offset(shm.Size(i) * p.stride), p.partSize}
}

// Commit backs this member's share of a plan with zeroed memory, near to where it runs.
func (a *Arena) Commit(p *Plan) error {
	return a.withFile(func(f *sys.File) (err error) {
		own, controlSize := p.span(a.self), shm.SizeOf[control]()
		for _, s := range []span{{p.controlsAt.Plus(shm.Size(a.self) * controlSize), controlSize}, own} {
			if s.size > 0 { // a late write may have followed the punching of an earlier window here
				err = cmp.Or(err, f.Punch(p.at+s.at, s.size), f.Commit(p.at+s.at, s.size))
			}
		}
		return err
	})
}

// Discard gives back the memory of a plan that nobody uses.
func (a *Arena) Discard(p *Plan) {
	_ = a.withFile(func(f *sys.File) error { return f.Punch(p.at, shm.Align(p.size, granule)) })
}
