package core

import (
	"context"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/lane"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/wait"
)

// Worker is what one call on an open object works with.
type Worker[L any] struct {
	Guard *hazard.Guard
	Local L
}

// Behavior is what a handle must know about its structure. All is optional but
// the Linked hook.
type Behavior[L any] struct {
	hazard.Hooks
	// Start prepares a new worker.
	Start func(*Worker[L])
	// Rest makes an idle worker forget the blocks that it protects.
	Rest func(*Worker[L])
	// Recover takes back what the dead held, other than guards.
	Recover func()
	// Close gives up what the handle holds, other than guards.
	Close func()
	// Audit accounts for the blocks of a structure that only its users understand.
	Audit func(a *Audit, eye *hazard.Guard)
}

// object is the part of a handle that the segment tends.
type object struct {
	entry  names.Entry
	index  int // in Segment.objects
	rest   func(bereaved bool)
	sweep  func(force bool)
	shut   func()
	audit  func(a *Audit, eye *hazard.Guard)
	domain *hazard.Domain
}

// Handle is an open object.
type Handle[L any] struct {
	Lanes lane.Pool[Worker[L]]
	object
	segment  *Segment
	name     string
	kind     names.Kind
	behavior Behavior[L]
	life     context.Context
	workers  atomic.Int32
}

// Open finds or makes an object, and opens it. bind builds the structure's view
// of it; it runs again if the object is removed meanwhile.
func (h *Handle[L]) Open(s *Segment, spec Spec, bind func(names.Entry, *hazard.Domain) (Behavior[L], error)) error {
	h.segment, h.name, h.kind = s, spec.Name, spec.Kind
	life, end := context.WithCancel(s.life)
	h.life = life
	h.rest, h.sweep = h.restLanes, h.sweepLanes
	h.shut = func() {
		end()
		h.Lanes.Close()
	}
	err := s.Use(spec, func(writer *hazard.Guard, e names.Entry) (_ bool, err error) {
		h.entry, h.domain = e, e.Domain()
		if h.behavior, err = bind(e, h.domain); err != nil {
			return false, err
		}
		h.domain.Hooks, h.audit = h.behavior.Hooks, h.behavior.Audit
		deaths := s.Deaths()
		h.recover()
		w, err := h.newWorker(writer)
		if err != nil {
			return false, err
		}
		if !e.Register() {
			w.Guard.Release()
			return false, nil
		}
		s.refs.Add(1)
		h.Lanes.Init(w, h.grow, h.finish)
		return true, s.enrol(&h.object, deaths)
	})
	if err != nil {
		end()
	}
	return h.Wrap(err)
}

func (s *Segment) enrol(o *object, deaths uint64) error {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	if s.life.Err() != nil {
		o.shut()
		return fault.ErrClosed
	}
	o.index = len(s.objects)
	s.objects = append(s.objects, o)
	if s.deaths != deaths { // a tick has acted on a death that the opener had not seen
		_ = fault.Try(func() { o.rest(true) })
	}
	return nil
}

func (h *Handle[L]) newWorker(writer *hazard.Guard) (w Worker[L], err error) {
	// A few may come from the reserve, for calls made in callbacks. A crowd must share.
	effort := hazard.Insist
	if h.workers.Load() < 3 {
		effort = hazard.Reserve
	}
	for w.Guard = h.domain.Take(); w.Guard == nil; w.Guard = h.domain.Take() {
		if err := h.domain.Add(writer, h.entry.At, effort); err != nil {
			return w, err
		}
	}
	if h.workers.Add(1); h.behavior.Start != nil {
		h.behavior.Start(&w)
	}
	return w, nil
}

func (h *Handle[L]) grow() (w Worker[L], err error) {
	err = h.segment.write(func(writer *hazard.Guard) (err error) {
		h.entry.Hold(writer)
		w, err = h.newWorker(writer)
		return err
	})
	return w, err
}

func (h *Handle[L]) recover() {
	h.segment.adopt(h.domain)
	if h.behavior.Recover != nil {
		h.behavior.Recover()
	}
}

func (h *Handle[L]) restLanes(bereaved bool) {
	if bereaved {
		h.recover()
	}
	h.Lanes.Tidy(func(w *Worker[L]) {
		if h.behavior.Rest != nil {
			h.behavior.Rest(w)
		}
		w.Guard.Finish()
	})
}

func (h *Handle[L]) sweepLanes(force bool) {
	h.Lanes.Tidy(func(w *Worker[L]) { w.Guard.Scan() })
	h.domain.Sweep(force)
}

// Close closes the handle. Its guards are released when the last call has left.
func (h *Handle[L]) Close() error {
	s := h.segment
	s.upkeep.Lock()
	open := h.index < len(s.objects) && s.objects[h.index] == &h.object
	if open {
		last := len(s.objects) - 1
		s.objects[h.index], s.objects[last].index = s.objects[last], h.index
		s.objects[last] = nil
		s.objects = s.objects[:last]
	}
	s.upkeep.Unlock()
	if !open {
		return h.Wrap(fault.ErrClosed)
	}
	h.shut()
	return nil
}

func (h *Handle[L]) finish(lanes []*lane.Lane[Worker[L]]) {
	defer h.segment.Release()
	// What damage keeps us from releasing is recovered when this peer has gone.
	if h.behavior.Close != nil {
		_ = fault.Try(h.behavior.Close)
	}
	for _, l := range lanes {
		_ = fault.Try(l.V.Guard.Finish)
	}
	for _, l := range lanes {
		_ = fault.Try(l.V.Guard.Release)
	}
}

// Do runs f on a lane, whose guard protects nothing afterwards. Errors of the
// library come back with names on them; those of f come back as they are.
func (h *Handle[L]) Do(f func(*Worker[L]) error) (err error) {
	l, err := h.Lanes.Acquire()
	if err != nil {
		return h.Wrap(err)
	}
	finished := false
	defer func() {
		if !finished {
			_ = fault.Try(l.V.Guard.Finish)
		}
		l.Release()
		if !finished {
			err = h.Wrap(fault.Caught(recover()))
		}
	}()
	err = f(&l.V)
	l.V.Guard.Finish()
	finished = true
	return err
}

// Gate returns a gate whose waits end when the handle is closed.
func (h *Handle[L]) Gate(signal *wait.Signal) *wait.Gate {
	return wait.NewGate(h.life, h.segment, signal)
}

// Wrap is Segment.WrapObject for this object.
func (h *Handle[L]) Wrap(err error) error { return h.segment.WrapObject(h.kind, h.name, err) }
