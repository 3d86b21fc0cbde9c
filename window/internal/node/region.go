package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/wait"
)

// control is the shared record of one member's part of a window.
type control struct {
	changed  wait.Signal
	watched  shm.Word[watch]
	seen     shm.Counter // the watched word, when its waiter last looked
	_        [5]uint64
	writer   shm.Word[writer]
	unlocked wait.Signal
	released shm.Counter // set when the member has let go of the window
	alert    uint64      // all ones once any member has slept on a word of the window; see Quick.Alert
	_        [4]uint64
	readers  [MaxMembers / 64]shm.Counter // a bit per member
}

// Plan says where a window lies in the arena: its parts, then their controls.
type Plan struct {
	at, controlsAt, size shm.Offset
	each, stride         shm.Offset
	spans                []span // nil if every part has each bytes, stride apart
}

type span struct{ at, size shm.Offset }

// Plan sets aside a range that has never been used and never will be again. All
// members must make the same plans in the same order.
func (a *Arena) Plan(sizes []int64, alignment int) *Plan {
	p := &Plan{at: a.next, each: shm.Offset(sizes[0])}
	p.stride = shm.Align(p.each, shm.Offset(alignment))
	var end shm.Offset
	for _, size := range sizes {
		p.spans = append(p.spans, span{end, shm.Offset(size)})
		end += shm.Align(shm.Offset(size), shm.Offset(alignment))
	}
	if slices.Min(sizes) == slices.Max(sizes) {
		p.spans = nil
	}
	p.controlsAt = shm.Align(end, shm.SizeOf[control]())
	p.size = p.controlsAt + shm.Offset(len(sizes))*shm.SizeOf[control]()
	a.next += shm.Align(p.size, granule)
	return p
}

func (p *Plan) span(i int) span {
	if p.spans != nil {
		return p.spans[i]
	}
	return span{shm.Offset(i) * p.stride, p.each}
}

// Commit backs this member's share of a plan with memory, near to where it runs.
func (a *Arena) Commit(p *Plan) error {
	return a.withFile(func(f *sys.File) error {
		own, each := p.span(a.self), shm.SizeOf[control]()
		if err := f.Commit(p.at+p.controlsAt+shm.Offset(a.self)*each, each); err != nil {
			return err
		}
		return f.Commit(p.at+own.at, own.size)
	})
}

// Discard gives back the memory of a plan that nobody uses.
func (a *Arena) Discard(p *Plan) {
	_ = a.withFile(func(f *sys.File) error { return f.Punch(p.at, shm.Align(p.size, granule)) })
}

// Region is this process's view of a window's memory on this node.
type Region struct {
	Quick
	plan     Plan
	mem      []byte
	controls []control
	private  []byte // if not nil, our part; and the others' parts are out of reach
	arena    *Arena
	mapping  *mapping
	shut     atomic.Bool
	life     context.Context
	end      context.CancelFunc

	mu       sync.Mutex
	locks    map[int]*lock // by part, while held or wanted here
	watchers int
	alerted  bool
	gate     *wait.Gate // theirs
}

// Map maps a plan at an address, or anywhere if that is zero.
func (a *Arena) Map(p *Plan, address uintptr, private []byte) (*Region, error) {
	r := &Region{plan: *p, arena: a, private: private}
	err := a.withFile(func(f *sys.File) (err error) {
		r.mapping, err = mapRange(f, address, p.at, p.size)
		return err
	})
	if err != nil {
		return nil, err
	}
	r.mem = r.mapping.Bytes(0, p.controlsAt)
	r.controls = shm.Array[control](r.mapping.Memory, p.controlsAt, a.Members())
	r.Alert = &r.controls[a.self].alert
	r.life, r.end = context.WithCancel(context.Background())
	return r, nil
}

// Parts returns the number of members.
func (r *Region) Parts() int { return len(r.controls) }

// Part returns member i's part, if this process can reach it. The caller keeps r
// reachable while it uses the memory.
func (r *Region) Part(i int) (mem []byte, ok bool) {
	switch {
	case r.private == nil:
		s := r.plan.span(i)
		return r.mem[s.at:][:s.size:s.size], true
	case i == r.arena.self:
		return r.private, true
	}
	return nil, false
}

// Shut marks the region as no longer for its own rank's use. It may still be served.
func (r *Region) Shut() {
	r.count.Store(0)
	atomic.StoreUint64(&r.Calm, 0)
	r.shut.Store(true)
}

// Open reports whether neither Shut nor Release has been called. After Release
// the memory may at any moment turn into zeroes.
func (r *Region) Open() bool { return !r.shut.Load() }

// Unmap drops a region that has never been used.
func (r *Region) Unmap() {
	r.end()
	r.mapping.Release()
}

// Release lets go of the region. The last member to do so gives the memory back:
// each sets its flag and then reads the others', so one of them sees all.
func (r *Region) Release() {
	r.Shut()
	r.end()
	r.controls[r.arena.self].released.Store(1)
	last := true
	for i := 0; last && i < len(r.controls); i++ {
		last = r.controls[i].released.Load() != 0 || r.arena.Gone(i)
	}
	r.mapping.Release()
	if last {
		r.arena.Discard(&r.plan)
	}
}

// Order tells the race detector that the caller synchronises with other ranks,
// whose requests a goroutine of this process carries out on private memory.
func Order() {
	shm.RaceRelease(raceKey)
	shm.RaceAcquire(raceKey)
}
