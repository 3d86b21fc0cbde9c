package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/wait"
)

// tickObjects is how many open objects a tick tidies, unless there was a death.
const tickObjects = 256

// zeal says how much tending to do.
type zeal uint8

const (
	routine   zeal = iota // a tick
	thorough              // look for the dead now, and visit every object
	desperate             // and rebuild the heap's hints
)

func (s *Segment) tick() {
	for s.life.Err() == nil {
		time.Sleep(wait.UntilBeat())
		_ = s.tend(routine) // the calls that meet the same damage report it
	}
}

// Recover does now what the ticks would.
func (s *Segment) Recover() error { return s.tend(thorough) }

// Tick does what one tick does, for tests that have no background.
func (s *Segment) Tick() error { return s.tend(routine) }

// tend buries the dead, adopts what they held, and lets go of what idle lanes
// hold. It never allocates, so an allocation may call it.
func (s *Segment) tend(z zeal) (err error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	if s.life.Err() != nil { // else Close is waiting for the lock, and nothing is unmapped
		return fault.ErrClosed
	}
	try := func(f func()) { err = errors.Join(err, fault.Try(f)) }
	peers := s.env.Peers
	if z > routine || peers.Due() {
		try(func() { peers.Patrol(s.env.Heap.ClearUp) })
	}
	deaths := peers.Deaths()
	bereaved := z > routine || deaths != s.deaths
	s.deaths = deaths

	objects := s.objects
	if bereaved {
		try(func() { s.eyes.Recover(nil) })
		try(func() { s.adopt(&s.dir.Domain) })
	} else if s.next += tickObjects; s.next < len(objects) {
		objects = objects[s.next:min(s.next+tickObjects, len(objects))]
	} else {
		s.next, objects = 0, objects[:min(tickObjects, len(objects))]
	}
	for _, o := range objects {
		try(func() { o.rest(bereaved) })
	}
	for _, o := range objects { // after all hazards are dropped: two handles may share an object
		try(func() { o.sweep(bereaved) })
	}
	try(func() { s.dir.Sweep(bereaved) })
	try(func() { s.pins.Tidy(s.env.Heap.Flush) })
	if z == desperate {
		try(s.env.Heap.Rebuild)
	}
	return err
}

// adopt recovers the guards of the dead in a domain.
func (s *Segment) adopt(d *hazard.Domain) {
	if !d.Orphaned() {
		return
	}
	eye := s.take(&s.eyes, s.geometry.eyesAt)
	if eye == nil {
		s.env.Peers.Remind() // every eye is lent: try again at the next tick
		return
	}
	defer eye.Release()
	d.Recover(eye)
}

func (s *Segment) take(pool *hazard.Domain, at shm.Offset) *hazard.Guard {
	for {
		if g := pool.Take(); g != nil || !pool.Extend(at, poolSize) {
			return g
		}
	}
}

// lend runs f with a guard from a pool, waiting a while if all are out.
func (s *Segment) lend(pool *hazard.Domain, at shm.Offset, f func(*hazard.Guard) error) error {
	return s.Do(func() error {
		const patience = 5 * time.Second
		g := s.take(pool, at)
		for start := time.Now(); g == nil; g = s.take(pool, at) {
			if s.life.Err() != nil {
				return fault.ErrClosed
			}
			if time.Since(start) > patience {
				return fmt.Errorf("%w: %d other calls are stuck in the directory", fault.ErrBusy, poolSize)
			}
			time.Sleep(time.Millisecond) // the ticks take back those of the dead
		}
		defer g.Release()
		return f(g)
	})
}

// Look runs f with an eye: a guard that protects blocks of any object.
func (s *Segment) Look(f func(eye *hazard.Guard) error) error {
	return s.lend(&s.eyes, s.geometry.eyesAt, f)
}

func (s *Segment) write(f func(g *hazard.Guard) error) error {
	return s.lend(&s.dir.Domain, s.geometry.writersAt, f)
}
