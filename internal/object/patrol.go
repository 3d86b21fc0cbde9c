package object

// A patrol visits every object, to find what a death may have left where no survivor would look: an abandoned ephemeral
// object, or a transaction's part in an object that nobody has open.
//
// After a death or a request, the next tick of any peer patrols. Each step can be repeated, and the patrol
// is recorded only when it is complete, so a patroller may die too. A segment that has never had an
// ephemeral object or a transaction is never patrolled.
//
// A patroller adopts guards without opening their object, which may thus be removed meanwhile. The
// patroller's hazard on the entry then keeps the object from being torn down.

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

// patrolCounts lies in the segment's root.
type patrolCounts struct {
	asked shm.Counter // WantPatrols raises it to 1, and each request adds one
	done  shm.Counter // after a complete patrol, the patroller stores the sum of asked and the deaths, as it read them before
}

// WantPatrols implements offptr.Patroller.
func (d *Directory) WantPatrols() {
	if d.patrols.asked.Load() == 0 {
		d.patrols.asked.CompareAndSwap(0, 1)
	}
}

func (d *Directory) askForPatrol() { d.patrols.asked.Add(1) }

// patrolIfDue is maintenance's call for a patrol. It takes guards, and so must not run under Maintenance.mu.
func (d *Directory) patrolIfDue(always bool) error {
	asked := d.patrols.asked.Load()
	if asked == 0 {
		return nil
	}
	epoch := asked + d.env.Peers.Deaths()
	if d.patrols.done.Load() == epoch && !always {
		return nil
	}
	var abandoned []string
	err := d.patrol(func(e Entry) {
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
	if !errors.Is(err, fault.ErrClosed) && !errors.Is(err, fault.ErrBusy) { // damage would stop the next patrol too
		d.patrols.done.Store(epoch)
	}
	return err
}

// Patrol implements offptr.Patroller.
func (d *Directory) Patrol() error { return d.patrol(func(Entry) {}) }

// patrol visits each object, and frees the statuses of the joint commits that had been decided. Damage in one object
// does not keep the patrol from the other objects.
func (d *Directory) patrol(visit func(Entry)) error {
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
