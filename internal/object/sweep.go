package object

// A sweep visits every object, to find what a death may have left where no survivor would look: an abandoned ephemeral
// object, or a transaction's part in an object that nobody has open.
//
// After a death or a request, the next tick of any peer sweeps. Each step can be repeated, and the sweep
// is recorded only when it is complete, so a sweeper may die too. A segment that has never had an
// ephemeral object or a transaction is never swept.
//
// A sweeper adopts guards without opening their object, which may thus be removed meanwhile. The
// sweeper's hazard on the entry then keeps the object from being torn down.

import (
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Adoptable is a Kind whose guards a peer can adopt without having the object open.
type Adoptable interface {
	// Hooks returns the hooks with which a handle would open the object.
	Hooks(e Entry) offptr.Hooks
}

// sweepCounts lies in the segment's root.
type sweepCounts struct {
	asked shm.Counter // WantSweeps raises it to 1, and each request adds one
	done  shm.Counter // after a complete sweep, the sweeper stores the sum of asked and the deaths, as it read them before
}

// WantSweeps implements offptr.Sweeper.
func (d *Directory) WantSweeps() {
	if d.sweeps.asked.Load() == 0 {
		d.sweeps.asked.CompareAndSwap(0, 1)
	}
}

func (d *Directory) askForSweep() { d.sweeps.asked.Add(1) }

// sweepIfDue is maintenance's call for a sweep. It takes guards, and so must not run under Maintenance.mu.
func (d *Directory) sweepIfDue(always bool) error {
	asked := d.sweeps.asked.Load()
	if asked == 0 {
		return nil
	}
	epoch := asked + d.env.Peers.Deaths()
	if d.sweeps.done.Load() == epoch && !always {
		return nil
	}
	var abandoned []string
	err := d.sweep(func(e Entry) {
		e.adoptDead()
		if e.isAbandoned() {
			abandoned = append(abandoned, e.Name())
		}
	})
	for _, name := range abandoned {
		if left := d.disposeIfAbandoned(name); !errors.Is(left, errInUse) {
			err = errors.Join(err, left)
		}
	}
	if !errors.Is(err, fault.ErrClosed) && !errors.Is(err, fault.ErrBusy) { // damage would stop the next sweep too
		d.sweeps.done.Store(epoch)
	}
	return err
}

// Sweep implements offptr.Sweeper.
func (d *Directory) Sweep() error { return d.sweep(func(Entry) {}) }

// sweep visits each object, and frees the statuses of the joint commits that had been decided. Damage in one object
// does not keep the sweep from the other objects.
func (d *Directory) sweep(visit func(Entry)) error {
	return d.env.ReadOnly.With(func(lister *offptr.Guard) (damage error) {
		try := func(step func()) { damage = errors.Join(damage, fault.Try(step)) }
		visitOne := func(e Entry) {
			try(func() {
				e.Domain().SpreadDecisions(lister)
				visit(e)
			})
		}
		d.env.FreeStatuses(func() (isComplete bool) {
			for i := range d.buckets {
				if bucket := &d.buckets[i]; bucket.Load() != 0 {
					try(func() { d.eachIn(bucket, lister, visitOne, func(Entry) {}) })
				}
			}
			return damage == nil
		})
		return damage
	})
}

// adoptDead finishes what dead peers were doing in an object, and frees what they have retired.
func (e Entry) adoptDead() {
	kind, isAdoptable := e.Kind().(Adoptable)
	domain := e.Domain()
	if !isAdoptable || !domain.HasDeadOwner() {
		return
	}
	domain.Hooks, domain.IsVisit = kind.Hooks(e), true
	domain.AdoptDead()
	domain.FreeOrphans()
}
